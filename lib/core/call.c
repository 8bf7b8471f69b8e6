#include "core/state.h"
#include "core/watch.h"

#include <inttypes.h>

static void finish(struct core *core, struct call *call, enum verdict verdict,
                   const struct etcd_reply *reply)
{
    const call_done done = call->done;
    lfi_call_cancel(core, call);
    done(core, call, verdict, reply);
}

static void report_no_memory(struct core *core, struct timer *timer)
{
    const struct etcd_reply reply = {.outcome = ETCD_UNREACHED, .error = "out of memory"};
    finish(core, CONTAINER_OF(timer, struct call, failure), VERDICT_NOT_APPLIED, &reply);
}

static void report_cluster_change(struct core *core, struct timer *timer)
{
    const struct etcd_reply reply = {.outcome = ETCD_UNKNOWN, .error = "the cluster has changed"};
    finish(core, CONTAINER_OF(timer, struct call, failure), VERDICT_IN_DOUBT, &reply);
}

void lfi_call_send_to(struct core *core, struct call *call, const struct etcd_request *request,
                      size_t member, int64_t timeout, call_done done)
{
    *call = (struct call){
        .done = done,
        .failure.fire = report_no_memory,
        .member = member,
        .sent_at = core->now,
        .revision_floor = core->revision,
        .login = core->login.serial,
        .linearizable = request->op_count > 0,
    };
    for (size_t i = 0; i < request->op_count; i++) {
        call->writes |= request->ops[i].kind != ETCD_OP_RANGE;
    }
    list_init(&call->link);
    list_append(&core->calls, &call->link);

    const struct route route = {
        .member = member,
        .token = request->method == ETCD_AUTHENTICATE ? NULL : core->login.token,
        .timeout_ms = (int)max64(timeout / MILLISECOND, 1),
        .tag = call,
    };
    call->exchange = core->options.transport->call(core->options.transport, &route, request);
    if (!call->exchange) {
        arm_in(core, &call->failure, 20 * MILLISECOND);
    }
}

void lfi_call_send(struct core *core, struct call *call, const struct etcd_request *request,
                   call_done done)
{
    lfi_call_send_to(core, call, request, core->members.current, core->request_timeout, done);
}

static void end_exchange(struct core *core, struct call *call)
{
    if (call->exchange) {
        core->options.transport->cancel(core->options.transport, call->exchange);
        call->exchange = NULL;
    }
}

void lfi_call_cancel(struct core *core, struct call *call)
{
    if (call_busy(call)) {
        end_exchange(core, call);
        disarm(core, &call->failure);
        list_remove(&call->link);
        call->done = NULL;
    }
}

bool lfi_may_send(const struct core *core)
{
    return core->login.usable && !timer_armed(&core->members.pause);
}

enum verdict lfi_judge(struct core *core, enum etcd_outcome outcome, const char *error,
                       size_t member, uint64_t login)
{
    switch (outcome) {
    case ETCD_UNREACHED:
    case ETCD_TLS_FAILED:
    case ETCD_NO_GATEWAY:
    case ETCD_NO_GRPC:
    case ETCD_NO_RESOURCES:
        lfi_member_failed(core, member, outcome, error);
        return VERDICT_NOT_APPLIED;
    case ETCD_UNKNOWN:
    case ETCD_HUNG_UP:
    case ETCD_BAD_REPLY:
        lfi_member_failed(core, member, outcome, error);
        return VERDICT_IN_DOUBT;
    case ETCD_TOKEN_STALE:
    case ETCD_TOKEN_MISSING:
        if (core->options.user) {
            lfi_login_expired(core, login);
            return VERDICT_NOT_APPLIED;
        }
        break;
    default:
        break;
    }
    lfi_member_answered(core, member);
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
static void start_afresh(struct core *core, const struct etcd_header *header)
{
    lfi_log(core, LF_LOG_ERROR, NULL, 0,
            "the cluster has changed from %" PRIx64 " at revision %" PRId64 " to %" PRIx64
            " at revision %" PRId64 ", so tokens may repeat",
            core->cluster_id, core->revision, header->cluster_id, header->revision);
    core->cluster_id = header->cluster_id;
    core->revision = 0;
    core->went_back_at = 0;
    LIST_EACH (link, &core->calls) {
        struct call *call = CONTAINER_OF(link, struct call, link);
        end_exchange(core, call);
        call->failure.fire = report_cluster_change;
        arm_in(core, &call->failure, 0);
    }
    lfi_watches_reopen(core);
    lfi_lease_lose(core, LF_LOSS_CLUSTER_CHANGED);
}

bool lfi_same_cluster(struct core *core, const struct etcd_header *header)
{
    if (core->cluster_id == 0) {
        core->cluster_id = header->cluster_id;
    }
    if (header->cluster_id != 0 && header->cluster_id != core->cluster_id) {
        start_afresh(core, header);
        return false;
    }
    core->revision = max64(core->revision, header->revision);
    return true;
}

/* A member that has just woken can serve one stale read, so a read has to go back twice. */
static void revision_went_back(struct core *core, struct call *call,
                               const struct etcd_header *header)
{
    if (call->writes || (core->went_back_at && call->sent_at >= core->went_back_at)) {
        start_afresh(core, header);
        return;
    }
    if (!core->went_back_at) {
        core->went_back_at = core->now;
    }
    const struct etcd_reply stale = {.outcome = ETCD_UNKNOWN, .error = "its revision went back"};
    finish(core, call, lfi_judge(core, stale.outcome, stale.error, call->member, call->login),
           &stale);
    lfi_lease_renew_now(core);
}

void lfi_core_reply(struct core *core, void *tag, const struct etcd_reply *reply)
{
    struct call *call = tag;
    call->exchange = NULL;
    if (reply->outcome == ETCD_OK) {
        if (!lfi_same_cluster(core, &reply->header)) {
            return;
        }
        if (call->linearizable && reply->header.revision < call->revision_floor) {
            revision_went_back(core, call, &reply->header);
            return;
        }
        if (call->linearizable && call->sent_at >= core->went_back_at) {
            core->went_back_at = 0;
        }
    }
    finish(core, call, lfi_judge(core, reply->outcome, reply->error, call->member, call->login),
           reply);
}
