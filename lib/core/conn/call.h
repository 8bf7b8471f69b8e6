/* One attempt at one RPC, on one member. Every reply passes through here to be judged. */
#ifndef LF_CORE_CONN_CALL_H
#define LF_CORE_CONN_CALL_H

#include "core/conn/conn.h"
#include "util/list.h"

/* Each user of calls has its own share of the transport, so a renewal never waits for another. */
#define RENEWAL_CALLS_MAX 8
#define LOGIN_CALLS_MAX 4
#define BATCH_CALLS_MAX 2
#define RETRIED_CALLS_MAX 8
#define PING_CALLS_MAX 6
_Static_assert(RENEWAL_CALLS_MAX + LOGIN_CALLS_MAX + BATCH_CALLS_MAX + RETRIED_CALLS_MAX +
                       PING_CALLS_MAX + 2 <=
                   TRANSPORT_CALLS_MAX,
               "the shares, a grant and a read of progress fit in the transport");

enum verdict {
    VERDICT_DONE,
    VERDICT_NOT_APPLIED, /* worth another attempt */
    VERDICT_IN_DOUBT,    /* likewise, but a write may have landed, or may land later */
    VERDICT_REFUSED,     /* the outcome says why; another attempt would fare no better */
};

struct call;

/* Runs as the last thing in a step of the connection, never inside a send. */
typedef void (*call_done)(struct call *call, enum verdict verdict, const struct etcd_reply *reply);

/* When a call is given up, as in doubt. health.c explains how slow is told from dead or lost. */
struct call_terms {
    int64_t timeout;       /* in any case; NEVER */
    int64_t lost_after;    /* from this age on, if its member serves later calls quickly; NEVER */
    bool outlasts_silence; /* not when the client leaves its member */
    bool outlasts_loss;    /* not when it seems lost either: its owner sends another beside it */
    bool costly;           /* a silence of its member does not make it seem lost any sooner */

    /* For the connection's own calls. A probe is not watched over, and its outcome is not judged:
     * its verdict is VERDICT_DONE for any answer of the cluster. */
    bool probe;
    bool anonymous; /* without the auth token */
};

/* Zeroed, it is idle. It is idle again when its `done` runs. */
struct call {
    size_t member;
    int64_t sent_at;
    bool seems_lost;
    bool met_silence; /* its member has failed to answer a ping since */

    /* Private. */
    struct conn *conn;
    call_done done;
    struct call_terms terms;
    int64_t overtaken_at; /* when a later read came back quickly, or 0 */
    struct list link;
    struct exchange *exchange;
    struct timer timer;    /* the next check; without an exchange, the report of its failure */
    int64_t revision_seen; /* when it was sent: a linearizable reply cannot be older */
    uint64_t login;
    bool given_up;
    bool linearizable;
    bool writes;
    bool puts; /* so its success makes a new revision */
};

static inline bool call_busy(const struct call *call)
{
    return call->done != NULL;
}

void lfi_call_send_to(struct conn *conn, struct call *call, const struct etcd_request *rpc,
                      size_t member, struct call_terms terms, call_done done);

/* To the current member, for as long as that shows life. */
void lfi_call_send(struct conn *conn, struct call *call, const struct etcd_request *rpc,
                   call_done done);

/* Harmless on an idle call. */
void lfi_call_cancel(struct call *call);

/* Takes the transport's reply; its tag is the call. */
void lfi_call_receive(struct call *call, const struct etcd_reply *reply);

/* The LF_E* code for a refusal. */
int lfi_refusal_code(enum etcd_outcome outcome);

/* An RPC that runs these operations unconditionally. */
/* Whether the read of one key has found it with that create revision. */
static inline bool shows_key(const struct etcd_op_result *range, int64_t create_rev)
{
    return range->kv_count > 0 && range->kvs[0].create_revision == create_rev;
}

static inline struct etcd_request txn_of(const struct etcd_op *ops, size_t count)
{
    return (struct etcd_request){.method = ETCD_TXN, .ops = ops, .op_count = count};
}

/* An RPC that runs them only while the compared key stands. */
static inline struct etcd_request txn_while(const struct etcd_compare *stands,
                                            const struct etcd_op *ops, size_t count)
{
    struct etcd_request rpc = txn_of(ops, count);
    rpc.compares = stands;
    rpc.compare_count = 1;
    return rpc;
}

#endif
