/* Ends the holds of other clients. */
#ifndef LF_CORE_OPS_BREAK_H
#define LF_CORE_OPS_BREAK_H

#include "core/ops/holder.h"

/* One step towards the removal of the request or stray key that the lookup's name and token
 * identify.
 *
 * A holder's key is not deleted but moved to a lease that nobody renews, which outlasts the
 * holder's deadline. The holder deletes it once it has stopped. So does a later step, if the
 * holder's own lease has ended. Failing both, it expires. */
struct lock_break {
    struct holder_lookup lookup;
    bool at_once; /* delete a holder's key too */
    bool pending; /* after a success: the key still stands, so submit it again later */

    /* Private. */
    int tries;
    struct etcd_compare compares[2]; /* the key stands; so does any that is known to block it */
    char blocker_key[KEY_MAX];
    struct etcd_op write;
};

/* It succeeds if the lease is gone already. */
struct lease_revoke {
    struct operation operation;
    int64_t lease;
};

void lfi_break_start(struct operation *operation);
void lfi_revoke_start(struct operation *operation);

#endif
