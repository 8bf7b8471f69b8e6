/* Ends the holds of other clients. */
#ifndef LF_CORE_OPS_BREAK_H
#define LF_CORE_OPS_BREAK_H

#include "core/ops/holder.h"

/* Removes the holder or stray key that the lookup's name and token identify. */
struct lock_break {
    struct holder_lookup lookup;

    /* Private. */
    int tries;
    struct etcd_compare stands;
    struct etcd_op removal;
};

/* It succeeds if the lease is gone already. */
struct lease_revoke {
    struct operation operation;
    int64_t lease;
};

void lfi_break_start(struct operation *operation);
void lfi_revoke_start(struct operation *operation);

#endif
