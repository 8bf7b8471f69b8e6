/* One lock name, as shared by all of this client's requests for it: who is admitted, and which
 * watch and reads keep that knowledge fresh. */
#ifndef LF_CORE_QUEUE_H
#define LF_CORE_QUEUE_H

#include "core/sequence.h"
#include "core/view.h"
#include "core/watch.h"

enum vigil {
    VIGIL_NONE,
    VIGIL_FOLLOW, /* every deletion in the queue: a hand-over needs no read */
    VIGIL_SLEEP,  /* one key ahead: a long queue is no herd */
};

struct queue {
    struct bytes name; /* first, as the key of the core's tree */
    struct list link;
    struct list dirty_link;
    size_t users; /* requests and tickets */
    struct view view;
    struct slots slots;

    enum vigil vigil;
    struct watch watch;
    char *sleep_key;

    /* One read at a time, and a join counts as one: that keeps a client's own requests in order. */
    struct scan scan;
    struct list read_link; /* in the core's readers, or in a batch */
    bool in_flight;
    bool read_due;
    bool paged;      /* it has needed more than one page */
    bool crowded;    /* a waiter has had to sleep since the latest join */
    bool resting;    /* no read before the timer */
    bool alone;      /* a batch with its read was refused */
    int64_t read_at; /* when the latest page arrived */
    uint64_t pass;   /* the batch in which an older request is waiting for it */

    struct timer timer; /* the next periodic read, or the end of an unused queue */
};

/* Finds or makes the queue, and counts a user. NULL without memory. */
struct queue *lfi_queue_get(struct core *core, struct bytes name);
void lfi_queue_put(struct core *core, struct queue *queue);
struct queue *lfi_queue_find(const struct core *core, struct bytes name);

/* Something changed: decide again in this run. */
void lfi_queue_touch(struct core *core, struct queue *queue);
void lfi_queue_settle(struct core *core, struct queue *queue);

void lfi_queue_want_read(struct core *core, struct queue *queue);

static inline bool queue_reading(const struct queue *queue)
{
    return queue->in_flight || queue->scan.revision != 0;
}

/* A batch reads a page: it takes the range, then reports the page or the failure. */
struct etcd_op lfi_queue_read(struct queue *queue, bool joining);
void lfi_queue_read_done(struct core *core, struct queue *queue, const struct etcd_op_result *page,
                         int64_t revision);
void lfi_queue_read_failed(struct core *core, struct queue *queue);
void lfi_queue_read_refused(struct core *core, struct queue *queue, const struct etcd_reply *reply);

/* The latest revision at which the entry's key is known to have stood. */
int64_t lfi_queue_proof(const struct queue *queue, const struct entry *entry);

/* This client's oldest waiting entry, or NULL. */
const struct entry *lfi_queue_first_waiter(const struct queue *queue);

/* With no tickets or batches left: forget what was known, and free the unused. */
void lfi_queues_reset(struct core *core);

#endif
