/* Decides, from what is known of a queue, which of this client's requests hold, wait or fail. */
#ifndef LF_CORE_LOCK_ADMISSION_H
#define LF_CORE_LOCK_ADMISSION_H

#include "core/lock/queue.h"

/* Also chooses the queue's watch, and its next join or read. */
void lfi_queue_settle(struct queue *queue);

#endif
