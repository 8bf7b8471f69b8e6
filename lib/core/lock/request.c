#include "core/lock/request.h"

#include "core/lock/internal.h"
#include "util/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* A failed wait lingers this long at most, so that its key is normally gone when it returns. It
 * never lingers past its timeout. */
#define CLEAN_UP_PATIENCE (250 * MILLISECOND)

/* How often a wait that has become a try looks whether etcd is out of reach. */
#define OUTAGE_CHECK_PERIOD (50 * MILLISECOND)

#define TO(state) (1U << REQUEST_##state)

/* The states that may follow each state. A close ends a request in any. */
static const unsigned legal_moves[] = {
    /* Its keys stand; it fails or is released. */
    [REQUEST_JOINING] = TO(WAITING) | TO(LEAVING) | TO(OVER),
    /* It is granted; a key or the lease is lost; it fails or is released. */
    [REQUEST_WAITING] = TO(HELD) | TO(JOINING) | TO(LEAVING) | TO(OVER),
    /* It is released; a key or the lease vanishes; it is lost, and a candidate stands again. */
    [REQUEST_HELD] = TO(LEAVING) | TO(ENDING) | TO(JOINING) | TO(OVER),
    /* It is lost, and a candidate stands again. */
    [REQUEST_ENDING] = TO(JOINING) | TO(OVER),
    [REQUEST_LEAVING] = TO(OVER),
    /* It is new. */
    [REQUEST_OVER] = TO(JOINING),
};

void lfi_request_move(struct request *request, enum request_state state)
{
    ASSERT(legal_moves[request->state] & 1U << state);
    const bool joins = state == REQUEST_JOINING;
    for (size_t i = 0; (joins || request->state == REQUEST_JOINING) && i < request->name_count;
         i++) {
        struct requested_name *name = &request->names[i];
        if (joins) {
            list_append(&name->queue->joiners, &name->joiner_link);
        } else {
            list_remove(&name->joiner_link);
        }
        name->queue->other_joiners += request_is_plain(request) ? 0 : joins ? 1 : -1;
        lfi_queue_touch(name->queue);
    }
    if (request->state < REQUEST_LEAVING && state >= REQUEST_LEAVING) {
        request->locks->requests.name_count -= request->name_count;
    }
    request->locks->telemetry->stats[LF_STAT_WAITING] +=
        (state < REQUEST_HELD) - (request->state < REQUEST_HELD);
    list_remove(&request->state_link);
    request->state = state;
    if (request->follower) {
        request->follower->moved(request->follower, state);
    }
}

struct request_status lfi_request_status(const struct request *request)
{
    const struct queue_entry *entry = request->keyset ? &request->keyset->keys[0].entry : NULL;
    return (struct request_status){request->state, request->blocked,
                                   entry ? entry->key : (struct bytes){0},
                                   entry ? entry->create_rev : 0, request->follower};
}

void lfi_request_touch_queues(const struct request *request)
{
    for (size_t i = 0; i < request->name_count; i++) {
        lfi_queue_touch(request->names[i].queue);
    }
}

void lfi_request_drop_keyset(struct request *request, int64_t delay)
{
    struct keyset *keyset = request->keyset;
    if (keyset) {
        lfi_keyset_detach(keyset);
        if (keyset->state == KEYSET_STANDING) {
            lfi_keyset_discard(keyset, delay);
        }
    }
}

static void destroy(struct request *request)
{
    lfi_request_drop_keyset(request, 0);
    lfi_timer_stop(&request->timer);
    list_remove(&request->link);
    for (size_t i = 0; i < request->name_count; i++) {
        lfi_queue_put(request->names[i].queue);
    }
    free(request->value);
    free(request);
}

void lfi_request_notify(struct request *request, struct notice notice)
{
    notice.token = request->token;
    if (request->owner) {
        request->owner->notify(request->owner, &notice);
    }
    if (notice.last) {
        lfi_request_move(request, REQUEST_OVER);
        destroy(request);
    }
}

