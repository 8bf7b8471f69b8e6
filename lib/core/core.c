/* Owns one of each part, routes time and replies to them, and delivers their events upward. */
#include "core/core.h"

#include "core/conn/watch.h"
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

    enum core_phase phase;
    struct timer phase_timer; /* the end of opening, or the start and then the end of closing */
    int64_t connect_timeout;
    int open_code;
    char open_error[ERROR_TEXT_MAX];
};

static void end(struct core *core)
{
    lfi_timer_stop(&core->phase_timer);
    lfi_operations_close(&core->operations, false);
    lfi_locks_close(core->locks);
    lfi_lease_stop(core->lease);
    lfi_conn_stop(core->conn);
    core->phase = CORE_ENDED;
}

static void fail_to_open(struct core *core, int code, const char *cause)
{
    core->open_code = code;
    if (code == LF_EUNAVAILABLE) {
        lfi_conn_report(core->conn, cause, core->open_error, sizeof core->open_error);
    } else {
        snprintf(core->open_error, sizeof core->open_error, "%s", cause);
    }
    end(core);
}

static void give_up_opening(struct timer *timer)
{
    fail_to_open(CONTAINER_OF(timer, struct core, phase_timer), LF_EUNAVAILABLE,
                 "cannot reach etcd");
}

static void give_up_closing(struct timer *timer)
{
    end(CONTAINER_OF(timer, struct core, phase_timer));
}

static void begin_closing(struct timer *timer)
{
    struct core *core = CONTAINER_OF(timer, struct core, phase_timer);
    lfi_operations_close(&core->operations, true);
    lfi_locks_close(core->locks);
    lfi_lease_close(core->lease);
    timer->fire = give_up_closing;
    /* Long enough to get past one silent member. */
    timer_arm_in(timer, min64(core->connect_timeout * 9 / 10, 2 * lfi_conn_patience(core->conn)));
}

void lfi_core_close(struct core *core)
{
    if (core->phase < CORE_CLOSING) {
        core->phase = CORE_CLOSING;
        core->phase_timer.fire = begin_closing;
        timer_arm_in(&core->phase_timer, 0);
    }
}

static void take_event_while_opening(struct core *core, enum conn_event event)
{
    if (event == CONN_READY) {
        core->phase = CORE_OPEN;
        lfi_timer_stop(&core->phase_timer);
    } else if (event == CONN_LOGIN_REFUSED || event == CONN_NO_RESOURCES) {
        fail_to_open(core, event == CONN_LOGIN_REFUSED ? LF_EAUTH : LF_ENOMEM,
                     lfi_conn_refusal(core->conn));
    } else if (event == CONN_UNUSABLE) {
        fail_to_open(core, LF_EUNAVAILABLE, "cannot use etcd");
    }
}

static void take_conn_event(struct core *core, enum conn_event event)
{
    const char *refusal = lfi_conn_refusal(core->conn);
    if (core->phase == CORE_OPENING) {
        take_event_while_opening(core, event);
    } else if (event == CONN_CLUSTER_CHANGED) {
        lfi_lease_lose(core->lease, LF_LOSS_CLUSTER_CHANGED);
    } else if (event == CONN_REVISION_DOUBTED) {
        lfi_lease_renew_now(core->lease);
    } else if (event == CONN_LOGIN_REFUSED) {
        lfi_locks_fail_joining(core->locks, LF_EAUTH, refusal, false);
        lfi_retries_abort_waiting(core->conn, LF_EAUTH, refusal);
    } else if (event == CONN_NO_RESOURCES) {
        lfi_locks_fail_joining(core->locks, LF_ENOMEM, refusal, true);
        lfi_operations_abort(&core->operations, LF_ENOMEM, refusal);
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

int64_t lfi_core_run(struct core *core)
{
    /* Timers go first, so that nothing is granted on a lease whose deadline has passed. */
    for (bool busy = true; busy && core->phase != CORE_ENDED; deliver_events(core)) {
        struct timer *timer = lfi_timers_pop(&core->timers);
        if (timer) {
            timer->fire(timer);
        } else {
            busy = lfi_locks_settle_next(core->locks);
        }
    }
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
    core->conn = lfi_conn_new(&options->conn, options->ttl_s * SECOND, timers, &core->telemetry);
    core->lease =
        lfi_lease_new(core->conn, options->ttl_s, random_next(&seeds), timers, &core->telemetry);
    core->locks =
        lfi_locks_new(core->conn, core->lease, core->connect_timeout, timers, &core->telemetry);
    if (!core->conn || !core->lease || !core->locks) {
        free_parts(core);
        return NULL;
    }
    lfi_operations_init(&core->operations, core->conn, core->lease, core->locks, timers,
                        random_next(&seeds));
    core->phase_timer = timer_of(timers, give_up_opening);
    timer_arm_in(&core->phase_timer, options->open_timeout);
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

struct open_failure lfi_core_open_failure(const struct core *core)
{
    return (struct open_failure){core->open_code, lfi_conn_wants_fallback(core->conn),
                                 core->open_error};
}

struct client_facts lfi_core_facts(const struct core *core)
{
    return (struct client_facts){lfi_lease_id(core->lease), lfi_lease_ttl(core->lease),
                                 core->telemetry.stats};
}

struct locks *lfi_core_locks(struct core *core)
{
    return core->locks;
}

void lfi_core_submit(struct core *core, struct operation *operation)
{
    lfi_operation_submit(&core->operations, operation);
}
