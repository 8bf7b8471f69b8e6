/* One lock name, as shared by all of this client's requests for it: what is known of its queue, and
 * the reads that keep that knowledge fresh. */
#ifndef LF_CORE_LOCK_QUEUE_H
#define LF_CORE_LOCK_QUEUE_H

#include "core/conn/watch.h"
#include "core/lock/queue_cache.h"
#include "core/lock/sequence.h"

/* Up to this many keys of other clients ahead, a waiter watches the whole queue. That costs etcd an
 * event for each hand-over, while a watch on one key costs a watch and a read once. */
#define WATCH_QUEUE_WITHIN 12

enum watch_mode {
    WATCH_NOTHING,
    WATCH_QUEUE,   /* every deletion in the queue, so that a hand-over needs no read */
    WATCH_ONE_KEY, /* the nearest key ahead, so that a hand-over does not wake a long queue */
};

struct queue {
    struct bytes name; /* terminated; first, as the key of the tree */
    struct locks *locks;
    struct list link;
    struct list unsettled_link;
    size_t users;        /* requests and keysets */
    struct timer expiry; /* of a queue without users */
    struct list joiners; /* the requests that have no standing key, in the order of the calls */
    int other_joiners;   /* those of them that are not plain */
    struct timer join_delay;
    int64_t granted_at;     /* when this client was last granted the name */
    size_t distant_waiters; /* all of its requests, if none can be next to hold; else 0 */
    struct queue_cache cache;
    struct slots slots;

    enum watch_mode watch_mode;
    struct watch watch;
    char *watched_key;
    bool notifies_holder;   /* a hold is to hear of waiters */
    bool looks_for_waiters; /* and none is known */

    /* One read at a time, and a join counts as one: that keeps a client's own requests in order. */
    struct scan scan;
    struct list read_link; /* among the readers, or in a batch */
    bool in_flight;
    bool read_due;
    bool has_nested_pages; /* a read has needed several pages, and met keys of nested locks */
    bool is_long;          /* since the latest join, a waiter has had to watch one key */
    bool resting;          /* a read has failed, so there is none before the next poll */
    bool alone;            /* a batch with its read was refused */
    int64_t read_at;       /* when the latest page arrived */

    struct timer poll;
    struct key_check *check; /* the poll's read, while it is under way */
    char name_storage[];
};

/* Finds or makes the queue, and counts a user. NULL without memory. */
struct queue *lfi_queue_get(struct locks *locks, struct bytes name);
void lfi_queue_put(struct queue *queue);
struct queue *lfi_queue_find(const struct locks *locks, struct bytes name);

/* Something changed: decide again in this run. */
void lfi_queue_touch(struct queue *queue);
void lfi_queue_want_read(struct queue *queue);

static inline bool queue_reading(const struct queue *queue)
{
    return queue->in_flight || scan_started(&queue->scan);
}

/* Whether the watch reports this entry's deletion, with no gap since it was seen. */
static inline bool queue_watches(const struct queue *queue, const struct queue_entry *entry)
{
    return queue->watch_mode == WATCH_QUEUE && queue->watch.live &&
           entry->seen_rev >= queue->watch.from_rev;
}

void lfi_queue_set_distant(struct queue *queue, size_t waiters);
void lfi_queue_stop_watching(struct queue *queue);

/* A batch reads a page: it takes the range, then reports the page or the failure. */
struct etcd_op lfi_queue_read(struct queue *queue, bool joining);
void lfi_queue_read_done(struct queue *queue, const struct etcd_op_result *page, int64_t revision);
void lfi_queue_read_failed(struct queue *queue, bool rest);

/* With no keysets or batches left: forgets what was known, and frees the queues without users. */
void lfi_queues_reset(struct locks *locks);

#endif
