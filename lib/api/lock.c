/* Taking, checking and releasing a lock. */
#include "api/acquisition.h"
#include "api/reentry.h"
#include "util/holder_info.h"

/* The core explains a vanished key within 500 ms. */
#define EXPLANATION_WAIT (600 * MILLISECOND)

static int check_can_acquire(const lf_lock *lock)
{
    return lock->freeing ? FAIL(LF_ECANCELED, "the handle was freed")
                         : lfi_client_check_open(lock->client);
}

static int start(lf_lock *lock, int timeout_ms, struct completion *completion)
{
    if (lfi_acquisition_in_use(lock)) {
        return FAIL(LF_EINVAL,
                    "lock \"%s\": this handle %s already; threads that compete need a handle each",
                    lock->names[0], acquisition_waits(lock->acquisition) ? "waits" : "holds");
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const int64_t unix_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / MILLISECOND;
    char value[HOLDER_VALUE_MAX];
    struct bytes info = lfi_holder_info_stamp(lock->client->holder_info, unix_ms, value);
    if (lock->name_count > 1) {
        info = lfi_holder_info_add_names(value, lock->names, lock->name_count);
    }
    return lfi_acquisition_start(lock, info, clock_span(timeout_ms), completion);
}

int lf_lock_acquire(lf_lock *lock, int timeout_ms)
{
    int code = handle_enter(lock);
    if (code != 0) {
        return code;
    }
    code = check_can_acquire(lock);
    if (code != 0 || (lock->reentrant && lfi_reenter(lock, &code))) {
        return lfi_client_leave(lock->client, code);
    }
    struct completion completion;
    lfi_completion_init(&completion, &lock->client->runtime);
    code = start(lock, timeout_ms, &completion);
    return code != 0 ? lfi_client_leave(lock->client, code)
                     : lfi_client_leave_and_wait(lock->client, &completion);
}

static int check_can_be_async(const lf_lock *lock)
{
    return lock->reentrant
               ? FAIL(LF_EINVAL,
                      "lock \"%s\" is re-entrant, which is for the blocking calls only: an event "
                      "loop's tasks share a thread",
                      lock->names[0])
               : 0;
}

int lf_lock_acquire_async_timed(lf_lock *lock, int timeout_ms)
{
    int code = handle_enter(lock);
    if (code != 0) {
        return code;
    }
    code = check_can_acquire(lock);
    code = code != 0 ? code : check_can_be_async(lock);
    return lfi_client_leave(lock->client, code != 0 ? code : start(lock, timeout_ms, NULL));
}

int lf_lock_acquire_async(lf_lock *lock)
{
    return lf_lock_acquire_async_timed(lock, -1);
}

static int check_has_hold(const lf_lock *lock)
{
    return lock->acquisition && !acquisition_waits(lock->acquisition)
               ? 0
               : FAIL(LF_EINVAL, "lock \"%s\" is not held through this handle", lock->names[0]);
}

int lf_lock_release(lf_lock *lock)
{
    int code = handle_enter(lock);
    if (code != 0) {
        return code;
    }
    struct completion completion;
    lfi_completion_init(&completion, &lock->client->runtime);
    code = check_has_hold(lock);
    return code == 0 && lfi_acquisition_release(lock, &completion, &code)
               ? lfi_client_leave_and_wait(lock->client, &completion)
               : lfi_client_leave(lock->client, code);
}

int lf_lock_release_async(lf_lock *lock)
{
    int code = handle_enter(lock);
    if (code != 0) {
        return code;
    }
    code = check_can_be_async(lock);
    code = code != 0 ? code : check_has_hold(lock);
    if (code == 0) {
        lfi_acquisition_release(lock, NULL, &code);
    }
    return lfi_client_leave(lock->client, code);
}

int lf_lock_cancel(lf_lock *lock)
{
    const int code = handle_enter(lock);
    if (code != 0) {
        return code;
    }
    lock->cancel_pending = true;
    if (lock->acquisition && acquisition_waits(lock->acquisition)) {
        lfi_runtime_cancel(&lock->client->runtime, lock->acquisition->request);
    }
    return lfi_client_leave(lock->client, 0);
}

int lf_lock_withdraw(lf_lock *lock)
{
    int code = handle_enter(lock);
    if (code != 0) {
        return code;
    }
    if (lock->acquisition && acquisition_waits(lock->acquisition)) {
        lfi_runtime_cancel(&lock->client->runtime, lock->acquisition->request);
    } else {
        code = FAIL(LF_ENOTFOUND, "lock \"%s\": this handle is not waiting", lock->names[0]);
    }
    return lfi_client_leave(lock->client, code);
}

int lf_lock_extend(lf_lock *lock, int64_t limit_ms)
{
    int code = limit_ms > 0 ? handle_enter(lock)
                            : FAIL(LF_EINVAL, "a hold can only be extended by 1 ms or more");
    if (code != 0) {
        return code;
    }
    struct runtime *runtime = &lock->client->runtime;
    code = check_has_hold(lock);
    if (code == 0) {
        struct request *request = lock->acquisition->request;
        if (!request || !lfi_runtime_extend(runtime, request, hold_limit_of(limit_ms))) {
            code = lfi_acquisition_lost(lock);
        }
    }
    return lfi_client_leave(lock->client, code);
}

bool lf_lock_held(const lf_lock *lock)
{
    return handle_usable(lock) && validity_left(lock->validity) > 0;
}

bool lf_lock_holds(const lf_lock *lock, int64_t token)
{
    return lfi_handle_left(lock, &token) > 0;
}

int64_t lf_lock_remaining_ms(const lf_lock *lock)
{
    return lfi_handle_left(lock, NULL) / MILLISECOND;
}

int64_t lf_lock_token(const lf_lock *lock)
{
    return lock ? atomic_load(&lock->validity->token) : 0;
}

lf_loss lf_lock_loss(lf_lock *lock)
{
    if (handle_enter(lock) != 0) {
        return LF_LOSS_NONE;
    }
    const int64_t deadline = clock_after(EXPLANATION_WAIT);
    /* After a suspend, the client's thread may not have looked at the clock yet. */
    lfi_runtime_wake(&lock->client->runtime);
    while (lock->acquisition && acquisition_granted(lock->acquisition) &&
           validity_left(lock->validity) == 0 && lfi_handle_await(lock, deadline)) {
    }
    const lf_loss loss = lock->loss;
    lfi_client_leave(lock->client, 0);
    return loss;
}
