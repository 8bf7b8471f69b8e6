#include "api/bid.h"

#include "api/reentry.h"

#include <stdio.h>

static lf_lock *handle_at(struct list *link)
{
    return CONTAINER_OF(link, lf_lock, bid_link);
}

static void attach(struct bid *bid, lf_lock *lock)
{
    lock->bid = bid;
    lock->depth = 1;
    list_append(&bid->handles, &lock->bid_link);
}

static void detach(lf_lock *lock)
{
    validity_move(lock->validity, 0);
    list_remove(&lock->bid_link);
    lock->bid = NULL;
    lock->depth = 0;
}

static void begin_hold(lf_lock *lock, int64_t token, int64_t deadline)
{
    lock->holds++;
    /* A candidate's next term can begin before its caller has asked why the last one ended. */
    if (!lock->is_election) {
        lock->loss = LF_LOSS_NONE;
    }
    validity_begin(lock->validity, token, deadline);
}

static void destroy(struct bid *bid)
{
    lfi_reentry_forget(bid);
    list_remove(&bid->release_link);
    free(bid);
}

static void post(lf_lock *lock, const struct notice *notice)
{
    lfi_mailbox_post(&lock->client->mailbox, &lock->listener, notice);
}

/* The end of an acquire or a release goes to whoever sleeps on it, or else to the callback. */
static void give_result(struct bid *bid, lf_lock *lock, const struct notice *notice)
{
    if (bid->sleeper) {
        lfi_runtime_finish(&bid->client->runtime, bid->sleeper, notice->code, notice->error);
        bid->sleeper = NULL;
    } else {
        post(lock, notice);
    }
}

static void end_campaign(lf_lock *lock, int code, const char *error)
{
    free(lock->failure_text);
    lock->failure_text = bytes_duplicate(bytes_of(error));
    lock->failure = code;
    lock->failures++;
}

static void granted(struct bid *bid, const struct notice *notice)
{
    lf_lock *lock = handle_at(bid->handles.next);
    struct notice result = *notice;
    result.type = lock->is_election ? LF_EVENT_ELECTED : LF_EVENT_ACQUIRED;
    bid->state = BID_HELD;
    bid->blocked = false;
    begin_hold(lock, notice->token, notice->deadline);
    give_result(bid, lock, &result);
}

static void failed(struct bid *bid, const struct notice *notice)
{
    lf_lock *lock = handle_at(bid->handles.next);
    if (lock->is_election) {
        end_campaign(lock, notice->code, notice->error);
    } else if (bid->state == BID_HELD) {
        bid->state = BID_OVER;
        return;
    }
    /* A cancel that came too late to decide this wait is kept for the next. */
    lock->cancel_pending &= notice->code != LF_ECANCELED;
    give_result(bid, lock, notice);
    detach(lock);
    destroy(bid);
}

static void describe_loss(const lf_lock *lock, lf_loss loss, char *text, size_t size)
{
    snprintf(text, size, "lock \"%s\" was lost: %s", lock->names[0], lf_loss_text(loss));
}

/* Whatever the last notice is, the releaser hears of a release, and first of any loss. */
static void released(struct bid *bid, const struct notice *notice)
{
    lf_lock *lock = bid->releaser;
    char error[ERROR_TEXT_MAX];
    struct notice result = *notice;
    result.type = LF_EVENT_RELEASED;
    if (notice->loss != LF_LOSS_NONE) {
        if (bid->hold == lock->holds) {
            lock->loss = notice->loss;
        }
        post(lock,
             &(struct notice){.type = LF_EVENT_LOST, .loss = notice->loss, .token = notice->token});
        describe_loss(lock, notice->loss, error, sizeof error);
        result.code = LF_ELOST;
        result.error = error;
    }
    give_result(bid, lock, &result);
    destroy(bid);
}

static void tell_handles(struct bid *bid, const struct notice *notice)
{
    bid->blocked |= notice->type == LF_EVENT_WAITING;
    if (notice->type == LF_EVENT_LOST) {
        bid->state = notice->last ? BID_OVER : BID_WAITING;
    }
    LIST_EACH (link, &bid->handles) {
        lf_lock *lock = handle_at(link);
        if (notice->type == LF_EVENT_LOST) {
            lock->loss = notice->loss;
        }
        post(lock, notice);
    }
}

static void notify(struct owner *owner, const struct notice *notice)
{
    struct bid *bid = CONTAINER_OF(owner, struct bid, owner);
    lfi_runtime_announce(&bid->client->runtime);
    if (notice->last) {
        bid->request = NULL;
    }
    if (bid->state == BID_RELEASING) {
        if (notice->last) {
            released(bid, notice);
        }
    } else if (notice->type == LF_EVENT_ACQUIRED) {
        granted(bid, notice);
    } else if (notice->type == LF_EVENT_FAILED) {
        failed(bid, notice);
    } else {
        tell_handles(bid, notice);
    }
}

static bool move_deadline(struct owner *owner, int64_t deadline)
{
    const struct bid *bid = CONTAINER_OF(owner, struct bid, owner);
    bool moved = true;
    LIST_EACH (link, &bid->handles) {
        moved &= validity_move(handle_at(link)->validity, deadline);
    }
    return moved;
}

