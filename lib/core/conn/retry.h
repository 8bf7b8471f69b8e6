/* An RPC that is carried through the faults of members, until it is answered or its time is up. */
#ifndef LF_CORE_CONN_RETRY_H
#define LF_CORE_CONN_RETRY_H

#include "core/conn/call.h"

/* The owner sets the first group of fields, and keeps the struct and what `rpc` points to until
 * `done` runs or it cancels. Zeroed, it is idle. */
struct retried_call {
    struct etcd_request rpc;
    bool once;  /* never sent again if it may have been applied */
    bool large; /* a read whose reply may pass the transport's limit: it then ends with LF_ELIMIT */

    /* For the client's own reads. They go after callers' RPCs, leave room for them, and share a
     * txn with each other. */
    bool background;

    /* There is a reply if the code is 0, and an error otherwise. */
    void (*done)(struct retried_call *call, int code, const struct etcd_reply *reply,
                 const char *error);

    /* Private. */
    struct conn *conn; /* NULL while idle */
    struct list link;
    struct timer expiry;
    struct retry_slot *slot; /* while it is in flight */
    size_t first_result;     /* of its operations, in the txn that it shares */
    bool alone;              /* a txn that it shared was refused */
    size_t slow_attempts;
};

static inline bool retry_busy(const struct retried_call *call)
{
    return call->conn != NULL;
}

/* Whether it is a write that etcd may be applying. */
static inline bool retry_in_doubt(const struct retried_call *call)
{
    return call->once && call->slot;
}

/* At the deadline it ends with LF_EUNAVAILABLE, or LF_EUNKNOWN if it is in doubt. */
void lfi_retry_start(struct conn *conn, struct retried_call *call, int64_t deadline);

/* Drops it without running `done`. Harmless on an idle one. */
void lfi_retry_cancel(struct retried_call *call);

/* Runs `done` now, with this code, or with LF_EUNKNOWN if it is in doubt. */
void lfi_retry_abort(struct retried_call *call, int code, const char *cause);

/* Aborts all that are not in flight. */
void lfi_retries_abort_waiting(struct conn *conn, int code, const char *cause);

/* Sends as many as there is room for. */
void lfi_retries_send(struct conn *conn);

#endif
