/* The keys that one txn makes for a request, one in each of its queues, from their put to their
 * deletion. The put is sent once. After any doubt the keyset is discarded, and the request takes a
 * new one. */
#ifndef LF_CORE_LOCK_KEYSET_H
#define LF_CORE_LOCK_KEYSET_H

#include "core/lock/queue.h"

struct own_key {
    struct queue_entry entry; /* in the queue's cache while the key is known to stand */
    struct keyset *keyset;
    struct queue *queue;
    struct sequence sequence;
    int64_t clear_rev; /* by then all that blocked it was gone; 0 until it is admitted */
    bool reads_waiter; /* the txn that removes it also reads the key of the next own waiter */
};

enum keyset_state {
    KEYSET_JOINING,
    KEYSET_STANDING,
    KEYSET_DISCARDED, /* its keys are to go */
};

struct keyset {
    struct locks *locks;
    struct list link;
    struct list state_link;  /* among the standing, broken or removals, or in a batch */
    struct request *request; /* NULL once nobody waits to hear of it */
    enum keyset_state state;
    bool doubted;   /* an earlier removal may have landed */
    bool guarded;   /* its removal names the create revision */
    bool verified;  /* its removal first reads the create revision */
    bool reusable;  /* a guarded removal has succeeded */
    bool alone;     /* a batch with its removal was refused */
    bool in_batch;  /* its removal is in flight */
    bool set_aside; /* its request has left it to the next */
    struct timer removal_delay;
    const struct owner *broken_owner; /* of the broken hold whose place it keeps */

    int64_t lease;
    int64_t checked_at; /* its keys were on that lease at this time or later */
    int64_t check_began_at;
    struct key_check *check;

    size_t key_count;
    struct own_key keys[];
};

/* With a key for each name of the request. NULL without memory. */
struct keyset *lfi_keyset_new(struct request *request);

/* Has a key of this client's lease deleted, which no keyset owns. Without memory it is left. */
void lfi_keyset_remove_orphan(struct locks *locks, struct bytes key);

/* The joining txn made the keys, at this revision. */
void lfi_keyset_stand(struct keyset *keyset, int64_t revision);

/* Has the keys deleted after the delay. The joining txn must be over. */
void lfi_keyset_discard(struct keyset *keyset, int64_t delay);

/* Parts it from its request, and keeps its key a moment for another: see spare_key.h. */
void lfi_keyset_set_aside(struct keyset *keyset);

/* Gives a spare keyset to a request that has none. */
void lfi_keyset_give(struct keyset *keyset, struct request *request);

static inline bool keyset_spare(const struct keyset *keyset)
{
    return keyset->set_aside && timer_armed(&keyset->removal_delay);
}

void lfi_keyset_stop_check(struct keyset *keyset);

/* Parts it from its request. */
void lfi_keyset_detach(struct keyset *keyset);
void lfi_keyset_free(struct keyset *keyset);

/* The key that renewals read: the first of the oldest standing keyset, or NULL. */
struct own_key *lfi_keysets_witness(const struct locks *locks);

static inline struct keyset *keyset_at(struct list *state_link)
{
    return CONTAINER_OF(state_link, struct keyset, state_link);
}

/* The request that stands in a queue by this entry, or NULL. */
static inline struct request *entry_request(const struct queue_entry *entry)
{
    const struct keyset *keyset = entry->own ? entry->own->keyset : NULL;
    return keyset && keyset->state == KEYSET_STANDING ? keyset->request : NULL;
}

#endif
