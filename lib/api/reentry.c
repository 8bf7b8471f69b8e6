#include "api/reentry.h"

struct reentry {
    struct bytes key; /* the thread, then the name */
    struct list link;
    struct bid *bid;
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

int lfi_reentry_note(struct bid *bid, const lf_lock *lock)
{
    for (size_t i = 0; i < lock->name_count; i++) {
        struct reentry *reentry =
            malloc(sizeof *reentry + sizeof(uint64_t) + strlen(lock->names[i]) + 1);
        if (reentry) {
            reentry->key = format_key(reentry->storage, lock->names[i]);
        }
        if (!reentry || !lfi_tree_add(&bid->client->reentries, &reentry->key)) {
            free(reentry);
            return FAIL(LF_ENOMEM, "out of memory");
        }
        reentry->bid = bid;
        list_init(&reentry->link);
        list_append(&bid->reentries, &reentry->link);
    }
    return 0;
}

void lfi_reentry_forget(struct bid *bid)
{
    for (struct list *link; (link = list_pop(&bid->reentries));) {
        struct reentry *reentry = CONTAINER_OF(link, struct reentry, link);
        lfi_tree_remove(&bid->client->reentries, &reentry->key);
        free(reentry);
    }
}

static struct bid *find(const lf_client *client, const char *name)
{
    char key[sizeof(uint64_t) + LF_NAME_MAX + 1];
    const struct reentry *reentry = lfi_tree_find(&client->reentries, format_key(key, name));
    return reentry ? reentry->bid : NULL;
}

static int join(lf_lock *lock, const struct bid *bid, const char *name)
{
    const lf_lock *holder = CONTAINER_OF(bid->handles.next, lf_lock, bid_link);
    if (validity_left(holder->validity) == 0) {
        return lfi_bid_lost(holder);
    }
    const bool covered =
        bid->rule.mode == LF_MODE_EXCLUSIVE ||
        (bid->rule.mode == lock->rule.mode && bid->rule.permits == lock->rule.permits);
    if (!covered) {
        return FAIL(
            LF_EDEADLOCK,
            "this thread has a %s hold of lock \"%s\", which cannot be upgraded: release it "
            "first",
            bid->rule.mode == LF_MODE_SHARED ? "shared" : "counted", name);
    }
    if (lock->bid != bid && lfi_bid_in_use(lock)) {
        return FAIL(LF_EINVAL, "lock \"%s\": another thread is using this handle", name);
    }
    const int code = lfi_listener_reserve(&lock->listener);
    if (code == 0) {
        lfi_bid_share(holder, lock);
    }
    return code;
}

bool lfi_reenter(lf_lock *lock, int *code)
{
    const struct bid *bid = NULL;
    const char *held_name = NULL;
    size_t covered = 0;
    for (size_t i = 0; i < lock->name_count; i++) {
        const struct bid *found = find(lock->client, lock->names[i]);
        if (found && !bid) {
            bid = found;
            held_name = lock->names[i];
        }
        covered += found && found == bid ? 1 : 0;
    }
    if (!bid) {
        return false;
    }
    *code = covered == lock->name_count
                ? join(lock, bid, held_name)
                : FAIL(LF_EDEADLOCK,
                       "this thread holds lock \"%s\", but not together with the other names: "
                       "release it, and take all at once",
                       held_name);
    return true;
}
