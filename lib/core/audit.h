/* Compares the keys on the lease with the keys that requests own, each renewal period.
 *
 * A key too many is a write that landed late, or one that a restore revived: it is deleted. A key
 * too few is only a hint, as the listing is not linearizable: its queue is read. */
#ifndef LF_CORE_AUDIT_H
#define LF_CORE_AUDIT_H

#include "core/call.h"

struct audit {
    struct call call;
    struct timer next;
};

void lfi_audit_start(struct core *core);

/* Brings the next audit forward, for a hold that has no watch. */
void lfi_audit_hasten(struct core *core);
void lfi_audit_stop(struct core *core);

#endif
