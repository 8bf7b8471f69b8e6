/* Which thread holds which names through re-entrant handles. */
#ifndef LF_API_REENTRY_H
#define LF_API_REENTRY_H

#include "api/acquisition.h"

/* Notes that the calling thread has the handle's names by this acquisition. Gives 0, or LF_ENOMEM
 * with the cause recorded. */
int lfi_reentry_note(struct acquisition *acquisition, const lf_lock *lock);
void lfi_reentry_forget(struct acquisition *acquisition);

/* If the calling thread has any of the handle's names, this decides the acquire: it returns true,
 * with the result in *code. */
bool lfi_reenter(lf_lock *lock, int *code);

#endif
