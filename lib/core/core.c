/* Owns one of each part, routes time and replies to them, and delivers their events upward. */
#include "core/core.h"

#include "core/conn/watch.h"
#include "core/outage.h"
#include "core/recipes/transfer.h"
#include "util/error.h"
#include "util/random.h"

#include <stdio.h>

struct core {
    struct timers timers;
    struct telemetry telemetry;
    struct conn *conn;
    struct lease *lease;
    struct locks *locks;
    struct operations operations;
    struct elections elections;
    struct groups groups;
    struct outage outage;
    int64_t holds_ended;

    enum core_phase phase;
    struct timer close_timer;
    int64_t close_deadline;
    int64_t connect_timeout;
    int obstacle_code;
    char obstacle[ERROR_TEXT_MAX];
};

void lfi_core_report_outages(struct core *core, struct owner *owner)
{
    lfi_outage_report_to(&core->outage, owner);
}

static void close_operations(struct core *core, bool patient)
{
    lfi_prefix_watches_fail(&core->operations, LF_ECANCELED, "the client is closed");
    lfi_operations_close(&core->operations, patient);
}

static void end(struct core *core)
{
    lfi_timer_stop(&core->close_timer);
    lfi_core_report_outages(core, NULL);
    close_operations(core, false);
    lfi_groups_close(&core->groups);
    lfi_locks_close(core->locks);
    lfi_candidates_close(&core->elections);
    lfi_lease_stop(core->lease);
    lfi_conn_stop(core->conn);
    core->phase = CORE_ENDED;
}

/* It waits past one silent member, and for as long as a slow one shows life. */
static void give_up_closing(struct timer *timer)
{
    struct core *core = CONTAINER_OF(timer, struct core, close_timer);
    const int64_t patience = lfi_conn_patience(core->conn);
    const int64_t now = core->timers.now;
    if (now < core->close_deadline &&
        lfi_conn_heard_since(core->conn, lfi_conn_member(core->conn), now - patience)) {
        lfi_timer_arm_at(timer, min64(now + patience, core->close_deadline));
    } else {
        end(core);
    }
}

static void begin_closing(struct timer *timer)
{
    struct core *core = CONTAINER_OF(timer, struct core, close_timer);
    close_operations(core, true);
    lfi_groups_close(&core->groups);
    lfi_locks_close(core->locks);
    lfi_lease_close(core->lease);
    timer->fire = give_up_closing;
    core->close_deadline = core->timers.now + core->connect_timeout * 9 / 10;
    lfi_timer_arm_at(
        timer, min64(core->timers.now + 2 * lfi_conn_patience(core->conn), core->close_deadline));
}

void lfi_core_close(struct core *core)
{
    if (core->phase < CORE_CLOSING) {
        core->phase = CORE_CLOSING;
        core->close_timer = timer_of(&core->timers, begin_closing);
        timer_arm_in(&core->close_timer, 0);
    }
}

/* Fails all that waits for etcd, because waiting cannot help. */
static void refuse_work(struct core *core, int code, const char *cause)
{
    core->obstacle_code = code;
    snprintf(core->obstacle, sizeof core->obstacle, "%s", cause);
    lfi_locks_fail_joining(core->locks, code, core->obstacle, code == LF_ENOMEM);
    if (code != LF_ENOMEM && !lfi_conn_ready(core->conn)) {
        lfi_locks_fail_observers(core->locks, code, core->obstacle);
        lfi_groups_fail(&core->groups, code, core->obstacle);
        lfi_prefix_watches_fail(&core->operations, code, core->obstacle);
    }
    if (code == LF_EAUTH) {
        lfi_retries_abort_waiting(core->conn, code, core->obstacle);
    } else if (code == LF_ENOMEM || !lfi_conn_ready(core->conn)) {
        lfi_operations_abort(&core->operations, code, core->obstacle);
    }
}

static void take_conn_event(struct core *core, enum conn_event event)
{
    char report[ERROR_TEXT_MAX];
    if (event == CONN_CLUSTER_CHANGED) {
        lfi_lease_lose(core->lease, LF_LOSS_CLUSTER_CHANGED);
        lfi_prefix_watches_start_over(&core->operations);
    } else if (event == CONN_REVISION_DOUBTED) {
        lfi_lease_renew_now(core->lease);
    } else if (event == CONN_UNUSABLE) {
        refuse_work(core, LF_EUNAVAILABLE,
                    lfi_conn_report(core->conn, "cannot use etcd", report, sizeof report));
    } else {
        refuse_work(core, event == CONN_LOGIN_REFUSED ? LF_EAUTH : LF_ENOMEM,
                    lfi_conn_refusal(core->conn));
    }
}

/* Ends a step: one reply, one timer, or the decision in one queue. */
static void deliver_events(struct core *core)
{
    for (enum conn_event event; (event = lfi_conn_next_event(core->conn));) {
        take_conn_event(core, event);
    }
    for (struct lease_event event; lfi_lease_next_event(core->lease, &event);) {
        lfi_locks_take_lease_event(core->locks, &event);
    }
    lfi_locks_end_step(core->locks);
}

void lfi_core_reply(struct core *core, void *tag, const struct etcd_reply *reply)
{
    lfi_call_receive(tag, reply);
    deliver_events(core);
}

