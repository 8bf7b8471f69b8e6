#include "core/lock/hold.h"

#include "core/lock/internal.h"

/* A hold shorter than this needs no watch. What happened meanwhile is found by a read. */
#define WATCH_DELAY (50 * MILLISECOND)

/* Further holds rely on the periodic read of their keys. */
#define WATCHED_HOLDS_MAX 64

/* How long a renewal may take to tell a deleted key from a revoked lease. */
#define EXPLANATION_PATIENCE (500 * MILLISECOND)

/* When one key of several is deleted, the others stay this long, for the holder to stop. */
#define REMAINING_KEYS_DELAY (500 * MILLISECOND)

static int64_t deadline_of(const struct request *request)
{
    return min64(lfi_lease_deadline(request->locks->lease), request->hold_limit);
}

static bool tell_deadline(const struct request *request, int64_t deadline)
{
    return !request->owner || request->owner->move_deadline(request->owner, deadline);
}

static void announce(struct request *request, lf_event_type type, lf_log_level level,
                     const char *message)
{
    lfi_log(request->locks->telemetry, level, request_name(request), request->token, "%s", message);
    lfi_request_notify(request, (struct notice){.type = type, .deadline = deadline_of(request)});
}

static void hand_out_watches(struct timer *timer)
{
    struct locks *locks = CONTAINER_OF(timer, struct locks, holds.watch_offer);
    while (locks->holds.watched_count < WATCHED_HOLDS_MAX && !list_empty(&locks->holds.unwatched)) {
        struct request *request =
            CONTAINER_OF(list_pop(&locks->holds.unwatched), struct request, state_link);
        request->watched = true;
        locks->holds.watched_count++;
        lfi_request_touch_queues(request);
    }
}

static void ask_for_watch(struct timer *timer)
{
    struct request *request = CONTAINER_OF(timer, struct request, watch_timer);
    list_append(&request->locks->holds.unwatched, &request->state_link);
    hand_out_watches(&request->locks->holds.watch_offer);
}

void lfi_holds_init(struct locks *locks)
{
    list_init(&locks->holds.unwatched);
    list_init(&locks->holds.ending);
    locks->holds.watch_offer = timer_of(locks->timers, hand_out_watches);
}

void lfi_hold_end(struct request *request)
{
    struct locks *locks = request->locks;
    tell_deadline(request, 0);
    locks->telemetry->stats[LF_STAT_HELD]--;
    lfi_timer_stop(&request->watch_timer);
    if (request->watched) {
        request->watched = false;
        locks->holds.watched_count--;
        /* Not at once: when thousands are released in turn, each would be watched in vain. */
        timer_arm_within(&locks->holds.watch_offer, WATCH_DELAY);
    }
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
    const bool limited = request->hold_limit <= lfi_lease_deadline(request->locks->lease);
    lfi_hold_lose(request, limited ? LF_LOSS_HOLD_LIMIT : LF_LOSS_DEADLINE);
}

/* Loses a hold that is over already, and then returns true. The request may have been freed. */
static bool lose_if_over(struct request *request)
{
    if (request->state == REQUEST_ENDING) {
        lfi_hold_lose(request, request->likely_loss);
        return true;
    }
    if (request->state == REQUEST_HELD && request->locks->timers->now >= deadline_of(request)) {
        lose_to_time(request);
        return true;
    }
    return false;
}

static void time_is_up(struct timer *timer)
{
    lose_if_over(CONTAINER_OF(timer, struct request, timer));
}

static void set_limit(struct request *request, int64_t max_hold)
{
    request->hold_limit = max_hold ? time_after(request->locks->timers, max_hold) : NEVER;
    lfi_timer_arm_at(&request->timer, request->hold_limit);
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
    request->watch_timer = timer_of(locks->timers, ask_for_watch);
    timer_arm_in(&request->watch_timer, WATCH_DELAY);

    int64_t *stats = locks->telemetry->stats;
    stats[LF_STAT_ACQUISITIONS]++;
    stats[LF_STAT_HELD]++;
    stats[LF_STAT_ACQUIRE_US] += (locks->timers->now - request->since) / 1000;
    announce(request, LF_EVENT_ACQUIRED, LF_LOG_INFO, "acquired");
}

bool lfi_request_extend(struct request *request, int64_t max_hold)
{
    const struct locks *locks = request->locks;
    if (request->state != REQUEST_HELD || lose_if_over(request)) {
        return false;
    }
    if (!tell_deadline(request, min64(lfi_lease_deadline(locks->lease),
                                      time_after(locks->timers, max_hold)))) {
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
    list_append(&locks->holds.ending, &request->state_link);
    timer_arm_in(&request->timer, EXPLANATION_PATIENCE);
    lfi_lease_renew_now(locks->lease);
}

void lfi_holds_explain(struct locks *locks, int64_t alive_at)
{
    LIST_EACH (link, &locks->holds.ending) {
        struct request *request = CONTAINER_OF(link, struct request, state_link);
        if (request->since <= alive_at) {
            lfi_hold_lose(request, LF_LOSS_KEY_DELETED);
        }
    }
}

void lfi_hold_renewed(struct request *request, bool safe_again)
{
    if (!tell_deadline(request, deadline_of(request))) {
        const bool limited = request->hold_limit <= request->locks->timers->now;
        lfi_hold_lose(request, limited ? LF_LOSS_HOLD_LIMIT : LF_LOSS_DEADLINE);
    } else if (safe_again) {
        announce(request, LF_EVENT_SAFE, LF_LOG_INFO, "safe again");
    }
}

void lfi_hold_at_risk(struct request *request)
{
    announce(request, LF_EVENT_AT_RISK, LF_LOG_WARNING, "at risk: renewals are failing");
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
