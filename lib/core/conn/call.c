#include "core/conn/internal.h"

#include <inttypes.h>
#include <stdio.h>

/* These keep a process that lacks memory or descriptors from trying again at full speed. */
#define NO_MEMORY_DELAY (20 * MILLISECOND)
#define NO_RESOURCES_PAUSE (100 * MILLISECOND)

/* A transport needs some limit. */
#define TIMEOUT_MAX (3600 * SECOND)

static void finish(struct call *call, enum verdict verdict, const struct etcd_reply *reply)
{
    const call_done done = call->done;
    lfi_call_cancel(call);
    done(call, verdict, reply);
}

static void report_no_memory(struct timer *timer)
{
    const struct etcd_reply reply = {.outcome = ETCD_NO_RESOURCES, .error = "out of memory"};
    finish(CONTAINER_OF(timer, struct call, timer), VERDICT_NOT_APPLIED, &reply);
}

static void report_given_up(struct timer *timer)
{
    const struct etcd_reply reply = {.outcome = ETCD_UNKNOWN,
                                     .error = "given up without an answer"};
    finish(CONTAINER_OF(timer, struct call, timer), VERDICT_IN_DOUBT, &reply);
}

void lfi_call_send_to(struct conn *conn, struct call *call, const struct etcd_request *rpc,
                      size_t member, struct call_terms terms, call_done done)
{
    member %= conn->options.endpoint_count; /* it may date from before a switch */
    *call = (struct call){
        .member = member,
        .sent_at = conn->timers->now,
        .conn = conn,
        .done = done,
        .terms = terms,
        .timer = timer_of(conn->timers, lfi_health_check_call),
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
        .auth_token = terms.anonymous ? NULL : conn->login.auth_token,
        .timeout_ms = (int)max64(min64(terms.timeout, TIMEOUT_MAX) / MILLISECOND, 1),
        .tag = call,
    };
    call->exchange = conn->options.transport->call(conn->options.transport, &route, rpc);
    if (!call->exchange) {
        call->timer.fire = report_no_memory;
        timer_arm_in(&call->timer, NO_MEMORY_DELAY);
    } else if (!terms.probe) {
        timer_arm_in(&call->timer, conn->patience / 2);
    }
}

void lfi_call_send(struct conn *conn, struct call *call, const struct etcd_request *rpc,
                   call_done done)
{
    const struct call_terms terms = {.timeout = NEVER, .lost_after = conn->patience};
    lfi_call_send_to(conn, call, rpc, conn->members.current, terms, done);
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
        lfi_timer_stop(&call->timer);
        list_remove(&call->link);
        call->done = NULL;
    }
}

void lfi_call_give_up(struct call *call)
{
    end_exchange(call);
    call->given_up = true;
    call->timer.fire = report_given_up;
    timer_arm_in(&call->timer, 0);
}

void lfi_calls_give_up(struct conn *conn)
{
    LIST_EACH (link, &conn->calls) {
        lfi_call_give_up(CONTAINER_OF(link, struct call, link));
    }
}

/* VERDICT_DONE stands for any answer of the cluster. */
static enum verdict classify(enum etcd_outcome outcome)
{
    switch (outcome) {
    case ETCD_UNREACHED:
    case ETCD_TLS_FAILED:
    case ETCD_NO_GATEWAY:
    case ETCD_NO_GRPC:
    case ETCD_NO_RESOURCES:
        return VERDICT_NOT_APPLIED;
    case ETCD_UNKNOWN:
    case ETCD_HUNG_UP:
    case ETCD_BAD_REPLY:
        return VERDICT_IN_DOUBT;
    default:
        return VERDICT_DONE;
    }
}

