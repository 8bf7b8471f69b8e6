/* A caller's txn. Those under one lock take effect in the order of their submits: they wait in a
 * queue, of which one txn of etcd is in flight at a time. That carries as many of them as it can.
 */
#ifndef LF_CORE_OPS_COMMIT_H
#define LF_CORE_OPS_COMMIT_H

#include "core/ops/operation.h"
#include "core/ops/result.h"
#include "core/ops/steps.h"

/* The caller sets the first group of fields. The codes are those of fenced.h. */
struct commit {
    struct operation operation;
    const char *name; /* "" if the token is 0, for reads without a fence */
    int64_t token;
    struct steps steps;
    bool proclaims; /* instead of steps: replaces the value of the client's own key */
    struct bytes proclaimed;
    bool wants_result;
    bool waits_its_turn; /* its timeout starts again whenever etcd answers one ahead of it */

    /* After a success, if it is wanted. The caller frees it. */
    lf_result *result;

    /* Private. */
    struct commit_queue *queue;
    struct list link;
    struct timer expiry;
    size_t first_op; /* in the batch */
    bool batched;
    bool alone; /* a batch that it shared has failed */
};

void lfi_commit_start(struct operation *operation);

#endif
