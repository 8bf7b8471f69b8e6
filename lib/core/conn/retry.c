#include "core/conn/retry.h"

#include "core/conn/internal.h"
#include "util/error.h"

#include <stdio.h>

#define DOUBLINGS_MAX 10

/* The other slots stay free for callers. */
#define BACKGROUND_CALLS_MAX (RETRIED_CALLS_MAX / 2)

static struct retried_call *retried_at(struct list *link)
{
    return CONTAINER_OF(link, struct retried_call, link);
}

static struct list *waiting_list(struct conn *conn, bool background)
{
    return background ? &conn->retries.waiting_in_background : &conn->retries.waiting;
}

/* The transport is left alone, so any thread may cancel. The next send frees the slot. */
void lfi_retry_cancel(struct retried_call *call)
{
    if (retry_busy(call)) {
        lfi_timer_stop(&call->expiry);
        list_remove(&call->link);
        call->slot = NULL;
        call->conn = NULL;
    }
}

static void finish(struct retried_call *call, int code, const struct etcd_reply *reply,
                   const char *error)
{
    lfi_retry_cancel(call);
    call->done(call, code, reply, error);
}

static void finish_in_doubt(struct retried_call *call, const char *cause)
{
    char error[2 * MEMBER_ERROR_MAX];
    snprintf(
        error, sizeof error, "the write may or may not have happened: %s: %s",
        call->conn->options.endpoints[call->slot->call.member % call->conn->options.endpoint_count]
            .address,
        cause);
    finish(call, LF_EUNKNOWN, NULL, error);
}

void lfi_retry_abort(struct retried_call *call, int code, const char *cause)
{
    if (retry_in_doubt(call)) {
        finish_in_doubt(call, cause);
    } else {
        finish(call, code, NULL, cause);
    }
}

static void expire(struct timer *timer)
{
    struct retried_call *call = CONTAINER_OF(timer, struct retried_call, expiry);
    char error[ERROR_TEXT_MAX];
    lfi_retry_abort(call, LF_EUNAVAILABLE,
                    retry_in_doubt(call)
                        ? "no answer"
                        : lfi_conn_report(call->conn, "cannot reach etcd", error, sizeof error));
}

void lfi_retry_start(struct conn *conn, struct retried_call *call, int64_t deadline)
{
    call->conn = conn;
    call->slot = NULL;
    call->alone = false;
    call->slow_attempts = 0;
    call->expiry = timer_of(conn->timers, expire);
    lfi_timer_arm_at(&call->expiry, deadline);
    list_init(&call->link);
    list_append(waiting_list(conn, call->background), &call->link);
}

void lfi_retries_abort_waiting(struct conn *conn, int code, const char *cause)
{
    /* `done` may start another, so the present ones are set apart first. */
    struct list aborted;
    list_init(&aborted);
    list_move_all(&aborted, &conn->retries.waiting);
    list_move_all(&aborted, &conn->retries.waiting_in_background);
    while (!list_empty(&aborted)) {
        finish(retried_at(aborted.next), code, NULL, cause);
    }
}

/* Gives one of the calls that a slot carried its result, or another turn. */
static void take_result(struct retried_call *call, enum verdict verdict,
                        const struct etcd_reply *reply)
{
    struct conn *conn = call->conn;
    const bool shared = call->slot->carried_count > 1;
    if (verdict == VERDICT_DONE) {
        struct etcd_reply own = *reply;
        if (shared) {
            own.results += call->first_result;
            own.result_count = call->rpc.op_count;
        }
        finish(call, 0, &own, NULL);
    } else if (verdict == VERDICT_REFUSED && !shared) {
        finish(call, lfi_refusal_code(reply->outcome), NULL, reply->error);
    } else if (verdict == VERDICT_IN_DOUBT && call->once) {
        finish_in_doubt(call, reply->error);
    } else if (call->large && reply->outcome == ETCD_BAD_REPLY) {
        finish(call, LF_ELIMIT, NULL, reply->error);
    } else {
        call->alone |= verdict == VERDICT_REFUSED || reply->outcome == ETCD_BAD_REPLY;
        call->slow_attempts += conn->timers->now - call->slot->call.sent_at > conn->patience / 2;
        call->slot = NULL;
        list_append(waiting_list(conn, call->background), &call->link);
    }
}

