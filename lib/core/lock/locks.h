/* A client's requests for locks, and its observers of elections. */
#ifndef LF_CORE_LOCK_LOCKS_H
#define LF_CORE_LOCK_LOCKS_H

#include "core/lease/lease.h"
#include "core/lock/key.h"
#include "core/lock/notice.h"

struct locks;
struct request;
struct observer;

/* ---- For the wiring ---- */

/* For free(), once it is closed. NULL without memory. */
struct locks *lfi_locks_new(struct conn *conn, struct lease *lease, int64_t connect_timeout,
                            struct timers *timers, struct telemetry *telemetry);

/* Ends every request and observer with LF_ECANCELED, and stops using the connection. */
void lfi_locks_close(struct locks *locks);

void lfi_locks_take_lease_event(struct locks *locks, const struct lease_event *event);

/* Acts on keys that have turned out to be gone, and tells the lease its witness. Call it after
 * every reply and every timer. */
void lfi_locks_end_step(struct locks *locks);

/* Decides again in one queue that has changed. False if none has. */
bool lfi_locks_settle_next(struct locks *locks);
bool lfi_locks_unsettled(const struct locks *locks);

/* Sends what is ready. The connection must be able to send. */
void lfi_locks_send(struct locks *locks);

/* Fails the requests that have no key yet. Candidates are spared if the cause is `passing`. */
void lfi_locks_fail_joining(struct locks *locks, int code, const char *cause, bool passing);

void lfi_locks_fail_observers(struct locks *locks, int code, const char *cause);

/* ---- Requests ---- */

struct follower;

struct request_spec {
    const char *const *names; /* distinct */
    size_t name_count;
    struct lock_rule rule;
    struct bytes value;
    int64_t timeout;  /* 0 tries once; NEVER */
    int64_t max_hold; /* 0 for none */
    bool candidate;   /* joins again after a loss */
    bool notify_wanted;
    bool transferable; /* see recipes/candidate.h */
    struct owner *owner;
    struct follower *follower; /* may be NULL */
};

enum request_state {
    REQUEST_JOINING, /* its keys are not yet known to stand */
    REQUEST_WAITING,
    REQUEST_HELD,
    REQUEST_ENDING,  /* the hold is over, and etcd has yet to show why */
    REQUEST_LEAVING, /* the result is known; the notice waits for the keys to go */
    REQUEST_OVER,
};

/* Hears of each change of a request's state, up to REQUEST_OVER. As an owner, it must not change
 * the locks then. */
struct follower {
    void (*moved)(struct follower *follower, enum request_state state);
};

struct request_status {
    enum request_state state;
    bool blocked;       /* it is known to wait behind others */
    struct bytes key;   /* its first, or empty; borrowed until the next step */
    int64_t create_rev; /* of its keys, once they stand */
    struct follower *follower;
};

/* Gives 0, LF_ENOMEM or LF_ELIMIT. The request lives until a notice says `last`: one of FAILED,
 * LOST and RELEASED. A close ends it with FAILED, even a hold. */
int lfi_request_start(struct locks *locks, const struct request_spec *spec, struct request **out);

/* The notice may come before these return. */
void lfi_request_release(struct request *request); /* a hold or a wait */
void lfi_request_cancel(struct request *request);  /* only a wait */

/* How long the notice of a later release waits for etcd. At first it is the connect timeout. */
void lfi_locks_set_release_timeout(struct locks *locks, int64_t timeout);

/* Releases, with no further notice. */
void lfi_request_abandon(struct request *request);

/* The keys of a hold that was broken keep its place until its deadline, or until this call. Every
 * owner makes it before its end, unless its request has failed. True if there were such keys. */
bool lfi_locks_holder_stopped(struct locks *locks, const struct owner *owner);

/* Whether such keys still keep a place. */
bool lfi_locks_keeps_place(const struct locks *locks, const struct owner *owner);

/* A candidate that waits or leads gives up its place, and joins again at the back. A term ends with
 * LF_LOSS_TRANSFERRED. */
void lfi_request_step_back(struct request *request);

/* Logs the message, and gives the owner of a hold a notice of that type. */
void lfi_request_announce(struct request *request, lf_event_type type, const char *message);

/* False if the hold has ended. */
bool lfi_request_extend(struct request *request, int64_t max_hold);

struct request_status lfi_request_status(const struct request *request);

/* ---- Observers ---- */

/* NULL without memory. It lives until it is stopped, or a notice says `last`. */
struct observer *lfi_observer_start(struct locks *locks, struct bytes name, struct owner *owner);
void lfi_observer_stop(struct observer *observer);

/* ---- For operations ---- */

struct held_key {
    struct bytes key; /* borrowed until the next step; empty if there is none */
    uint64_t request_id;
    int64_t deadline; /* of the hold */
};

/* The key with which this client holds the name under that token. */
struct held_key lfi_locks_held_key(const struct locks *locks, struct bytes name, int64_t token);

/* Sets the value of the keys that a request makes from now on, if it still lives. Gives 0 or
 * LF_ENOMEM. */
int lfi_locks_set_value(struct locks *locks, uint64_t request_id, struct bytes value);

/* Whether this client holds, waits for or observes the name. */
bool lfi_locks_use_name(const struct locks *locks, struct bytes name);

#endif