/* ---- The end of a wait, and the release ---- */

/* Says which stray key blocks the request, if one does. */
static bool describe_stray(const struct request *request, char *text, size_t size)
{
    for (size_t i = 0; i < request->name_count; i++) {
        LIST_EACH (link, &request->names[i].queue->cache.entries) {
            const struct queue_entry *entry = entry_at(link);
            if (entry->stray) {
                snprintf(text, size,
                         "the stray key \"%.1100s\" blocks it: that key is no request, so move its "
                         "data elsewhere, and break the lock with token %" PRId64 " to remove it",
                         entry->key.data, entry->create_rev);
                return true;
            }
        }
    }
    return false;
}

/* A candidate's owner ends with its failure. Another owner may get the same address, and must not
 * give up the place of a term that was broken. */
static void disown_broken_keysets(const struct request *request)
{
    LIST_EACH (link, &request->locks->keysets.broken) {
        if (keyset_at(link)->broken_owner == request->owner) {
            keyset_at(link)->broken_owner = NULL;
        }
    }
}

static void conclude(struct request *request, lf_loss loss)
{
    disown_broken_keysets(request);
    char stray[ERROR_TEXT_MAX / 2];
    char summary[ERROR_TEXT_MAX];
    char error[ERROR_TEXT_MAX];
    struct notice notice = {
        .type = request->outcome, .last = true, .code = request->code, .loss = loss};
    if (request->code != 0) {
        const bool contended = request->code == LF_EBUSY || request->code == LF_ETIMEDOUT;
        snprintf(summary, sizeof summary, "lock \"%s\": %s", request_name(request),
                 contended && describe_stray(request, stray, sizeof stray) ? stray
                                                                           : request->cause);
        notice.error = request->blames_etcd
                           ? lfi_conn_report(request->locks->conn, summary, error, sizeof error)
                           : summary;
    }
    lfi_request_notify(request, notice);
}

/* A failed acquire keeps its own code, whatever becomes of its clean-up. */
static void spoil_release(struct request *request, int code, const char *cause)
{
    if (request->outcome == LF_EVENT_RELEASED) {
        request->code = code;
        request->blames_etcd = code == LF_EUNAVAILABLE;
        snprintf(request->cause, sizeof request->cause, "%s", cause);
    }
}

void lfi_request_cannot_leave(struct request *request, int code, const char *cause)
{
    spoil_release(request, code, cause);
    conclude(request, LF_LOSS_NONE);
}

void lfi_request_count_loss(const struct request *request, lf_loss reason)
{
    struct telemetry *telemetry = request->locks->telemetry;
    telemetry->stats[LF_STAT_LOSSES_DEADLINE + (reason - LF_LOSS_DEADLINE)]++;
    lfi_log(telemetry, LF_LOG_ERROR, request_name(request), request->token, "lost: %s",
            lfi_loss_text(reason));
}

void lfi_request_left(struct request *request, lf_loss loss)
{
    if (request->was_held && loss != LF_LOSS_NONE) {
        lfi_request_count_loss(request, loss);
        spoil_release(request, LF_ELOST, lfi_loss_text(loss));
    }
    conclude(request, request->was_held ? loss : LF_LOSS_NONE);
}

void lfi_request_stop_leaving(struct request *request)
{
    if (request->keyset) {
        spoil_release(request, LF_EUNAVAILABLE,
                      "the hold has ended, but etcd has not confirmed the release");
    }
    conclude(request, LF_LOSS_NONE);
}

static void leaving_timed_out(struct timer *timer)
{
    lfi_request_stop_leaving(CONTAINER_OF(timer, struct request, timer));
}

void lfi_request_leave(struct request *request, lf_event_type outcome, int64_t patience)
{
    lfi_request_move(request, REQUEST_LEAVING);
    request->outcome = outcome;
    if (request->keyset && request->keyset->state == KEYSET_STANDING) {
        lfi_keyset_discard(request->keyset, 0);
    }
    request->timer.fire = leaving_timed_out;
    timer_arm_in(&request->timer, request->keyset ? patience : 0);
}