bool lfi_bid_in_use(lf_lock *lock)
{
    const struct bid *bid = lock->bid;
    return bid && (bid->state == BID_WAITING || !list_empty(&bid->reentries) || lock->is_election ||
                   validity_left(lock->validity) > 0);
}

/* A hold that has ended needs no release before the next acquire. Its loss is still reported. */
static void drop_ended_hold(lf_lock *lock)
{
    struct bid *bid = lock->bid;
    struct runtime *runtime = &lock->client->runtime;
    if (bid && bid->request) {
        /* The deadline may have passed since the core was told the time. */
        lfi_runtime_tell_time(runtime);
        lfi_core_release(runtime->core, bid->request);
        lfi_runtime_nudge(runtime);
    }
    if (bid && bid->request) {
        lfi_core_abandon(runtime->core, bid->request);
    }
    if (bid) {
        detach(lock);
        destroy(bid);
    }
}

static int ask_core(struct bid *bid, const lf_lock *lock, struct bytes value, int64_t timeout)
{
    const struct request_spec spec = {
        .names = (const char *const *)lock->names,
        .name_count = lock->name_count,
        .rule = lock->rule,
        .value = value,
        .timeout = timeout,
        .max_hold = lock->max_hold,
        .persistent = lock->is_election,
        .owner = &bid->owner,
    };
    const int code = lfi_core_acquire(lock->client->runtime.core, &spec, &bid->request);
    if (code == LF_ELIMIT) {
        return FAIL(code, "lock \"%s\": the limit is %d names that one client holds or waits for",
                    lock->names[0], LF_KEYS_MAX);
    }
    return code == 0 ? 0 : FAIL(code, "out of memory");
}

int lfi_bid_start(lf_lock *lock, struct bytes value, int64_t timeout, struct sleeper *sleeper)
{
    lf_client *client = lock->client;
    struct bid *bid = malloc(sizeof *bid);
    if (!bid) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    *bid = (struct bid){
        .owner = {notify, move_deadline}, .client = client, .rule = lock->rule, .sleeper = sleeper};
    list_init(&bid->handles);
    list_init(&bid->reentries);
    list_init(&bid->release_link);
    drop_ended_hold(lock);
    lfi_runtime_nudge(&client->runtime);

    int code = lfi_listener_reserve(&lock->listener);
    code = code != 0 || !lock->reentrant ? code : lfi_reentry_note(bid, lock);
    code = code != 0 ? code : ask_core(bid, lock, value, timeout);
    if (code != 0) {
        destroy(bid);
        return code;
    }
    attach(bid, lock);
    if (lock->cancel_pending) {
        lfi_core_cancel(client->runtime.core, bid->request);
    }
    return 0;
}

void lfi_bid_share(const lf_lock *holder, lf_lock *lock)
{
    if (lock->bid == holder->bid) {
        lock->depth++;
        return;
    }
    drop_ended_hold(lock);
    attach(holder->bid, lock);
    begin_hold(lock, atomic_load(&holder->validity->token),
               atomic_load(&holder->validity->deadline));
}

int lfi_bid_lost(const lf_lock *lock)
{
    if (lock->loss == LF_LOSS_NONE) {
        return FAIL(LF_ELOST, "the hold of lock \"%s\" has ended%s", lock->names[0],
                    lock->client->mailbox.closed ? ": the client is closed" : "");
    }
    char error[ERROR_TEXT_MAX];
    describe_loss(lock, lock->loss, error, sizeof error);
    return FAIL(LF_ELOST, "%s", error);
}

bool lfi_bid_release(lf_lock *lock, struct sleeper *sleeper, int *code)
{
    struct bid *bid = lock->bid;
    const bool shared_with_others = bid->handles.next != bid->handles.previous;
    if (lock->depth > 1 || shared_with_others || !bid->request) {
        *code = validity_left(lock->validity) > 0 ? 0 : lfi_bid_lost(lock);
        if (--lock->depth == 0) {
            detach(lock);
        }
        if (list_empty(&bid->handles)) {
            destroy(bid);
        }
        return false;
    }
    if (lock->is_election) {
        end_campaign(lock, LF_ECANCELED, "the candidate has resigned");
        lfi_runtime_announce(&lock->client->runtime);
    }
    bid->hold = bid->state == BID_HELD ? lock->holds : 0;
    bid->state = BID_RELEASING;
    bid->releaser = lock;
    bid->sleeper = sleeper;
    list_append(&lock->releasing, &bid->release_link);
    lfi_reentry_forget(bid);
    detach(lock);
    lfi_runtime_nudge(&lock->client->runtime);
    lfi_core_release(lock->client->runtime.core, bid->request);
    return true;
}

static void abandon(struct bid *bid)
{
    struct runtime *runtime = &bid->client->runtime;
    if (bid->sleeper) {
        lfi_runtime_finish(runtime, bid->sleeper, LF_ECANCELED, "the handle was freed");
    }
    if (bid->request) {
        lfi_core_abandon(runtime->core, bid->request);
        lfi_runtime_nudge(runtime);
    }
    destroy(bid);
}

void lfi_bids_abandon(lf_lock *lock)
{
    struct bid *bid = lock->bid;
    detach(lock);
    if (bid && list_empty(&bid->handles)) {
        abandon(bid);
    }
    for (struct list *link; (link = list_pop(&lock->releasing));) {
        abandon(CONTAINER_OF(link, struct bid, release_link));
    }
}