void lfi_core_watch_reply(struct core *core, void *tag, const struct etcd_watch_reply *reply)
{
    lfi_watch_receive(tag, reply);
    deliver_events(core);
}

static void end_watches_of_ended_holds(struct core *core)
{
    const int64_t *stats = core->telemetry.stats;
    const int64_t ended = stats[LF_STAT_ACQUISITIONS] - stats[LF_STAT_HELD];
    if (ended != core->holds_ended) {
        core->holds_ended = ended;
        lfi_prefix_watches_check_holds(&core->operations);
    }
}

int64_t lfi_core_run(struct core *core)
{
    const char *conflict = core->phase == CORE_OPEN ? lfi_conn_conflict(core->conn) : NULL;
    if (conflict) {
        refuse_work(core, LF_ECONFLICT, conflict);
    }
    /* Timers go first, so that nothing is granted on a lease whose deadline has passed. */
    for (bool busy = true; busy && core->phase != CORE_ENDED; deliver_events(core)) {
        struct timer *timer = lfi_timers_pop(&core->timers);
        if (timer) {
            timer->fire(timer);
        } else {
            busy = lfi_locks_settle_next(core->locks);
        }
    }
    end_watches_of_ended_holds(core);
    if (lfi_lease_closed(core->lease) && operations_idle(&core->operations)) {
        end(core);
    }
    if (core->phase == CORE_ENDED) {
        return NEVER;
    }
    if (lfi_conn_may_send(core->conn)) {
        lfi_locks_send(core->locks);
        lfi_retries_send(core->conn);
    }
    return lfi_locks_unsettled(core->locks) ? core->timers.now : lfi_timers_next(&core->timers);
}

static void free_parts(struct core *core)
{
    free(core->locks);
    free(core->lease);
    free(core->conn);
    free(core);
}

struct core *lfi_core_new(const struct core_options *options, int64_t now)
{
    struct core *core = calloc(1, sizeof *core);
    if (!core) {
        return NULL;
    }
    uint64_t seeds = options->seed;
    struct timers *timers = &core->timers;
    timers->now = now;
    core->telemetry.log = options->log;
    core->connect_timeout = options->conn.connect_timeout;
    core->conn = lfi_conn_new(&options->conn, options->ttl_s * SECOND, random_next(&seeds), timers,
                              &core->telemetry);
    core->lease =
        lfi_lease_new(core->conn, options->ttl_s, random_next(&seeds), timers, &core->telemetry);
    core->locks =
        lfi_locks_new(core->conn, core->lease, core->connect_timeout, timers, &core->telemetry);
    if (!core->conn || !core->lease || !core->locks) {
        free_parts(core);
        return NULL;
    }
    core->groups = (struct groups){core->conn, core->lease, core->locks, timers, {0}};
    list_init(&core->groups.all);
    lfi_outage_init(&core->outage, core->conn, timers,
                    min64(core->connect_timeout, options->ttl_s * SECOND / 2));
    lfi_operations_init(&core->operations, core->conn, core->lease, core->locks, timers,
                        core->connect_timeout, random_next(&seeds));
    core->elections = (struct elections){.conn = core->conn,
                                         .locks = core->locks,
                                         .timers = timers,
                                         .answer_timeout = core->connect_timeout};
    list_init(&core->elections.candidates);
    return core;
}

void lfi_core_free(struct core *core)
{
    if (core) {
        end(core);
        free_parts(core);
    }
}

void lfi_core_set_time(struct core *core, int64_t now)
{
    core->timers.now = now;
}

enum core_phase lfi_core_phase(const struct core *core)
{
    return core->phase;
}

int lfi_core_obstacle(const struct core *core, const char **error)
{
    *error = core->obstacle;
    return lfi_conn_ready(core->conn) ? 0 : core->obstacle_code;
}

struct conn *lfi_core_conn(struct core *core)
{
    return core->conn;
}

struct client_facts lfi_core_facts(const struct core *core)
{
    return (struct client_facts){lfi_conn_cluster_id(core->conn), lfi_lease_id(core->lease),
                                 lfi_lease_ttl(core->lease), lfi_conn_reach(core->conn),
                                 core->telemetry.stats};
}

void lfi_core_revoke(struct core *core, int64_t lease)
{
    lfi_lease_revoke(core->lease, lease);
}

struct locks *lfi_core_locks(struct core *core)
{
    return core->locks;
}

int lfi_core_request(struct core *core, const struct request_spec *spec, struct request **out)
{
    return spec->candidate ? lfi_candidate_start(&core->elections, spec, out)
                           : lfi_request_start(core->locks, spec, out);
}

struct groups *lfi_core_groups(struct core *core)
{
    return &core->groups;
}

void lfi_core_submit(struct core *core, struct operation *operation)
{
    if (operation->kind == OPERATION_TRANSFER) {
        lfi_operation_begin(&core->operations, operation);
        lfi_transfer_start(&core->elections, CONTAINER_OF(operation, struct transfer, operation));
    } else {
        lfi_operation_submit(&core->operations, operation);
    }
}

struct prefix_watch *lfi_core_watch(struct core *core, const struct prefix_watch_spec *spec)
{
    return lfi_prefix_watch_start(&core->operations, spec);
}
