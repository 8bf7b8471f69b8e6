/* A request from its grant to the end of its hold: the deadline, the risk, and the loss. */
#ifndef LF_CORE_HOLD_H
#define LF_CORE_HOLD_H

#include "core/request.h"

void lfi_hold_begin(struct core *core, struct request *request);

/* Loses the hold if its time has passed or its key is gone, and then returns true. The request may
 * have been freed. */
bool lfi_hold_expire(struct core *core, struct request *request);

/* Stops a HELD request from holding, with no notice. */
void lfi_hold_end(struct core *core, struct request *request);

/* For a HELD or ENDING request, which may be freed. */
void lfi_hold_lose(struct core *core, struct request *request, lf_loss reason);

void lfi_hold_key_vanished(struct core *core, struct request *request);
void lfi_hold_count_loss(struct core *core, const struct request *request, lf_loss reason);

/* The lease was alive at that time, so keys that had vanished by then were deleted by someone. */
void lfi_holds_explain(struct core *core, int64_t alive_at);

/* The lease's deadline has moved, or it has come to be at risk. */
void lfi_holds_renewed(struct core *core, bool was_at_risk);
void lfi_holds_at_risk(struct core *core);

#endif
