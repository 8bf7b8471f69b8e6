/* The keys that one txn makes for a request, from their put to their deletion.
 *
 * Its put is sent once. After any doubt the ticket is discarded and the request takes a new one. */
#ifndef LF_CORE_TICKET_H
#define LF_CORE_TICKET_H

#include "core/scan.h"
#include "core/sequence.h"
#include "core/timer.h"

/* A ticket's key in one queue. */
struct place {
    struct entry entry; /* in the queue's view while the key is known to stand */
    struct ticket *ticket;
    struct queue *queue;
    struct sequence sequence;
    int64_t clear; /* a revision by which all that blocked it was gone; 0 until it is admitted */
    bool peeked;   /* the removal's txn also reads the key of a waiter */
};

enum ticket_state {
    TICKET_JOINING,
    TICKET_STANDING,
    TICKET_DISCARDED, /* its keys are to go */
};

struct ticket {
    struct list link;
    struct list work_link;   /* in the core's removals, or in a batch */
    struct request *request; /* NULL once nobody waits to hear of it */
    enum ticket_state state;
    uint64_t serial;
    int64_t stood_at;
    bool doubted;  /* an earlier removal may have landed */
    bool guarded;  /* its removal names the create revision */
    bool reusable; /* such a removal has succeeded */
    bool alone;    /* a batch with its removal was refused */
    struct timer delay;
    size_t place_count;
    struct place places[];
};

/* NULL without memory. */
struct ticket *lfi_ticket_new(struct core *core, struct request *request);

/* Has a key that nobody owns deleted. Without memory it is left for the next audit. */
void lfi_ticket_adopt(struct core *core, struct bytes key);

/* The joining txn made the keys, at this revision. */
void lfi_ticket_stand(struct core *core, struct ticket *ticket, int64_t revision);

/* Has the keys deleted after the delay. The joining txn must be over. */
void lfi_ticket_discard(struct core *core, struct ticket *ticket, int64_t delay);

/* One of its keys is gone, and already out of the view. */
void lfi_ticket_vanished(struct core *core, struct ticket *ticket);

/* Parts it from its request. */
void lfi_ticket_detach(struct ticket *ticket);
void lfi_ticket_free(struct core *core, struct ticket *ticket);

/* The request that stands in a queue by this entry, or NULL. */
static inline struct request *entry_request(const struct entry *entry)
{
    const struct ticket *ticket = entry->place ? entry->place->ticket : NULL;
    return ticket && ticket->state == TICKET_STANDING ? ticket->request : NULL;
}

#endif
