#include "core/hold.h"

#include "core/queue.h"
#include "core/state.h"

/* A hold shorter than this needs no watch. What happened meanwhile is found by a read. */
#define WATCH_DELAY (50 * MILLISECOND)

/* Further holds rely on the audit. */
#define WATCHED_HOLDS_MAX 64

/* How long a renewal may take to tell a deleted key from a revoked lease. */
#define EXPLANATION_PATIENCE (500 * MILLISECOND)

/* When one key of several is deleted, the others stay this long, for the holder to stop. */
#define REMAINING_KEYS_DELAY (500 * MILLISECOND)

const char *lf_loss_text(lf_loss loss)
{
    switch (loss) {
    case LF_LOSS_NONE:
        return "not lost";
    case LF_LOSS_DEADLINE:
        return "the deadline passed without a confirmed renewal";
    case LF_LOSS_LEASE_GONE:
        return "the lease is gone";
    case LF_LOSS_KEY_DELETED:
        return "the key was deleted";
    case LF_LOSS_HOLD_LIMIT:
        return "the hold limit was reached";
    case LF_LOSS_CLUSTER_CHANGED:
        return "the cluster changed";
    }
    return "unrecognised reason";
}

static int64_t deadline_of(const struct core *core, const struct request *request)
{
    return min64(core->lease.deadline, request->hold_limit);
}

static bool tell_deadline(const struct core *core, const struct request *request, int64_t deadline)
{
    const struct core_hooks *hooks = &core->options.hooks;
    return !request->owner || hooks->move_deadline(hooks->context, request->owner, deadline);
}

static void tell(struct core *core, struct request *request, lf_event_type type)
{
    lfi_request_notify(core, request,
                       (struct notice){.type = type, .deadline = deadline_of(core, request)});
}

static void touch_queues(struct core *core, const struct request *request)
{
    for (size_t i = 0; i < request->queue_count; i++) {
        lfi_queue_touch(core, request->queues[i]);
    }
}

static void hand_out_watches(struct core *core)
{
    while (core->watched_count < WATCHED_HOLDS_MAX && !list_empty(&core->unwatched)) {
        struct request *request =
            CONTAINER_OF(list_pop(&core->unwatched), struct request, state_link);
        request->watched = true;
        core->watched_count++;
        touch_queues(core, request);
    }
}

static void ask_for_watch(struct core *core, struct timer *timer)
{
    list_append(&core->unwatched, &CONTAINER_OF(timer, struct request, watch_timer)->state_link);
    hand_out_watches(core);
    lfi_audit_hasten(core);
}

static void offer_freed_watch(struct core *core, struct timer *timer)
{
    (void)timer;
    hand_out_watches(core);
}

void lfi_hold_end(struct core *core, struct request *request)
{
    tell_deadline(core, request, 0);
    core->stats[LF_STAT_HELD]--;
    disarm(core, &request->watch_timer);
    list_remove(&request->state_link);
    if (request->watched) {
        request->watched = false;
        core->watched_count--;
        /* Not at once: when thousands are released in turn, each would be watched in vain. */
        core->watch_offer.fire = offer_freed_watch;
        arm_within(core, &core->watch_offer, WATCH_DELAY);
    }
}

void lfi_hold_count_loss(struct core *core, const struct request *request, lf_loss reason)
{
    core->stats[LF_STAT_LOSSES_DEADLINE + (reason - LF_LOSS_DEADLINE)]++;
    lfi_log(core, LF_LOG_ERROR, lfi_request_name_of(request), request->token, "lost: %s",
            lf_loss_text(reason));
}

void lfi_hold_lose(struct core *core, struct request *request, lf_loss reason)
{
    if (request->state == REQUEST_HELD) {
        lfi_hold_end(core, request);
    }
    lfi_hold_count_loss(core, request, reason);
    lfi_request_drop_ticket(core, request, 0);
    const bool last = !request->persistent;
    lfi_request_notify(core, request,
                       (struct notice){.type = LF_EVENT_LOST, .last = last, .loss = reason});
    if (!last) {
        lfi_request_start_over(core, request);
    }
}

static void lose_to_time(struct core *core, struct request *request)
{
    const bool limited = request->hold_limit <= min64(core->now, core->lease.deadline);
    lfi_hold_lose(core, request, limited ? LF_LOSS_HOLD_LIMIT : LF_LOSS_DEADLINE);
}