enum verdict lfi_judge(struct conn *conn, enum etcd_outcome outcome, const char *error,
                       size_t member, uint64_t login)
{
    const enum verdict verdict = classify(outcome);
    if (outcome == ETCD_NO_RESOURCES) {
        snprintf(conn->refusal, sizeof conn->refusal, "%s", error);
        conn_queue_event(conn, CONN_NO_RESOURCES);
        timer_arm_in(&conn->members.pause, NO_RESOURCES_PAUSE);
        return verdict;
    }
    if (verdict != VERDICT_DONE) {
        lfi_conn_blame_member(conn, member, outcome, error);
        return verdict;
    }
    if ((outcome == ETCD_AUTH_TOKEN_STALE || outcome == ETCD_AUTH_TOKEN_MISSING) &&
        conn->options.user) {
        lfi_login_expired(conn, login);
        return VERDICT_NOT_APPLIED;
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
    lfi_calls_give_up(conn);
    lfi_watches_reopen(conn);
    conn_queue_event(conn, CONN_CLUSTER_CHANGED);
}

/* A member that was of this cluster and is now of another shows a restore under a new id. So does
 * the word of every given endpoint. One that has always been of another is merely misconfigured. */
static bool cluster_replaced(const struct conn *conn, size_t member, uint64_t id)
{
    bool unanimous = member < conn->options.given_count;
    for (size_t i = 0; i < conn->options.given_count; i++) {
        unanimous &= i == member || conn->members.all[i].cluster_id == id;
    }
    return unanimous ||
           (member < conn->options.given_count &&
            conn->members.all[member].cluster_id == conn->history.cluster_id) ||
           (lfi_member_usable(conn, member) && member == conn->members.current);
}

enum cluster_check lfi_check_cluster(struct conn *conn, size_t member,
                                     const struct etcd_header *header)
{
    struct history *history = &conn->history;
    const uint64_t id = header->cluster_id;
    conn->members.all[member].heard_at = conn->timers->now;
    if (history->cluster_id == 0 && member < conn->options.given_count) {
        history->cluster_id = id;
    }
    if (id != 0 && id != history->cluster_id && cluster_replaced(conn, member, id)) {
        for (size_t i = 0; i < conn->options.endpoint_count; i++) {
            conn->members.all[i] = (struct member){.cluster_id = i == member ? id : 0};
        }
        start_afresh(conn, header);
        lfi_conn_choose_member(conn, member);
        lfi_health_survey_soon(conn);
        return CLUSTER_CHANGED;
    }
    if (id != 0 && id != history->cluster_id && id != conn->members.all[member].cluster_id &&
        member < conn->options.given_count) {
        history->disputed_at = conn->timers->now;
        lfi_health_survey_soon(conn);
    }
    if (id != 0) {
        conn->members.all[member].cluster_id = id;
    }
    if (id != 0 && id != history->cluster_id) {
        return CLUSTER_FOREIGN;
    }
    history->highest_rev = max64(history->highest_rev, header->revision);
    return CLUSTER_SAME;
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
    static const struct etcd_reply foreign = {.outcome = ETCD_UNREACHED,
                                              .error = "it is a member of another cluster"};
    struct conn *conn = call->conn;
    call->exchange = NULL;
    if (classify(reply->outcome) == VERDICT_DONE) {
        const struct etcd_header header =
            reply->outcome == ETCD_OK ? reply->header : (struct etcd_header){0};
        const enum cluster_check check = lfi_check_cluster(conn, call->member, &header);
        if (check == CLUSTER_CHANGED) {
            return;
        }
        if (check == CLUSTER_SAME && header.cluster_id != 0) {
            conn->history.confirmed_at = max64(conn->history.confirmed_at, call->sent_at);
        }
        if (check == CLUSTER_FOREIGN) {
            conn->members.all[call->member].disputed_at = call->sent_at;
            reply = &foreign;
        }
        lfi_health_note_reply(conn, call);
    }
    if (call->terms.probe) {
        finish(call, classify(reply->outcome), reply);
        return;
    }
    if (reply->outcome == ETCD_OK && call->linearizable) {
        if (reply->header.revision < call->revision_seen + (call->puts && reply->succeeded)) {
            revision_went_back(call, &reply->header);
            return;
        }
        if (call->sent_at >= conn->history.went_back_at) {
            conn->history.went_back_at = 0;
        }
    }
    finish(call, lfi_judge(conn, reply->outcome, reply->error, call->member, call->login), reply);
}
