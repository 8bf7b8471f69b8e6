/* Tells a forked child, without a system call, whether a thread of its parent still exists. The
 * thread holds a robust mutex in shared memory, which the kernel marks when the thread dies. */
#ifndef LF_RUNTIME_LIVENESS_H
#define LF_RUNTIME_LIVENESS_H

#include <stdbool.h>

struct liveness;

/* 0, or LF_ENOMEM with the cause recorded. */
int lfi_liveness_new(struct liveness **out);

/* Once the thread has ended. Children keep their copy. Accepts NULL. */
void lfi_liveness_free(struct liveness *liveness);

/* The thread calls these first and last. */
void lfi_liveness_begin(struct liveness *liveness);
void lfi_liveness_end(struct liveness *liveness);

/* For a child that was forked after the begin. It never waits. A frozen thread has not ended. */
bool lfi_liveness_ended(struct liveness *liveness);

#endif
