/* Group commit: the joins, removals and reads that are ready together share a txn.
 *
 * No timer holds a lone one back; they gather only while earlier txns are in flight. If etcd
 * refuses a shared txn, each part is sent again alone, so that one's fault fails no other. */
#ifndef LF_CORE_LOCK_BATCH_H
#define LF_CORE_LOCK_BATCH_H

#include "core/conn/call.h"

/* The txn has, in this order: the deletes of the removals, each after a read of its key if it is
 * verified; the puts of the joins; a page for each read, a join's queues included; and the key of
 * each waiter that a removal may admit. */
struct batch {
    struct call call;
    struct locks *locks;
    struct list removals;
    struct list joins;
    struct list reads;
    size_t item_count;
    size_t write_op_count; /* of the removals and the joins */
};

void lfi_batches_init(struct locks *locks);
void lfi_batches_send(struct locks *locks);

/* Only together with freeing every keyset and resetting every queue. */
void lfi_batches_cancel(struct locks *locks);

/* The other half, in batch_reply.c. */
void lfi_batch_done(struct call *call, enum verdict verdict, const struct etcd_reply *reply);

#endif
