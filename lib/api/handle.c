/* A lock's handle: its making, options and end. */
#include "api/handle.h"

#include "api/acquisition.h"

int lfi_handle_new(lf_client *client, const char *name, size_t size, lf_lock **out)
{
    int code = lfi_check_name(name);
    code = code != 0 ? code : lfi_client_enter(client);
    if (code != 0) {
        return code;
    }
    code = lfi_client_check_open(client);
    if (code != 0) {
        return lfi_client_leave(client, code);
    }
    lf_lock *lock = calloc(1, size);
    char *copy = lock ? bytes_duplicate(bytes_of(name)) : NULL;
    if (!copy || !lfi_mirror_open(&client->mirrors, &lock->own_validity.mirror)) {
        free(copy);
        free(lock);
        return lfi_client_leave(client, FAIL(LF_ENOMEM, "out of memory"));
    }
    lfi_client_retain(client);
    lock->client = client;
    lock->validity = &lock->own_validity;
    lock->names[lock->name_count++] = copy;
    lfi_listener_init(&lock->listener, copy);
    lock->listener.handles.lock = lock;
    list_init(&lock->acquisition_link);
    list_init(&lock->releasing);
    *out = lock;
    return lfi_client_leave(client, 0);
}

int lf_lock_new(lf_client *client, const char *name, lf_lock **out)
{
    return out ? lfi_handle_new(client, name, sizeof(lf_lock), out)
               : FAIL(LF_EINVAL, "lf_lock_new needs a place for the lock");
}

int64_t lfi_handle_left(const lf_lock *lock, const int64_t *token)
{
    if (!lock) {
        return 0;
    }
    if (client_forked(lock->client)) {
        return runtime_ended_in_parent(&lock->client->runtime)
                   ? 0
                   : lfi_mirror_left(&lock->validity->mirror, token);
    }
    return token ? validity_left_under(lock->validity, *token) : validity_left(lock->validity);
}

bool lfi_handle_await(lf_lock *lock, int64_t deadline)
{
    lock->awaiting++;
    const bool in_time = !lock->freeing && lfi_runtime_await(&lock->client->runtime, deadline);
    lock->awaiting--;
    if (lock->freeing) {
        lfi_runtime_broadcast(&lock->client->runtime);
    }
    return in_time && !lock->freeing;
}

void lf_lock_free(lf_lock *lock)
{
    if (!handle_usable(lock)) {
        return;
    }
    lf_client *client = lock->client;
    lfi_runtime_lock(&client->runtime);
    lock->freeing = true;
    lfi_acquisitions_abandon(lock);
    lfi_runtime_broadcast(&client->runtime);
    lfi_listener_clear(&lock->listener, &client->events, &client->runtime);
    while (lock->awaiting > 0) {
        lfi_runtime_await(&client->runtime, NEVER);
    }
    lfi_mirror_close(&client->mirrors, &lock->validity->mirror);
    lfi_runtime_unlock(&client->runtime);

    for (size_t i = 0; i < lock->name_count; i++) {
        free(lock->names[i]);
    }
    free(lock->failure_text);
    free(lock);
    lfi_client_drop(client);
}

/* Locks the client, if the options may change. */
static int enter_idle(lf_lock *lock)
{
    const int code = handle_enter(lock);
    if (code == 0 && (lock->freeing || lfi_acquisition_in_use(lock))) {
        return lfi_client_leave(lock->client,
                                FAIL(LF_EINVAL,
                                     "lock \"%s\": options cannot change while it waits or holds",
                                     lock->names[0]));
    }
    return code;
}

static int add_name(lf_lock *lock, const char *name)
{
    for (size_t i = 0; i < lock->name_count; i++) {
        if (strcmp(lock->names[i], name) == 0) {
            return 0;
        }
    }
    if (lock->name_count == LF_NAMES_MAX) {
        return FAIL(LF_ELIMIT, "too many names: the limit is %d for one lock", LF_NAMES_MAX);
    }
    char *copy = bytes_duplicate(bytes_of(name));
    if (!copy) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    lock->names[lock->name_count++] = copy;
    return 0;
}

int lf_lock_add_name(lf_lock *lock, const char *name)
{
    int code = lfi_check_name(name);
    code = code != 0 ? code : enter_idle(lock);
    return code != 0 ? code : lfi_client_leave(lock->client, add_name(lock, name));
}

/* Turns a mode on, or off if it is the present one. */
static int set_rule(lf_lock *lock, struct lock_rule rule, bool on)
{
    int code = enter_idle(lock);
    if (code != 0) {
        return code;
    }
    const lf_mode mode = lock->rule.mode;
    if (on && mode != LF_MODE_EXCLUSIVE && mode != rule.mode) {
        code = FAIL(LF_EINVAL, "lock \"%s\" cannot be both shared and counted", lock->names[0]);
    } else if (on) {
        lock->rule = rule;
    } else if (mode == rule.mode) {
        lock->rule = (struct lock_rule){LF_MODE_EXCLUSIVE, 0};
    }
    return lfi_client_leave(lock->client, code);
}

int lf_lock_set_shared(lf_lock *lock, bool shared)
{
    return set_rule(lock, (struct lock_rule){LF_MODE_SHARED, 0}, shared);
}

int lf_lock_set_permits(lf_lock *lock, int permits)
{
    if (permits < 0 || permits == 1) {
        return FAIL(LF_EINVAL,
                    "a counted lock needs 2 or more permits, not %d; for 1, use an "
                    "exclusive lock",
                    permits);
    }
    if (permits > LF_PERMITS_MAX) {
        return FAIL(LF_ELIMIT, "too many permits: the limit is %d", LF_PERMITS_MAX);
    }
    return set_rule(lock, (struct lock_rule){LF_MODE_COUNTED, permits}, permits != 0);
}

int lf_lock_set_reentrant(lf_lock *lock, bool reentrant)
{
    const int code = enter_idle(lock);
    if (code != 0) {
        return code;
    }
    lock->reentrant = reentrant;
    return lfi_client_leave(lock->client, 0);
}

int lf_lock_set_notify_wanted(lf_lock *lock, bool notify)
{
    const int code = enter_idle(lock);
    if (code != 0) {
        return code;
    }
    lock->notify_wanted = notify;
    return lfi_client_leave(lock->client, 0);
}

int lf_lock_set_max_hold(lf_lock *lock, int64_t limit_ms)
{
    const int code =
        limit_ms < 0 ? FAIL(LF_EINVAL, "a hold limit cannot be negative") : enter_idle(lock);
    if (code != 0) {
        return code;
    }
    lock->max_hold = hold_limit_of(limit_ms);
    return lfi_client_leave(lock->client, 0);
}

int lf_lock_set_callback(lf_lock *lock, lf_event_fn callback, void *user)
{
    const int code = enter_idle(lock);
    if (code != 0) {
        return code;
    }
    lock->listener.callback = callback;
    lock->listener.user = user;
    return lfi_client_leave(lock->client, 0);
}
