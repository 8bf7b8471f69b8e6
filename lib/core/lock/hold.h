/* A request from its grant to the end of its hold: the deadline, the risk, and the loss. */
#ifndef LF_CORE_LOCK_HOLD_H
#define LF_CORE_LOCK_HOLD_H

#include "core/lock/request.h"

void lfi_hold_begin(struct request *request);

/* For a HELD request: the earliest of the lease's deadline, its keys' and its hold limit. */
int64_t lfi_hold_deadline(const struct request *request);

/* Stops a HELD request from holding, with no notice. */
void lfi_hold_end(struct request *request);

/* For a HELD or ENDING request, which may be freed. */
void lfi_hold_lose(struct request *request, lf_loss reason);

/* Likewise, but the notice waits a moment for etcd to show whether `likely` is the reason. */
void lfi_hold_lose_soon(struct request *request, lf_loss likely);

/* Loses a HELD request, but keeps its keys until its owner has stopped or its deadline has passed.
 */
void lfi_hold_break(struct request *request);

/* For a HELD request that asked to hear: whether anyone waits behind it under that name. */
void lfi_hold_set_wanted(struct requested_name *name, bool wanted);

/* The lease was alive after that time, so keys that had vanished by then were deleted. */
void lfi_holds_explain(struct locks *locks, int64_t alive_at);

/* For a HELD request: the lease's deadline has moved, or it has come to be at risk. */
void lfi_hold_renewed(struct request *request, bool safe_again);
void lfi_hold_at_risk(struct request *request);

#endif
