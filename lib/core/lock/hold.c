#include "core/lock/hold.h"

#include "core/lock/internal.h"

/* A hold shorter than this needs no watch. What happened meanwhile is found by a read. */
#define WATCH_DELAY (50 * MILLISECOND)

/* How long a renewal may take to tell a deleted key from a revoked lease. */
#define EXPLANATION_PATIENCE (500 * MILLISECOND)

/* When one key of several is deleted, the others stay this long, for the holder to stop. */
#define REMAINING_KEYS_DELAY (500 * MILLISECOND)

static int64_t keys_deadline(const struct request *request)
{
    return lfi_lease_deadline_from(request->locks->lease, request->keyset->checked_at);
}

/* The deadline but for the hold limit. */
static int64_t safe_until(const struct request *request)
{
    return min64(lfi_lease_deadline(request->locks->lease), keys_deadline(request));
}

int64_t lfi_hold_deadline(const struct request *request)
{
    return min64(safe_until(request), request->hold_limit);
}

static bool tell_deadline(const struct request *request, int64_t deadline)
{
    return !request->owner || request->owner->move_deadline(request->owner, deadline);
}

static void announce(struct request *request, lf_event_type type, lf_log_level level,
                     const char *message)
{
    lfi_log(request->locks->telemetry, level, request_name(request), request->token, "%s", message);
    lfi_request_notify(request,
                       (struct notice){.type = type, .deadline = lfi_hold_deadline(request)});
}

static void start_watching(struct timer *timer)
{
    struct request *request = CONTAINER_OF(timer, struct request, watch_timer);
    request->watched = true;
    lfi_request_touch_queues(request);
}

void lfi_hold_end(struct request *request)
{
    struct locks *locks = request->locks;
    tell_deadline(request, 0);
    locks->telemetry->stats[LF_STAT_HELD]--;
    locks->telemetry->stats[LF_STAT_HOLDS_ENDED]++;
    locks->telemetry->stats[LF_STAT_HELD_US] += (locks->timers->now - request->since) / 1000;
    lfi_timer_stop(&request->watch_timer);
    request->watched = false;
}

void lfi_hold_lose(struct request *request, lf_loss reason)
{
    if (request->state == REQUEST_HELD) {
        lfi_hold_end(request);
    }
    lfi_request_count_loss(request, reason);
    lfi_request_drop_keyset(request, 0);
    const bool last = !request->candidate;
    lfi_request_notify(request,
                       (struct notice){.type = LF_EVENT_LOST, .last = last, .loss = reason});
    if (!last) {
        lfi_request_start_over(request);
    }
}

/* The owner has seen the deadline pass. */
static void lose_to_time(struct request *request)
{
    const bool limited = request->hold_limit <= safe_until(request);
    lfi_hold_lose(request, limited ? LF_LOSS_HOLD_LIMIT : LF_LOSS_DEADLINE);
}

/* Loses a hold that is over already, and then returns true. The request may have been freed. */
static bool lose_if_over(struct request *request)
{
    if (request->state == REQUEST_ENDING) {
        lfi_hold_lose(request, request->likely_loss);
        return true;
    }
    if (request->state == REQUEST_HELD &&
        request->locks->timers->now >= lfi_hold_deadline(request)) {
        lose_to_time(request);
        return true;
    }
    return false;
}

static void time_is_up(struct timer *timer)
{
    lose_if_over(CONTAINER_OF(timer, struct request, timer));
}

/* The lease has a timer for its own deadline. */
static void arm_end(struct request *request)
{
    const bool keys_lag = keys_deadline(request) < lfi_lease_deadline(request->locks->lease);
    lfi_timer_arm_at(&request->timer, keys_lag ? lfi_hold_deadline(request) : request->hold_limit);
}

static void set_limit(struct request *request, int64_t max_hold)
{
    request->hold_limit = max_hold ? time_after(request->locks->timers, max_hold) : NEVER;
    arm_end(request);
}

void lfi_hold_begin(struct request *request)
{
    struct locks *locks = request->locks;
    lfi_request_move(request, REQUEST_HELD);
    request->blocked = false;
    request->names[0].queue->granted_at = locks->timers->now;
    if (request->rule.mode == LF_MODE_EXCLUSIVE) {
        request->token = request->keyset->keys[0].entry.create_rev;
    }
    request->timer.fire = time_is_up;
    set_limit(request, request->max_hold);
    request->watch_timer = timer_of(locks->timers, start_watching);
    timer_arm_in(&request->watch_timer, WATCH_DELAY);

    int64_t *stats = locks->telemetry->stats;
    stats[LF_STAT_ACQUISITIONS]++;
    stats[LF_STAT_HELD]++;
    stats[LF_STAT_ACQUIRE_US] += (locks->timers->now - request->since) / 1000;
    request->since = locks->timers->now;
    for (size_t i = 0; i < request->name_count; i++) {
        request->names[i].wanted = false;
    }
    announce(request, LF_EVENT_ACQUIRED, LF_LOG_INFO, "acquired");
}

