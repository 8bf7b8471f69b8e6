/* Something that a caller asks of etcd and that needs no place in a queue. It takes one or more
 * RPCs, and has one result. Each kind has a struct that begins with an operation. */
#ifndef LF_CORE_OPS_OPERATION_H
#define LF_CORE_OPS_OPERATION_H

#include "core/conn/retry.h"
#include "core/lock/locks.h"
#include "util/tree.h"

enum operation_kind {
    OPERATION_FENCED,     /* struct fenced_txn */
    OPERATION_COMMIT,     /* struct commit */
    OPERATION_PAGE,       /* struct key_pages */
    OPERATION_LEADER,     /* struct holder_lookup */
    OPERATION_BREAK,      /* struct lock_break */
    OPERATION_LISTING,    /* struct listing */
    OPERATION_LEASE_TIME, /* struct listing */
    OPERATION_ADVANCE,    /* struct advance */
    OPERATION_REVOKE,     /* struct lease_revoke */
    OPERATION_INSPECT,    /* struct inspection */
    OPERATION_TRANSFER,   /* struct transfer, a recipe: the wiring starts it */
};

struct operation;

/* Goes on after an RPC. There is a reply if the code is 0, and an error otherwise. */
typedef void (*operation_step)(struct operation *operation, int code,
                               const struct etcd_reply *reply, const char *error);

/* The caller sets the first group of fields, and keeps the operation until `done` runs. */
struct operation {
    enum operation_kind kind;
    int64_t timeout;

    /* Runs once, perhaps inside the submit. It must not change the core. */
    void (*done)(struct operation *operation, int code, const char *error);
    void *context;

    /* Private to this folder. */
    struct operations *operations;
    struct list link;
    int64_t deadline;
    struct retried_call call;
    operation_step step;

    /* For a kind that sends nothing itself: ends it early. A patient one spares a write in flight.
     */
    void (*interrupt)(struct operation *operation, int code, const char *cause, bool patient);
};

/* A client's operations in progress. Only this folder reads it. */
struct operations {
    struct conn *conn;
    struct lease *lease;
    struct locks *locks;
    struct timers *timers;
    uint64_t random;
    int64_t connect_timeout;
    struct list running;
    struct list prefix_watches;
    struct tree commit_queues; /* by lock name */
    bool closed;
};

/* ---- For the wiring ---- */

/* The seed is for lease ids. */
void lfi_operations_init(struct operations *operations, struct conn *conn, struct lease *lease,
                         struct locks *locks, struct timers *timers, int64_t connect_timeout,
                         uint64_t seed);

/* Ends the operations with that code, but lets a write that is in flight have its answer. */
void lfi_operations_abort(struct operations *operations, int code, const char *cause);

/* Likewise with LF_ECANCELED, and none sends again. With `patient` false, a write in flight ends
 * too, with LF_EUNKNOWN. */
void lfi_operations_close(struct operations *operations, bool patient);

static inline bool operations_idle(const struct operations *operations)
{
    return list_empty(&operations->running);
}

/* In submit.c. */
void lfi_operation_submit(struct operations *operations, struct operation *operation);

/* Ends it now, with LF_ECANCELED, or with LF_EUNKNOWN if its write is in flight. */
void lfi_operation_cancel(struct operation *operation);

/* ---- For the kinds ---- */

/* Counts it as running, and sets its deadline. */
void lfi_operation_begin(struct operations *operations, struct operation *operation);

/* Whether the client is closing, so that no timer may fire again. */
static inline bool operation_closing(const struct operation *operation)
{
    return operation->operations->closed;
}

enum retry_policy {
    REPEATABLE, /* sent again after any fault of a member */
    LARGE_READ, /* likewise, but LF_ELIMIT if the reply is more than the transport takes */
    ONCE,       /* sent again only if it surely was not applied; else LF_EUNKNOWN */
};

/* What the RPC points to must last until the step runs. */
void lfi_operation_send(struct operation *operation, struct etcd_request rpc,
                        enum retry_policy policy, operation_step step);

void lfi_operation_succeed(struct operation *operation);
void lfi_operation_fail(struct operation *operation, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