static void slot_answered(struct call *call, enum verdict verdict, const struct etcd_reply *reply)
{
    struct retry_slot *slot = CONTAINER_OF(call, struct retry_slot, call);
    for (struct list *link; (link = list_pop(&slot->carried));) {
        take_result(retried_at(link), verdict, reply);
    }
}

/* Giving up on a write costs its caller the certainty, so it has all the time that is left. Any
 * other RPC gets longer each time that it seemed lost: its reply may be large, and the link slow.
 */
static struct call_terms terms_of(const struct conn *conn, const struct retried_call *call)
{
    if (call->once) {
        /* A little less, so that the transport can tell if it never left. */
        const int64_t left =
            timer_armed(&call->expiry) ? call->expiry.due - conn->timers->now : NEVER;
        return (struct call_terms){.timeout = left - min64(left / 20, 100 * MILLISECOND),
                                   .lost_after = NEVER,
                                   .outlasts_silence = true};
    }
    return (struct call_terms){.timeout = NEVER,
                               .lost_after = conn->patience
                                             << min64((int64_t)call->slow_attempts, DOUBLINGS_MAX)};
}

static bool may_share(const struct retried_call *call)
{
    return call->background && !call->alone && call->rpc.method == ETCD_TXN;
}

static void carry(struct retry_slot *slot, struct retried_call *call, size_t first_result)
{
    call->slot = slot;
    call->first_result = first_result;
    slot->carried_count++;
    list_append(&slot->carried, &call->link);
}

/* Sends the first of the waiting calls, and with it those behind that may share its txn. */
static void send_from(struct conn *conn, struct retry_slot *slot, struct list *waiting)
{
    struct retried_call *first = retried_at(waiting->next);
    struct etcd_request rpc = first->rpc;
    struct etcd_op ops[ETCD_TXN_OPS_MAX];
    slot->carried_count = 0;
    slot->background = first->background;
    if (may_share(first)) {
        rpc = txn_of(ops, 0);
        LIST_EACH (link, waiting) {
            struct retried_call *call = retried_at(link);
            if (!may_share(call) || rpc.op_count + call->rpc.op_count > ETCD_TXN_OPS_MAX) {
                break;
            }
            memcpy(ops + rpc.op_count, call->rpc.ops, call->rpc.op_count * sizeof *ops);
            carry(slot, call, rpc.op_count);
            rpc.op_count += call->rpc.op_count;
        }
    } else {
        carry(slot, first, 0);
    }
    lfi_call_send_to(conn, &slot->call, &rpc, conn->members.current, terms_of(conn, first),
                     slot_answered);
}

void lfi_retries_send(struct conn *conn)
{
    struct retries *retries = &conn->retries;
    size_t in_background = 0;
    for (struct retry_slot *slot = retries->slots; slot < retries->slots + RETRIED_CALLS_MAX;
         slot++) {
        if (list_empty(&slot->carried)) {
            lfi_call_cancel(&slot->call);
        }
        in_background += call_busy(&slot->call) && slot->background;
    }
    for (struct retry_slot *slot = retries->slots; slot < retries->slots + RETRIED_CALLS_MAX;
         slot++) {
        if (call_busy(&slot->call)) {
            continue;
        }
        if (!list_empty(&retries->waiting)) {
            send_from(conn, slot, &retries->waiting);
        } else if (!list_empty(&retries->waiting_in_background) &&
                   in_background++ < BACKGROUND_CALLS_MAX) {
            send_from(conn, slot, &retries->waiting_in_background);
        }
    }
}

void lfi_retries_init(struct conn *conn)
{
    list_init(&conn->retries.waiting);
    list_init(&conn->retries.waiting_in_background);
    for (size_t i = 0; i < RETRIED_CALLS_MAX; i++) {
        list_init(&conn->retries.slots[i].carried);
    }
}

void lfi_retries_stop(struct conn *conn)
{
    for (size_t i = 0; i < RETRIED_CALLS_MAX; i++) {
        lfi_call_cancel(&conn->retries.slots[i].call);
    }
}