bool lfi_request_extend(struct request *request, int64_t max_hold)
{
    const struct locks *locks = request->locks;
    if (request->state != REQUEST_HELD || lose_if_over(request)) {
        return false;
    }
    if (!tell_deadline(request, min64(safe_until(request), time_after(locks->timers, max_hold)))) {
        lose_to_time(request);
        return false;
    }
    set_limit(request, max_hold);
    return true;
}

void lfi_hold_lose_soon(struct request *request, lf_loss likely)
{
    struct locks *locks = request->locks;
    request->likely_loss = likely;
    /* After a pause, the news of an expiry can come before the timer that explains it. */
    if (request->state == REQUEST_ENDING || lose_if_over(request)) {
        return;
    }
    lfi_hold_end(request);
    lfi_request_drop_keyset(request, request->name_count > 1 ? REMAINING_KEYS_DELAY : 0);
    lfi_request_move(request, REQUEST_ENDING);
    request->since = locks->timers->now;
    list_append(&locks->requests.ending, &request->state_link);
    timer_arm_in(&request->timer, EXPLANATION_PATIENCE);
    lfi_lease_renew_now(locks->lease);
}

void lfi_hold_break(struct request *request)
{
    if (lose_if_over(request)) {
        return;
    }
    struct locks *locks = request->locks;
    struct keyset *keyset = request->keyset;
    lfi_request_drop_keyset(request, lfi_hold_deadline(request) - locks->timers->now);
    keyset->broken_owner = request->owner;
    list_append(&locks->keysets.broken, &keyset->state_link);
    lfi_hold_lose(request, LF_LOSS_KEY_DELETED);
}

bool lfi_locks_holder_stopped(struct locks *locks, const struct owner *owner)
{
    bool found = false;
    LIST_EACH (link, &locks->keysets.broken) {
        if (keyset_at(link)->broken_owner == owner) {
            lfi_keyset_discard(keyset_at(link), 0);
            found = true;
        }
    }
    return found;
}

bool lfi_locks_keeps_place(const struct locks *locks, const struct owner *owner)
{
    LIST_EACH (link, &locks->keysets.broken) {
        if (keyset_at(link)->broken_owner == owner) {
            return true;
        }
    }
    return false;
}

void lfi_hold_set_wanted(struct requested_name *name, bool wanted)
{
    bool was_wanted = false;
    for (size_t i = 0; i < name->request->name_count; i++) {
        was_wanted |= name->request->names[i].wanted;
    }
    name->wanted = wanted;
    if (wanted && !was_wanted) {
        announce(name->request, LF_EVENT_WANTED, LF_LOG_DEBUG, "wanted by another");
    }
}

void lfi_holds_explain(struct locks *locks, int64_t alive_at)
{
    LIST_EACH (link, &locks->requests.ending) {
        struct request *request = CONTAINER_OF(link, struct request, state_link);
        if (request->since <= alive_at) {
            lfi_hold_lose(request, LF_LOSS_KEY_DELETED);
        }
    }
}

void lfi_hold_renewed(struct request *request, bool safe_again)
{
    if (!tell_deadline(request, lfi_hold_deadline(request))) {
        const bool limited = request->hold_limit <= request->locks->timers->now;
        lfi_hold_lose(request, limited ? LF_LOSS_HOLD_LIMIT : LF_LOSS_DEADLINE);
        return;
    }
    arm_end(request);
    if (safe_again) {
        announce(request, LF_EVENT_SAFE, LF_LOG_INFO, "safe again");
    }
}

void lfi_hold_at_risk(struct request *request)
{
    announce(request, LF_EVENT_AT_RISK, LF_LOG_WARNING, "at risk: renewals are failing");
}

void lfi_request_announce(struct request *request, lf_event_type type, const char *message)
{
    announce(request, type, LF_LOG_INFO, message);
}

void lfi_request_step_back(struct request *request)
{
    lfi_log(request->locks->telemetry, LF_LOG_INFO, request_name(request), request->token,
            "joining again at the back, for a transfer");
    if (request->state == REQUEST_WAITING) {
        lfi_request_rejoin(request);
    } else if (!lose_if_over(request)) {
        lfi_hold_end(request);
        lfi_request_drop_keyset(request, 0);
        lfi_request_notify(request,
                           (struct notice){.type = LF_EVENT_LOST, .loss = LF_LOSS_TRANSFERRED});
        lfi_request_start_over(request);
    }
}

void lfi_request_release(struct request *request)
{
    request->candidate = false;
    if (request->state == REQUEST_LEAVING || lose_if_over(request)) {
        return;
    }
    if (request->state == REQUEST_HELD) {
        request->was_held = true;
        lfi_hold_end(request);
        lfi_log(request->locks->telemetry, LF_LOG_INFO, request_name(request), request->token,
                "released");
    }
    lfi_request_leave(request, LF_EVENT_RELEASED, request->locks->release_timeout);
}

void lfi_request_abandon(struct request *request)
{
    request->owner = NULL;
    lfi_request_release(request);
}
