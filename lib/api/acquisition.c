#include "api/acquisition.h"

#include "api/reentry.h"

#include <stdio.h>

static lf_lock *handle_at(struct list *link)
{
    return CONTAINER_OF(link, lf_lock, acquisition_link);
}

static void attach(struct acquisition *acquisition, lf_lock *lock)
{
    lock->acquisition = acquisition;
    lock->depth = 1;
    list_append(&acquisition->handles, &lock->acquisition_link);
}

static void detach(lf_lock *lock)
{
    validity_move(lock->validity, 0);
    list_remove(&lock->acquisition_link);
    lock->acquisition = NULL;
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

static void destroy(struct acquisition *acquisition)
{
    lfi_reentry_forget(acquisition);
    list_remove(&acquisition->release_link);
    free(acquisition);
}

/* The caller is done with it, so a hold that was broken need keep its place no longer. */
static void let_go(struct acquisition *acquisition)
{
    lfi_runtime_holder_stopped(&acquisition->client->runtime, &acquisition->owner);
    destroy(acquisition);
}

static void post(lf_lock *lock, const struct notice *notice)
{
    lfi_events_post(&lock->client->events, &lock->listener, notice);
}

/* The end of an acquire or a release goes to whoever sleeps on it, or else to the callback. */
static void give_result(struct acquisition *acquisition, lf_lock *lock, const struct notice *notice)
{
    if (acquisition->completion) {
        lfi_completion_finish(acquisition->completion, notice->code, notice->error);
        acquisition->completion = NULL;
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

static void granted(struct acquisition *acquisition, const struct notice *notice)
{
    lf_lock *lock = handle_at(acquisition->handles.next);
    struct notice result = *notice;
    result.type = lock->is_election ? LF_EVENT_ELECTED : LF_EVENT_ACQUIRED;
    begin_hold(lock, notice->token, notice->deadline);
    give_result(acquisition, lock, &result);
}

static void failed(struct acquisition *acquisition, const struct notice *notice, bool was_granted)
{
    lf_lock *lock = handle_at(acquisition->handles.next);
    if (lock->is_election) {
        end_campaign(lock, notice->code, notice->error);
    } else if (was_granted) {
        return; /* the close has ended the hold, which its handle still has to release */
    }
    /* A cancel that came too late to decide this wait is kept for the next. */
    lock->cancel_pending &= notice->code != LF_ECANCELED;
    give_result(acquisition, lock, notice);
    detach(lock);
    destroy(acquisition);
}

static void describe_loss(const lf_lock *lock, lf_loss loss, char *text, size_t size)
{
    snprintf(text, size, "lock \"%s\" was lost: %s", lock->names[0], lfi_loss_text(loss));
}

/* Whatever the last notice is, the releaser hears of a release, and first of any loss. */
static void released(struct acquisition *acquisition, const struct notice *notice)
{
    lf_lock *lock = acquisition->releaser;
    char error[ERROR_TEXT_MAX];
    struct notice result = *notice;
    result.type = LF_EVENT_RELEASED;
    if (notice->loss != LF_LOSS_NONE) {
        if (acquisition->hold == lock->holds) {
            lock->loss = notice->loss;
        }
        post(lock,
             &(struct notice){.type = LF_EVENT_LOST, .loss = notice->loss, .token = notice->token});
        describe_loss(lock, notice->loss, error, sizeof error);
        result.code = LF_ELOST;
        result.error = error;
    }
    give_result(acquisition, lock, &result);
    destroy(acquisition);
}

static void tell_handles(struct acquisition *acquisition, const struct notice *notice)
{
    LIST_EACH (link, &acquisition->handles) {
        lf_lock *lock = handle_at(link);
        if (notice->type == LF_EVENT_LOST) {
            lock->loss = notice->loss;
        }
        post(lock, notice);
    }
}

static void notify(struct owner *owner, const struct notice *notice)
{
    struct acquisition *acquisition = CONTAINER_OF(owner, struct acquisition, owner);
    lfi_runtime_broadcast(&acquisition->client->runtime);
    const bool was_granted = acquisition_granted(acquisition);
    if (notice->last) {
        acquisition->request = NULL;
    }
    if (acquisition->releaser) {
        if (notice->last) {
            released(acquisition, notice);
        }
    } else if (notice->type == LF_EVENT_ACQUIRED) {
        granted(acquisition, notice);
    } else if (notice->type == LF_EVENT_FAILED) {
        failed(acquisition, notice, was_granted);
    } else {
        tell_handles(acquisition, notice);
    }
}

static bool move_deadline(struct owner *owner, int64_t deadline)
{
    const struct acquisition *acquisition = CONTAINER_OF(owner, struct acquisition, owner);
    bool moved = true;
    LIST_EACH (link, &acquisition->handles) {
        moved &= validity_move(handle_at(link)->validity, deadline);
    }
    return moved;
}

bool lfi_acquisition_in_use(lf_lock *lock)
{
    const struct acquisition *acquisition = lock->acquisition;
    return acquisition && (acquisition_waits(acquisition) || !list_empty(&acquisition->reentries) ||
                           lock->is_election || validity_left(lock->validity) > 0);
}

/* A hold that has ended needs no release before the next acquire. Its loss is still reported. */
static void drop_ended_hold(lf_lock *lock)
{
    struct acquisition *acquisition = lock->acquisition;
    struct runtime *runtime = &lock->client->runtime;
    if (acquisition && acquisition->request) {
        /* The deadline may have passed since the core was told the time. */
        lfi_runtime_tell_time(runtime);
        lfi_runtime_release(runtime, acquisition->request);
    }
    if (acquisition && acquisition->request) {
        lfi_runtime_abandon(runtime, acquisition->request);
    }
    if (acquisition) {
        detach(lock);
        let_go(acquisition);
    }
}

static int ask_core(struct acquisition *acquisition, const lf_lock *lock, struct bytes value,
                    int64_t timeout)
{
    const struct request_spec spec = {
        .names = (const char *const *)lock->names,
        .name_count = lock->name_count,
        .rule = lock->rule,
        .value = value,
        .timeout = timeout,
        .max_hold = lock->max_hold,
        .candidate = lock->is_election,
        .notify_wanted = lock->notify_wanted,
        .transferable = lock->transferable,
        .owner = &acquisition->owner,
    };
    const int code = lfi_runtime_acquire(&lock->client->runtime, &spec, &acquisition->request);
    if (code == LF_ELIMIT) {
        return FAIL(code, "lock \"%s\": the limit is %d names that one client holds or waits for",
                    lock->names[0], LF_KEYS_MAX);
    }
    return code == 0 ? 0 : FAIL(code, "out of memory");
}

int lfi_acquisition_start(lf_lock *lock, struct bytes value, int64_t timeout,
                          struct completion *completion)
{
    lf_client *client = lock->client;
    struct acquisition *acquisition = malloc(sizeof *acquisition);
    if (!acquisition) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    *acquisition = (struct acquisition){.owner = {notify, move_deadline},
                                        .client = client,
                                        .rule = lock->rule,
                                        .completion = completion};
    list_init(&acquisition->handles);
    list_init(&acquisition->reentries);
    list_init(&acquisition->release_link);
    drop_ended_hold(lock);

    int code = lfi_listener_reserve(&lock->listener);
    code = code != 0 || !lock->reentrant ? code : lfi_reentry_note(acquisition, lock);
    code = code != 0 ? code : ask_core(acquisition, lock, value, timeout);
    if (code != 0) {
        destroy(acquisition);
        return code;
    }
    attach(acquisition, lock);
    if (lock->cancel_pending) {
        lfi_runtime_cancel(&client->runtime, acquisition->request);
    }
    return 0;
}

void lfi_acquisition_share(const lf_lock *holder, lf_lock *lock)
{
    if (lock->acquisition == holder->acquisition) {
        lock->depth++;
        return;
    }
    drop_ended_hold(lock);
    attach(holder->acquisition, lock);
    begin_hold(lock, atomic_load(&holder->validity->token),
               atomic_load(&holder->validity->deadline));
}

int lfi_acquisition_lost(const lf_lock *lock)
{
    if (lock->loss == LF_LOSS_NONE) {
        return FAIL(LF_ELOST, "the hold of lock \"%s\" has ended%s", lock->names[0],
                    lock->client->events.closed ? ": the client is closed" : "");
    }
    char error[ERROR_TEXT_MAX];
    describe_loss(lock, lock->loss, error, sizeof error);
    return FAIL(LF_ELOST, "%s", error);
}

bool lfi_acquisition_release(lf_lock *lock, struct completion *completion, int *code)
{
    struct acquisition *acquisition = lock->acquisition;
    const bool shared_with_others = acquisition->handles.next != acquisition->handles.previous;
    if (lock->depth > 1 || shared_with_others || !acquisition->request) {
        *code = validity_left(lock->validity) > 0 ? 0 : lfi_acquisition_lost(lock);
        if (--lock->depth == 0) {
            detach(lock);
        }
        if (list_empty(&acquisition->handles)) {
            let_go(acquisition);
        }
        return false;
    }
    if (lock->is_election) {
        end_campaign(lock, LF_ECANCELED, "the candidate has resigned");
        lfi_runtime_broadcast(&lock->client->runtime);
    }
    acquisition->hold = acquisition_granted(acquisition) ? lock->holds : 0;
    acquisition->releaser = lock;
    acquisition->completion = completion;
    list_append(&lock->releasing, &acquisition->release_link);
    lfi_reentry_forget(acquisition);
    detach(lock);
    lfi_runtime_holder_stopped(&lock->client->runtime, &acquisition->owner);
    lfi_runtime_release(&lock->client->runtime, acquisition->request);
    return true;
}

static void abandon(struct acquisition *acquisition)
{
    struct runtime *runtime = &acquisition->client->runtime;
    if (acquisition->completion) {
        lfi_completion_finish(acquisition->completion, LF_ECANCELED, "the handle was freed");
    }
    if (acquisition->request) {
        lfi_runtime_abandon(runtime, acquisition->request);
    }
    let_go(acquisition);
}

void lfi_acquisitions_abandon(lf_lock *lock)
{
    struct acquisition *acquisition = lock->acquisition;
    detach(lock);
    if (acquisition && list_empty(&acquisition->handles)) {
        abandon(acquisition);
    }
    for (struct list *link; (link = list_pop(&lock->releasing));) {
        abandon(CONTAINER_OF(link, struct acquisition, release_link));
    }
}
