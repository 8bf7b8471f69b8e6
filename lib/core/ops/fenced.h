/* Reads and writes of etcd's keys that take effect only while a token holds its lock. */
#ifndef LF_CORE_OPS_FENCED_H
#define LF_CORE_OPS_FENCED_H

#include "core/ops/holder.h"

/* The caller sets the lookup's name and token, and the first group of fields. It ends with
 * LF_ESTALE if the token does not hold. */
struct fenced_txn {
    struct holder_lookup lookup;
    const struct etcd_op *ops; /* one range, or writes; with none, only the token is checked */
    size_t op_count;

    /* Instead of `ops`: replaces the value of this client's own key, for this term and later ones.
     * It ends with LF_ELOST where another would give LF_ESTALE. */
    const struct bytes *proclaimed;

    /* The key that the range has found, or NULL. The caller frees it. */
    struct queue_entry *found;

    /* Private. */
    char holder_key[KEY_MAX];
    uint64_t request_id;
    struct etcd_compare holder_stands;
    struct etcd_op own_op;
};

void lfi_fenced_start(struct operation *operation);

#endif