static lf_stat failure_stat(int code)
{
    switch (code) {
    case LF_EBUSY:
        return LF_STAT_FAILURES_BUSY;
    case LF_ETIMEDOUT:
        return LF_STAT_FAILURES_TIMED_OUT;
    case LF_EUNAVAILABLE:
        return LF_STAT_FAILURES_UNAVAILABLE;
    case LF_ECANCELED:
        return LF_STAT_FAILURES_CANCELED;
    default:
        return LF_STAT_FAILURES_OTHER;
    }
}

void lfi_request_fail(struct request *request, int code, const char *format, ...)
{
    if (request->state != REQUEST_JOINING && request->state != REQUEST_WAITING) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(request->cause, sizeof request->cause, format, arguments);
    va_end(arguments);
    request->code = code;
    request->locks->telemetry->stats[failure_stat(code)]++;
    lfi_log(request->locks->telemetry, LF_LOG_DEBUG, request_name(request), 0, "not acquired: %s",
            request->cause);
    const int64_t time_left = request->deadline - request->locks->timers->now;
    const int64_t patience =
        code == LF_EBUSY ? lfi_conn_patience(request->locks->conn) : CLEAN_UP_PATIENCE;
    lfi_request_leave(request, LF_EVENT_FAILED, max64(min64(patience, time_left), 0));
}

void lfi_request_cancel(struct request *request)
{
    lfi_request_fail(request, LF_ECANCELED, "the wait was cancelled");
}

/* Whether it is known to be behind others: in etcd, or among this client's requests to join. */
static bool is_contended(const struct request *request)
{
    bool contended = request->blocked;
    for (size_t i = 0; i < request->name_count && request->state == REQUEST_JOINING; i++) {
        const struct queue *queue = request->names[i].queue;
        const struct request *rival = first_joiner(queue);
        LIST_EACH (link, &queue->cache.entries) {
            rival = rival == request && entry_request(entry_at(link))
                        ? entry_request(entry_at(link))
                        : rival;
        }
        contended |= rival && rival != request && !lfi_rules_mix(rival->rule, request->rule) &&
                     (rival->state != REQUEST_JOINING || lfi_lease_healthy(request->locks->lease));
    }
    return contended;
}

static void time_out(struct request *request, int code, const char *cause)
{
    if (request->keyset && request_is_plain(request)) {
        lfi_keyset_set_aside(request->keyset);
    }
    request->blames_etcd = code == LF_EUNAVAILABLE;
    request->deadline = request->locks->timers->now;
    lfi_request_fail(request, code, "%s", cause);
}

/* An outage is never reported as contention, and a wait, however short, includes one try. */
static void wait_timed_out(struct timer *timer)
{
    struct request *request = CONTAINER_OF(timer, struct request, timer);
    const struct locks *locks = request->locks;
    const int64_t now = locks->timers->now;
    const enum reach reach = lfi_conn_reach(locks->conn);
    const int64_t try_ends = request->since + locks->connect_timeout;
    if (now < request->deadline) {
        lfi_conn_check_member(locks->conn);
        lfi_timer_arm_at(timer, request->deadline);
    } else if (is_contended(request) && reach == REACH_FINE) {
        time_out(request, request->trying ? LF_EBUSY : LF_ETIMEDOUT,
                 request->trying ? "it is held" : "timed out waiting for its holder");
    } else if (!request->blocked && !lfi_conn_lost_since(locks->conn, request->since) &&
               now < try_ends) {
        request->overdue = true;
        lfi_timer_arm_at(timer, min64(now + OUTAGE_CHECK_PERIOD, try_ends));
        lfi_request_touch_queues(request);
    } else {
        time_out(request, LF_EUNAVAILABLE,
                 reach == REACH_FINE ? "timed out waiting for etcd" : "cannot reach etcd");
    }
}

/* ---- Joining and waiting ---- */

