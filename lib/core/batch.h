/* Group commit: the joins, removals and reads that are ready together share a txn.
 *
 * No timer holds a lone one back; they gather only while earlier txns are in flight. If etcd
 * refuses a shared txn, each part is sent again alone, so that one's fault fails no other. */
#ifndef LF_CORE_BATCH_H
#define LF_CORE_BATCH_H

#include "core/call.h"

/* The txn has the deletes of the removals, the puts of the joins, a page for each read, and last a
 * peek at each waiter that a removal may admit. A join comes with a read of each of its queues. */
struct batch {
    struct call call;
    struct list removals;
    struct list joins;
    struct list reads;
    size_t item_count;
};

void lfi_batches_init(struct core *core);
void lfi_batches_pump(struct core *core);

/* Only together with dropping the lease, which clears up what they carried. */
void lfi_batches_abort(struct core *core);

/* The other half, in batch_reply.c. */
void lfi_batch_done(struct core *core, struct call *call, enum verdict verdict,
                    const struct etcd_reply *reply);

#endif
