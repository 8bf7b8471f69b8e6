/* The handle of a lock. An election is one too, whose request outlives a loss. */
#ifndef LF_API_HANDLE_H
#define LF_API_HANDLE_H

#include "api/client.h"
#include "api/validity.h"

struct lf_lock {
    lf_client *client;
    struct validity *validity; /* own_validity: reading it through a const handle may write it */
    struct validity own_validity;

    char *names[LF_NAMES_MAX];
    size_t name_count;
    struct lock_rule rule;
    int64_t max_hold;
    bool reentrant;
    bool notify_wanted;
    bool is_election;
    bool transferable;
    struct listener listener;

    struct acquisition
        *acquisition; /* from an acquire until it fails or is released, even past a loss */
    struct list acquisition_link;
    size_t depth;          /* acquires that are not yet released */
    struct list releasing; /* acquisitions whose release is under way */
    uint64_t holds;        /* so far */
    lf_loss loss;
    bool cancel_pending;

    /* Why the latest campaign ended, for those who wait for it. */
    int failure;
    char *failure_text;
    uint64_t failures;

    size_t awaiting; /* threads that will look at the handle again when they wake */
    bool freeing;
};

/* A handle of `size` bytes that starts with an lf_lock. */
int lfi_handle_new(lf_client *client, const char *name, size_t size, lf_lock **out);

/* Locks its client; or gives LF_EINVAL or LF_EFORKED, with the cause recorded. */
static inline int handle_enter(lf_lock *lock)
{
    return lock ? lfi_client_enter(lock->client) : FAIL(LF_EINVAL, "the handle is NULL");
}

static inline bool handle_usable(const lf_lock *lock)
{
    return lock && !client_forked(lock->client);
}

/* The nanoseconds that are left of the hold, or 0. With a token, the hold must have that one. It
 * needs no lock, and in a forked child it tells of the parent's hold. */
int64_t lfi_handle_left(const lf_lock *lock, const int64_t *token);

/* As lfi_runtime_await, but the handle survives a free meanwhile. False once that has begun. */
bool lfi_handle_await(lf_lock *lock, int64_t deadline);

#endif
