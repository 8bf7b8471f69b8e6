/* What the calls that read and write etcd's keys share. Failures have their cause recorded. */
#ifndef LF_API_COMMIT_H
#define LF_API_COMMIT_H

#include "api/client.h"

/* The arguments of a listing or a watch. */
int lfi_check_listing(const char *lock, int64_t token, const char *prefix);

/* Checks the arguments, and borrows them into an operation of at most `room` bytes. */
int lfi_make_op(enum etcd_op_kind kind, const char *key, struct bytes value, size_t room,
                struct etcd_op *out);

/* Checks the fence, and borrows the arguments into a commit. */
int lfi_make_commit(const char *lock, int64_t token, struct steps steps, struct commit *out);

/* While the client is locked: submits a copy of the commit, which ends with LF_EVENT_DONE. */
int lfi_commit_async(lf_client *client, const struct commit *commit, lf_event_fn callback,
                     void *user);

/* Frees the async commits of a closed client whose events were never dispatched. */
void lfi_commits_forget(lf_client *client);

/* An operation whose result is an LF_EVENT_DONE. It is the start of a block from malloc(), which
 * lives until that event is dispatched. Its maker sets the first two fields, and zeroes the rest.
 */
struct async_call {
    struct operation *operation; /* its `done` calls lfi_async_report */
    size_t bytes;                /* counted against LF_ASYNC_BYTES_MAX */

    struct listener listener;
    struct list link;
    lf_client *client;
    bool ended;
};

/* While locked. It takes the block, also when it fails. */
int lfi_async_submit(lf_client *client, struct async_call *async, const char *name,
                     lf_event_fn callback, void *user);
void lfi_async_report(struct async_call *async, struct notice notice);

#endif
