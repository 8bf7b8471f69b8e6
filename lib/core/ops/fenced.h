/* One txn of etcd that takes effect only while a token holds its lock. Callers' txns get here by
 * way of commit.h, which keeps their order. */
#ifndef LF_CORE_OPS_FENCED_H
#define LF_CORE_OPS_FENCED_H

#include "core/ops/holder.h"
#include "core/ops/steps.h"

/* The caller sets the lookup's name and token, and the first group of fields. A token of 0 is for
 * reads without a fence. It ends with LF_ESTALE if the token does not hold, and otherwise with
 * LF_ECONFLICT if one of the caller's compares fails. */
struct fenced_txn {
    struct holder_lookup lookup;

    /* If it has compares, there is room in front of them for one more. Without operations, only
     * the token and the compares are checked. */
    struct steps steps;

    /* Instead of steps: replaces the value of this client's own key, for this term and later ones.
     * It ends with LF_ELOST where another would give LF_ESTALE. */
    const struct bytes *proclaimed;

    /* After a success, while `done` runs. */
    const struct etcd_reply *reply;

    /* Private. */
    char holder_key[KEY_MAX];
    uint64_t request_id;
    struct etcd_compare holder_stands;
    struct etcd_op own_op;
    size_t compares_sent;
};

void lfi_fenced_start(struct operation *operation);

/* Ends the operation with a message that says what was tried, and under which token. */
void lfi_fenced_fail(struct operation *operation, const char *name, int64_t token, bool writes,
                     int code, const char *error);

#endif
