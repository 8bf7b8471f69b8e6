#include "api/reentry.h"

struct reentry {
    struct bytes key; /* the thread, then the name */
    struct list link;
    struct acquisition *acquisition;
    char storage[];
};

/* A pthread_t is used again, and a new thread must not inherit the holds of a dead one. */
static uint64_t thread_serial(void)
{
    static _Atomic uint64_t threads;
    static _Thread_local uint64_t serial;
    if (serial == 0) {
        serial = atomic_fetch_add(&threads, 1) + 1;
    }
    return serial;
}

static struct bytes format_key(char *out, const char *name)
{
    const uint64_t thread = thread_serial();
    memcpy(out, &thread, sizeof thread);
    return (struct bytes){out,
                          sizeof thread + bytes_store(out + sizeof thread, bytes_of(name)).size};
}

int lfi_reentry_note(struct acquisition *acquisition, const lf_lock *lock)
{
    for (size_t i = 0; i < lock->name_count; i++) {
        struct reentry *reentry =
            malloc(sizeof *reentry + sizeof(uint64_t) + strlen(lock->names[i]) + 1);
        if (reentry) {
            reentry->key = format_key(reentry->storage, lock->names[i]);
        }
        if (!reentry || !lfi_tree_add(&acquisition->client->reentries, &reentry->key)) {
            free(reentry);
            return FAIL(LF_ENOMEM, "out of memory");
        }
        reentry->acquisition = acquisition;
        list_init(&reentry->link);
        list_append(&acquisition->reentries, &reentry->link);
    }
    return 0;
}

void lfi_reentry_forget(struct acquisition *acquisition)
{
    for (struct list *link; (link = list_pop(&acquisition->reentries));) {
        struct reentry *reentry = CONTAINER_OF(link, struct reentry, link);
        lfi_tree_remove(&acquisition->client->reentries, &reentry->key);
        free(reentry);
    }
}

static struct acquisition *find(const lf_client *client, const char *name)
{
    char key[sizeof(uint64_t) + LF_NAME_MAX + 1];
    const struct reentry *reentry = lfi_tree_find(&client->reentries, format_key(key, name));
    return reentry ? reentry->acquisition : NULL;
}

static int join(lf_lock *lock, const struct acquisition *acquisition, const char *name)
{
    const lf_lock *holder = CONTAINER_OF(acquisition->handles.next, lf_lock, acquisition_link);
    if (validity_left(holder->validity) == 0) {
        return lfi_acquisition_lost(holder);
    }
    const bool covered = acquisition->rule.mode == LF_MODE_EXCLUSIVE ||
                         (acquisition->rule.mode == lock->rule.mode &&
                          acquisition->rule.permits == lock->rule.permits);
    if (!covered) {
        return FAIL(
            LF_EDEADLOCK,
            "this thread has a %s hold of lock \"%s\", which cannot be upgraded: release it "
            "first",
            acquisition->rule.mode == LF_MODE_SHARED ? "shared" : "counted", name);
    }
    if (lock->acquisition != acquisition && lfi_acquisition_in_use(lock)) {
        return FAIL(LF_EINVAL, "lock \"%s\": another thread is using this handle", name);
    }
    const int code = lfi_listener_reserve(&lock->listener);
    if (code == 0) {
        lfi_acquisition_share(holder, lock);
    }
    return code;
}

bool lfi_reenter(lf_lock *lock, int *code)
{
    const struct acquisition *acquisition = NULL;
    const char *held_name = NULL;
    size_t covered = 0;
    for (size_t i = 0; i < lock->name_count; i++) {
        const struct acquisition *found = find(lock->client, lock->names[i]);
        if (found && !acquisition) {
            acquisition = found;
            held_name = lock->names[i];
        }
        covered += found && found == acquisition ? 1 : 0;
    }
    if (!acquisition) {
        return false;
    }
    *code = covered == lock->name_count
                ? join(lock, acquisition, held_name)
                : FAIL(LF_EDEADLOCK,
                       "this thread holds lock \"%s\", but not together with the other names: "
                       "release it, and take all at once",
                       held_name);
    return true;
}
