/* Chooses and keeps the one watch that a queue needs. */
#ifndef LF_CORE_VIGIL_H
#define LF_CORE_VIGIL_H

#include "core/queue.h"

/* Up to this many keys of other clients ahead, a waiter follows the queue. Every follower costs
 * etcd an event for each hand-over, while a sleeper costs a watch and a read once. */
#define FOLLOW_WITHIN 12

/* `waiter` is this client's oldest entry that is not admitted, or NULL. */
void lfi_vigil_choose(struct core *core, struct queue *queue, const struct entry *waiter,
                      bool guards_holder);
void lfi_vigil_end(struct core *core, struct queue *queue);

/* Whether a watched key may have gone between its last read and the start of the watch. */
bool lfi_vigil_has_gap(const struct queue *queue);

/* Whether the watch reports this entry's deletion, with no gap. */
bool lfi_vigil_covers(const struct queue *queue, const struct entry *entry);

#endif
