/* Passes the key of a wait that has timed out to the client's next request for the name.
 *
 * When waits are short, the oldest key of a hot lock is always about to be given up, and the lock
 * would idle while one key after another is deleted. A key that is passed on keeps its place. */
#ifndef LF_CORE_LOCK_SPARE_KEY_H
#define LF_CORE_LOCK_SPARE_KEY_H

#include "core/lock/queue.h"

/* Moves each plain request up to the oldest spare key ahead of it, in the order of the calls. */
void lfi_spare_keys_pass_on(struct queue *queue);

#endif
