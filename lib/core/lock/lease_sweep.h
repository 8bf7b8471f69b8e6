/* Lists the keys on the lease, and deletes those that no keyset owns. Such an orphan comes from a
 * put that landed after its own clean-up. */
#ifndef LF_CORE_LOCK_LEASE_SWEEP_H
#define LF_CORE_LOCK_LEASE_SWEEP_H

#include "core/conn/retry.h"

struct locks;

struct lease_sweep {
    struct retried_call listing;
    struct timer next;
    bool often;
};

void lfi_sweep_start(struct locks *locks);

/* A write has been in doubt, so an orphan may appear at any time: from now on this lease is swept
 * in every renewal period. */
void lfi_sweep_often(struct locks *locks);

/* An orphan has been seen. */
void lfi_sweep_now(struct locks *locks);

void lfi_sweep_stop(struct locks *locks);

#endif