bool lfi_hold_expire(struct core *core, struct request *request)
{
    if (request->state == REQUEST_ENDING) {
        lfi_hold_lose(core, request, LF_LOSS_KEY_DELETED);
        return true;
    }
    if (request->state == REQUEST_HELD && core->now >= deadline_of(core, request)) {
        lose_to_time(core, request);
        return true;
    }
    return false;
}

static void time_is_up(struct core *core, struct timer *timer)
{
    lfi_hold_expire(core, CONTAINER_OF(timer, struct request, timer));
}

static void limit(struct core *core, struct request *request, int64_t max_hold)
{
    request->hold_limit = max_hold ? core->now + max_hold : NEVER;
    arm_at(core, &request->timer, request->hold_limit);
}

void lfi_hold_begin(struct core *core, struct request *request)
{
    request->state = REQUEST_HELD;
    if (request->rule.mode == LF_MODE_EXCLUSIVE) {
        request->token = request->ticket->places[0].entry.created;
    }
    request->timer.fire = time_is_up;
    limit(core, request, request->max_hold);
    request->watch_timer.fire = ask_for_watch;
    arm_in(core, &request->watch_timer, WATCH_DELAY);

    core->stats[LF_STAT_ACQUISITIONS]++;
    core->stats[LF_STAT_HELD]++;
    core->stats[LF_STAT_ACQUIRE_US] += (core->now - request->since) / 1000;
    lfi_log(core, LF_LOG_INFO, lfi_request_name_of(request), request->token, "acquired");
    tell(core, request, LF_EVENT_ACQUIRED);
}

bool lfi_core_extend(struct core *core, struct request *request, int64_t max_hold)
{
    if (request->state != REQUEST_HELD || lfi_hold_expire(core, request)) {
        return false;
    }
    if (!tell_deadline(core, request, min64(core->lease.deadline, core->now + max_hold))) {
        lfi_hold_lose(core, request,
                      request->hold_limit <= core->lease.deadline ? LF_LOSS_HOLD_LIMIT
                                                                  : LF_LOSS_DEADLINE);
        return false;
    }
    limit(core, request, max_hold);
    return true;
}

void lfi_hold_key_vanished(struct core *core, struct request *request)
{
    /* After a pause, the news of the expiry can come before the timer that it explains. */
    if (lfi_hold_expire(core, request)) {
        return;
    }
    lfi_hold_end(core, request);
    lfi_request_drop_ticket(core, request, request->queue_count > 1 ? REMAINING_KEYS_DELAY : 0);
    request->state = REQUEST_ENDING;
    request->since = core->now;
    list_append(&core->ending, &request->state_link);
    arm_in(core, &request->timer, EXPLANATION_PATIENCE);
    lfi_lease_renew_now(core);
}

void lfi_holds_explain(struct core *core, int64_t alive_at)
{
    LIST_EACH (link, &core->ending) {
        struct request *request = CONTAINER_OF(link, struct request, state_link);
        if (request->since <= alive_at) {
            lfi_hold_lose(core, request, LF_LOSS_KEY_DELETED);
        }
    }
}

void lfi_holds_renewed(struct core *core, bool was_at_risk)
{
    const bool safe_again = was_at_risk && !core->lease.at_risk;
    LIST_EACH (link, &core->requests) {
        struct request *request = CONTAINER_OF(link, struct request, link);
        if (request->state == REQUEST_WAITING && safe_again) {
            touch_queues(core, request);
        }
        if (request->state != REQUEST_HELD) {
            continue;
        }
        if (!tell_deadline(core, request, deadline_of(core, request))) {
            lose_to_time(core, request);
        } else if (safe_again) {
            lfi_log(core, LF_LOG_INFO, lfi_request_name_of(request), request->token, "safe again");
            tell(core, request, LF_EVENT_SAFE);
        }
    }
}

void lfi_holds_at_risk(struct core *core)
{
    LIST_EACH (link, &core->requests) {
        struct request *request = CONTAINER_OF(link, struct request, link);
        if (request->state == REQUEST_HELD) {
            lfi_log(core, LF_LOG_WARNING, lfi_request_name_of(request), request->token,
                    "at risk: renewals are failing");
            tell(core, request, LF_EVENT_AT_RISK);
        }
    }
}
