/* A caller's request for a lock of any kind, from the acquire to the last notice. request.c has
 * the table of its states, and hold.c the part from the grant to the end of the hold. */
#ifndef LF_CORE_LOCK_REQUEST_H
#define LF_CORE_LOCK_REQUEST_H

#include "core/lock/keyset.h"
#include "core/lock/locks.h"

#define REQUEST_CAUSE_MAX 400

/* One of a request's names. */
struct requested_name {
    struct queue *queue;
    struct request *request;
    struct list joiner_link; /* in the queue's joiners, while the request is JOINING */
    bool wanted;             /* another request waits behind the hold */
};

struct request {
    struct locks *locks;
    struct list link;
    struct list state_link; /* among the ready or the ending */
    enum request_state state;
    uint64_t id;
    struct owner *owner; /* NULL once abandoned */
    struct follower *follower;
    struct lock_rule rule;
    char *value;
    size_t value_size;
    bool trying;
    bool candidate;     /* until it resigns */
    bool has_own_value; /* it is or was a candidate */
    bool overdue;       /* its time ran out before etcd showed its place, so it is now a try */
    bool blocked;       /* the owner has been told that it waits */
    bool alone;         /* a batch with its join was refused */
    bool watched;       /* it has held for long enough to need a watch */
    bool notify_wanted;
    struct keyset *keyset;

    int64_t token;
    int64_t since;    /* when it began to wait, to hold, or to be ENDING */
    int64_t deadline; /* of the wait */
    int64_t max_hold;
    int64_t hold_limit;
    struct timer timer; /* the end of the wait, of the hold, or of the patience with etcd */
    struct timer watch_timer;
    lf_loss likely_loss; /* while ENDING */

    /* While LEAVING. */
    lf_event_type outcome;
    int code;
    bool was_held;
    bool blames_etcd; /* the error lists what each member answered */
    char cause[REQUEST_CAUSE_MAX];

    size_t name_count;
    struct requested_name names[];
};

/* The one place where a request's state changes. */
void lfi_request_move(struct request *request, enum request_state state);

/* Takes a new keyset, at the back of every queue. */
void lfi_request_rejoin(struct request *request);

/* Likewise for a candidate whose term has ended. */
void lfi_request_start_over(struct request *request);

/* Whether it is first among the joiners of each of its queues, and none of them is being read. */
bool lfi_request_may_join(const struct request *request);

/* A queue does not admit it yet. */
void lfi_request_blocked(struct request *request);

/* Ends a wait. Does nothing to a hold. */
void lfi_request_fail(struct request *request, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Starts to release it. The notice comes later, and at the latest after `patience`. */
void lfi_request_leave(struct request *request, lf_event_type outcome, int64_t patience);

/* These give a LEAVING request its last notice. `loss` says why its keys were gone already. */
void lfi_request_left(struct request *request, lf_loss loss);
void lfi_request_cannot_leave(struct request *request, int code, const char *cause);
void lfi_request_stop_leaving(struct request *request);

/* A notice that is the last frees the request. */
void lfi_request_notify(struct request *request, struct notice notice);
void lfi_request_drop_keyset(struct request *request, int64_t delay);
void lfi_request_count_loss(const struct request *request, lf_loss reason);
void lfi_request_touch_queues(const struct request *request);

/* Gives 0 or LF_ENOMEM. */
int lfi_request_set_value(struct request *request, struct bytes value);

/* One that waits for a single exclusive name, with the client's own value. The keys of such
 * requests are interchangeable. */
static inline bool request_is_plain(const struct request *request)
{
    return request->name_count == 1 && request->rule.mode == LF_MODE_EXCLUSIVE &&
           !request->trying && !request->has_own_value;
}

static inline const char *request_name(const struct request *request)
{
    return request->names[0].queue->name.data;
}

static inline struct request *joiner_at(struct list *link)
{
    return CONTAINER_OF(link, struct requested_name, joiner_link)->request;
}

static inline struct request *first_joiner(const struct queue *queue)
{
    return list_empty(&queue->joiners) ? NULL : joiner_at(queue->joiners.next);
}

#endif
