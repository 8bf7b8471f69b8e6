#include "core/conn/internal.h"

#include <inttypes.h>
#include <stdio.h>

/* These keep a process that lacks memory or descriptors from trying again at full speed. */
#define NO_MEMORY_DELAY (20 * MILLISECOND)
#define NO_RESOURCES_PAUSE (100 * MILLISECOND)

static void finish(struct call *call, enum verdict verdict, const struct etcd_reply *reply)
{
    const call_done done = call->done;
    lfi_call_cancel(call);
    done(call, verdict, reply);
}

static void report_no_memory(struct timer *timer)
{
    const struct etcd_reply reply = {.outcome = ETCD_UNREACHED, .error = "out of memory"};
    finish(CONTAINER_OF(timer, struct call, failure), VERDICT_NOT_APPLIED, &reply);
}

static void report_cluster_change(struct timer *timer)
{
    const struct etcd_reply reply = {.outcome = ETCD_UNKNOWN, .error = "the cluster has changed"};
    finish(CONTAINER_OF(timer, struct call, failure), VERDICT_IN_DOUBT, &reply);
}

void lfi_call_send_to(struct conn *conn, struct call *call, const struct etcd_request *rpc,
                      size_t member, int64_t timeout, call_done done)
{
    *call = (struct call){
        .member = member,
        .sent_at = conn->timers->now,
        .conn = conn,
        .done = done,
        .failure = timer_of(conn->timers, report_no_memory),
        .revision_seen = conn->history.highest_rev,
        .login = conn->login.serial,
        .linearizable = rpc->op_count > 0,
    };
    for (size_t i = 0; i < rpc->op_count; i++) {
        call->writes |= rpc->ops[i].kind != ETCD_OP_RANGE;
        call->puts |= rpc->ops[i].kind == ETCD_OP_PUT;
    }
    list_init(&call->link);
    list_append(&conn->calls, &call->link);

    const struct route route = {
        .member = member,
        .token = rpc->method == ETCD_AUTHENTICATE ? NULL : conn->login.auth_token,
        .timeout_ms = (int)max64(timeout / MILLISECOND, 1),
        .tag = call,
    };
    call->exchange = conn->options.transport->call(conn->options.transport, &route, rpc);
    if (!call->exchange) {
        timer_arm_in(&call->failure, NO_MEMORY_DELAY);
    }
}

void lfi_call_send(struct conn *conn, struct call *call, const struct etcd_request *rpc,
                   call_done done)
{
    lfi_call_send_to(conn, call, rpc, conn->members.current, conn->patience, done);
}

static void end_exchange(struct call *call)
{
    if (call->exchange) {
        call->conn->options.transport->cancel(call->conn->options.transport, call->exchange);
        call->exchange = NULL;
    }
}

void lfi_call_cancel(struct call *call)
{
    if (call_busy(call)) {
        end_exchange(call);
        lfi_timer_stop(&call->failure);
        list_remove(&call->link);
        call->done = NULL;
    }
}

enum verdict lfi_judge(struct conn *conn, enum etcd_outcome outcome, const char *error,
                       size_t member, uint64_t login)
{
    switch (outcome) {
    case ETCD_UNREACHED:
    case ETCD_TLS_FAILED:
    case ETCD_NO_GATEWAY:
    case ETCD_NO_GRPC:
        lfi_conn_blame_member(conn, member, outcome, error);
        return VERDICT_NOT_APPLIED;
    case ETCD_NO_RESOURCES:
        snprintf(conn->refusal, sizeof conn->refusal, "%s", error);
        conn_queue_event(conn, CONN_NO_RESOURCES);
        timer_arm_in(&conn->members.pause, NO_RESOURCES_PAUSE);
        return VERDICT_NOT_APPLIED;
    case ETCD_UNKNOWN:
    case ETCD_HUNG_UP:
    case ETCD_BAD_REPLY:
        lfi_conn_blame_member(conn, member, outcome, error);
        return VERDICT_IN_DOUBT;
    case ETCD_TOKEN_STALE:
    case ETCD_TOKEN_MISSING:
        if (conn->options.user) {
            lfi_login_expired(conn, login);
            return VERDICT_NOT_APPLIED;
        }
        break;
    default:
        break;
    }
    lfi_member_answered(conn, member);
    return outcome == ETCD_OK ? VERDICT_DONE : VERDICT_REFUSED;
}

int lfi_refusal_code(enum etcd_outcome outcome)
{
    switch (outcome) {
    case ETCD_NO_SPACE:
        return LF_ENOSPACE;
    case ETCD_NO_LEASE:
    case ETCD_COMPACTED:
        return LF_ENOTFOUND;
    case ETCD_REJECTED:
        return LF_EINVAL;
    default:
        return LF_EAUTH;
    }
}

/* Nothing learned from the old cluster holds, and no reply in flight can be trusted. */
static void start_afresh(struct conn *conn, const struct etcd_header *header)
{
    const struct history old = conn->history;
    lfi_log(conn->telemetry, LF_LOG_ERROR, NULL, 0,
            "the cluster has changed from %" PRIx64 " at revision %" PRId64 " to %" PRIx64
            " at revision %" PRId64,
            old.cluster_id, old.highest_rev, header->cluster_id, header->revision);
    conn->history = (struct history){.cluster_id = header->cluster_id,
                                     .highest_rev = header->revision,
                                     .spent_rev = max64(old.spent_rev, old.highest_rev)};
    LIST_EACH (link, &conn->calls) {
        struct call *call = CONTAINER_OF(link, struct call, link);
        end_exchange(call);
        call->failure.fire = report_cluster_change;
        timer_arm_in(&call->failure, 0);
    }
    lfi_watches_reopen(conn);
    conn_queue_event(conn, CONN_CLUSTER_CHANGED);
}

bool lfi_same_cluster(struct conn *conn, const struct etcd_header *header)
{
    struct history *history = &conn->history;
    if (history->cluster_id == 0) {
        history->cluster_id = header->cluster_id;
    }
    if (header->cluster_id != 0 && header->cluster_id != history->cluster_id) {
        start_afresh(conn, header);
        return false;
    }
    history->highest_rev = max64(history->highest_rev, header->revision);
    return true;
}

/* A member that has just woken can serve one stale read, so a read has to go back twice. */
static void revision_went_back(struct call *call, const struct etcd_header *header)
{
    struct conn *conn = call->conn;
    struct history *history = &conn->history;
    if (call->writes || (history->went_back_at && call->sent_at >= history->went_back_at)) {
        start_afresh(conn, header);
        return;
    }
    if (!history->went_back_at) {
        history->went_back_at = conn->timers->now;
    }
    conn_queue_event(conn, CONN_REVISION_DOUBTED);
    const struct etcd_reply stale = {.outcome = ETCD_UNKNOWN, .error = "its revision went back"};
    finish(call, lfi_judge(conn, stale.outcome, stale.error, call->member, call->login), &stale);
}

void lfi_call_receive(struct call *call, const struct etcd_reply *reply)
{
    struct conn *conn = call->conn;
    call->exchange = NULL;
    if (reply->outcome == ETCD_OK) {
        if (!lfi_same_cluster(conn, &reply->header)) {
            return;
        }
        const int64_t lowest_rev = call->revision_seen + (call->puts && reply->succeeded);
        if (call->linearizable && reply->header.revision < lowest_rev) {
            revision_went_back(call, &reply->header);
            return;
        }
        if (call->linearizable && call->sent_at >= conn->history.went_back_at) {
            conn->history.went_back_at = 0;
        }
    }
    finish(call, lfi_judge(conn, reply->outcome, reply->error, call->member, call->login), reply);
}