void lfi_request_rejoin(struct request *request)
{
    lfi_request_drop_keyset(request, 0);
    if (request->state != REQUEST_JOINING) {
        lfi_request_move(request, REQUEST_JOINING);
    }
}

void lfi_request_start_over(struct request *request)
{
    lfi_request_move(request, REQUEST_JOINING);
    request->token = 0;
    request->blocked = false;
    request->since = request->locks->timers->now;
    lfi_timer_stop(&request->timer);
    request->timer.fire = wait_timed_out;
    request->deadline = NEVER;
}

bool lfi_request_may_join(const struct request *request)
{
    for (size_t i = 0; i < request->name_count; i++) {
        const struct queue *queue = request->names[i].queue;
        if (first_joiner(queue) != request || queue_reading(queue)) {
            return false;
        }
    }
    return !request->keyset;
}

void lfi_request_blocked(struct request *request)
{
    struct telemetry *telemetry = request->locks->telemetry;
    if (request->trying) {
        lfi_request_fail(request, LF_EBUSY, "it is held");
    } else if (request->overdue) {
        time_out(request, LF_ETIMEDOUT, "timed out waiting for its holder");
    } else if (!request->blocked) {
        request->blocked = true;
        telemetry->stats[LF_STAT_WAITS]++;
        char stray[ERROR_TEXT_MAX / 2];
        if (telemetry->log.level >= LF_LOG_WARNING &&
            describe_stray(request, stray, sizeof stray)) {
            lfi_log(telemetry, LF_LOG_WARNING, request_name(request), 0, "%s", stray);
        }
        lfi_log(telemetry, LF_LOG_DEBUG, request_name(request), 0, "waiting");
        lfi_request_notify(request, (struct notice){.type = LF_EVENT_WAITING});
    }
}

int lfi_request_set_value(struct request *request, struct bytes value)
{
    char *copy = bytes_duplicate(value);
    if (!copy) {
        return LF_ENOMEM;
    }
    free(request->value);
    request->value = copy;
    request->value_size = value.size;
    return 0;
}

int lfi_request_start(struct locks *locks, const struct request_spec *spec, struct request **out)
{
    if (locks->requests.name_count + spec->name_count > LF_KEYS_MAX) {
        return LF_ELIMIT;
    }
    struct request *request = malloc(sizeof *request + spec->name_count * sizeof *request->names);
    if (!request) {
        return LF_ENOMEM;
    }
    *request = (struct request){
        .locks = locks,
        .state = REQUEST_OVER,
        .id = ++locks->requests.last_id,
        .owner = spec->owner,
        .follower = spec->follower,
        .rule = spec->rule,
        .trying = spec->timeout == 0,
        .candidate = spec->candidate,
        .has_own_value = spec->candidate,
        .notify_wanted = spec->notify_wanted,
        .max_hold = spec->max_hold,
        .timer = timer_of(locks->timers, wait_timed_out),
    };
    list_init(&request->link);
    list_init(&request->state_link);
    for (size_t i = 0; i < spec->name_count; i++) {
        struct requested_name *name = &request->names[i];
        name->queue = lfi_queue_get(locks, bytes_of(spec->names[i]));
        if (!name->queue) {
            break;
        }
        name->request = request;
        list_init(&name->joiner_link);
        request->name_count++;
    }
    if (request->name_count < spec->name_count ||
        lfi_request_set_value(request, spec->value) != 0) {
        destroy(request);
        return LF_ENOMEM;
    }
    locks->requests.name_count += request->name_count;
    list_append(&locks->requests.all, &request->link);
    lfi_request_start_over(request);
    request->deadline =
        time_after(locks->timers, request->trying ? locks->connect_timeout : spec->timeout);
    /* A long wait first fires early, to learn in time whether etcd is still there. */
    const int64_t lead = lfi_conn_patience(locks->conn) * 6 / 10;
    const bool checks = spec->timeout != NEVER && spec->timeout > lead;
    lfi_timer_arm_at(&request->timer, request->deadline - (checks ? lead : 0));
    *out = request;
    return 0;
}
