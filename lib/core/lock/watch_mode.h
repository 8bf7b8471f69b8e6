/* Chooses the one watch that a queue needs, and the periodic read that makes up for its silence. */
#ifndef LF_CORE_LOCK_WATCH_MODE_H
#define LF_CORE_LOCK_WATCH_MODE_H

#include "core/lock/queue.h"

/* `waiter` is this client's oldest entry that is not admitted, or NULL. True if that is distant:
 * several keys have to go before its turn. */
bool lfi_watch_mode_choose(struct queue *queue, const struct queue_entry *waiter,
                           bool guards_holder);

/* For a queue with a standing request, while it is not being read. */
void lfi_watch_mode_plan_poll(struct queue *queue, bool has_waiter);

#endif
