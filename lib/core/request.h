/* A caller's wish for a lock, of any kind, from the acquire to the last notice.
 *
 *   JOINING <-> WAITING -> HELD -> ENDING -> lost (or JOINING, for a candidate)
 *      |           |        |
 *      +-----------+--------+--> LEAVING -> failed or released
 */
#ifndef LF_CORE_REQUEST_H
#define LF_CORE_REQUEST_H

#include "core/core.h"
#include "core/ticket.h"

#define REQUEST_CAUSE_MAX 200

enum request_state {
    REQUEST_JOINING,
    REQUEST_WAITING,
    REQUEST_HELD,
    REQUEST_ENDING,  /* a key vanished: the hold is over, and a renewal will tell why */
    REQUEST_LEAVING, /* the result is known; the notice waits for the keys to go */
};

struct request {
    struct list link;
    struct list state_link; /* in the core's joiners, unwatched or ending */
    enum request_state state;
    void *owner; /* NULL once abandoned */
    struct rule rule;
    char *value;
    size_t value_size;
    bool trying;
    bool persistent;
    bool backlogged; /* it timed out, and not for want of etcd */
    bool announced;  /* the owner knows that it waits */
    bool alone;      /* a batch with its join was refused */
    bool watched;    /* has one of the watches set aside for holders */
    struct ticket *ticket;

    int64_t token;
    int64_t since; /* when it was made; once ENDING, when it ended */
    int64_t max_hold;
    int64_t hold_limit;
    struct timer timer; /* the end of the wait, the hold, or the patience with etcd */
    struct timer watch_timer;

    /* While LEAVING. */
    lf_event_type outcome;
    int code;
    bool was_held;
    char cause[REQUEST_CAUSE_MAX];

    size_t queue_count;
    struct queue *queues[];
};

/* Its keys stand, or it takes a new ticket at the back of every queue. */
void lfi_request_joined(struct request *request);
void lfi_request_rejoin(struct core *core, struct request *request);

/* A queue admits it, or does not. */
void lfi_request_admitted(struct core *core, struct request *request);
void lfi_request_blocked(struct core *core, struct request *request);

/* Ends a wait. Does nothing to a hold. */
void lfi_request_fail(struct core *core, struct request *request, int code, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Its keys are gone: `intact` if this client's own delete found them all. */
void lfi_request_left(struct core *core, struct request *request, bool intact);
void lfi_request_cannot_leave(struct core *core, struct request *request, int code,
                              const char *cause);

void lfi_request_key_vanished(struct core *core, struct request *request);

/* For all requests at once. */
void lfi_requests_fail_joining(struct core *core, int code, const char *cause);
void lfi_requests_lease_lost(struct core *core, lf_loss reason);
void lfi_requests_close(struct core *core);

/* Shared with hold.c. A notice that is the last frees the request. */
void lfi_request_notify(struct core *core, struct request *request, struct notice notice);
void lfi_request_drop_ticket(struct core *core, struct request *request, int64_t delay);
void lfi_request_start_over(struct core *core, struct request *request);
const char *lfi_request_name_of(const struct request *request);

#endif
