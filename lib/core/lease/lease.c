/* The grant of the lease, its deadline and its end. */
#include "core/lease/internal.h"

#include "util/random.h"

#include <inttypes.h>

/* Beyond etcd's own limit, and still far from overflow in nanoseconds. */
#define TTL_MAX_S (INT64_C(1) << 31)

/* Behind grpc-proxy a deadline counts from the time that etcd says is left, which is rounded down
 * to seconds. A shorter TTL cannot spare that second. */
#define GRPC_PROXY_TTL_MIN_S 5

/* How long a read may take to tell a restored cluster from a lease that has merely gone. */
#define RESTORE_CHECK_TIMEOUT (450 * MILLISECOND)

bool lfi_lease_next_event(struct lease *lease, struct lease_event *event)
{
    if (lease->event_count == 0) {
        return false;
    }
    *event = lease->events[0];
    memmove(lease->events, lease->events + 1, --lease->event_count * sizeof *event);
    return true;
}

/* ---- The arithmetic of the deadline ---- */

int64_t lfi_lease_id(const struct lease *lease)
{
    return retry_busy(&lease->restore_check) ? 0 : lease->id;
}

int64_t lfi_lease_ttl(const struct lease *lease)
{
    return lease->ttl;
}

int64_t lfi_lease_period(const struct lease *lease)
{
    return lease->ttl / 10 * 3;
}

int64_t lfi_lease_deadline(const struct lease *lease)
{
    return lease->deadline;
}

bool lfi_lease_healthy(const struct lease *lease)
{
    return lfi_lease_id(lease) != 0 && !lease->at_risk && !lease->unconfirmed;
}

/* Covers clocks that differ in rate by 2%, and a holder's last moment of work. */
static int64_t margin(const struct lease *lease)
{
    return lease->ttl / 50 + 50 * MILLISECOND;
}

int64_t lfi_lease_deadline_from(const struct lease *lease, int64_t sent_at)
{
    return sent_at + lease->ttl - margin(lease);
}

/* etcd cannot have started the TTL before the RPC was sent, so that is what counts. */
void lfi_lease_count_from(struct lease *lease, int64_t sent_at)
{
    lease->deadline = lfi_lease_deadline_from(lease, sent_at);
    lease->at_risk = lease->at_risk && lease->timers->now >= sent_at + lease->ttl / 2;
    lfi_timer_arm_at(&lease->renew, sent_at + lfi_lease_period(lease));
    lfi_timer_arm_at(&lease->risk, lease->at_risk ? NEVER : sent_at + lease->ttl / 2);
    lfi_timer_arm_at(&lease->expiry, lease->deadline);
}

/* ---- The end of a lease ---- */

static void drop_revocation(struct revocation *revocation)
{
    lfi_retry_cancel(&revocation->call);
    list_remove(&revocation->link);
    if (revocation != &revocation->lease->first_revocation) {
        free(revocation);
    }
}

static void revoked(struct retried_call *call, int code, const struct etcd_reply *reply,
                    const char *error)
{
    (void)reply;
    struct revocation *revocation = CONTAINER_OF(call, struct revocation, call);
    if (code != 0 && code != LF_ENOTFOUND) {
        lfi_log(revocation->lease->telemetry, LF_LOG_WARNING, NULL, 0,
                "the lease is left to expire: %s", error);
    }
    drop_revocation(revocation);
}

void lfi_lease_revoke(struct lease *lease, int64_t id)
{
    struct revocation *revocation = retry_busy(&lease->first_revocation.call)
                                        ? malloc(sizeof *revocation)
                                        : &lease->first_revocation;
    if (!revocation) {
        return; /* it expires by itself */
    }
    *revocation = (struct revocation){
        .call = {.rpc = {.method = ETCD_LEASE_REVOKE, .lease = id}, .done = revoked},
        .lease = lease,
    };
    list_init(&revocation->link);
    list_append(&lease->revocations, &revocation->link);
    lfi_retry_start(lease->conn, &revocation->call, NEVER);
}

static void stop_renewing(struct lease *lease)
{
    cancel_renewals(lease);
    lfi_timer_stop(&lease->renew);
    lfi_timer_stop(&lease->risk);
    lfi_timer_stop(&lease->expiry);
    lease->at_risk = false;
    lease->unconfirmed = NULL;
}

static void forget(struct lease *lease, bool may_live_on)
{
    /* Its keys would block everyone until it expires. */
    if (lease->id && may_live_on) {
        lfi_lease_revoke(lease, lease->id);
    }
    lease->id = 0;
    stop_renewing(lease);
    lfi_retry_cancel(&lease->restore_check);
}

void lfi_lease_lose(struct lease *lease, lf_loss reason)
{
    if (lease->id) {
        lfi_log(lease->telemetry, LF_LOG_WARNING, NULL, 0, "lost lease %" PRIx64 ": %s",
                (uint64_t)lease->id, lfi_loss_text(reason));
    }
    forget(lease, reason != LF_LOSS_LEASE_GONE);
    queue_event(lease, (struct lease_event){.kind = LEASE_LOST, .loss = reason});
}

static void restore_checked(struct retried_call *call, int code, const struct etcd_reply *reply,
                            const char *error)
{
    (void)reply;
    (void)error;
    struct lease *lease = CONTAINER_OF(call, struct lease, restore_check);
    lfi_lease_lose(lease, code == 0 ? LF_LOSS_LEASE_GONE : lease->likely_loss);
}

/* A restored cluster has forgotten the lease too. If that is the cause, this read comes back with a
 * lower revision, and the connection reports the change before the read is done. */
void lfi_lease_check_for_restore(struct lease *lease, lf_loss likely_loss)
{
    stop_renewing(lease);
    lease->likely_loss = likely_loss;
    lease->restore_check =
        (struct retried_call){.rpc = txn_of(&lease->witness_read, 1), .done = restore_checked};
    lfi_retry_start(lease->conn, &lease->restore_check,
                    time_after(lease->timers, RESTORE_CHECK_TIMEOUT));
    queue_event(lease, (struct lease_event){.kind = LEASE_ENDING, .loss = likely_loss});
}

void lfi_lease_report_gone(struct lease *lease)
{
    if (lfi_lease_id(lease)) {
        lfi_lease_check_for_restore(lease, LF_LOSS_LEASE_GONE);
    }
}

static void become_at_risk(struct timer *timer)
{
    struct lease *lease = CONTAINER_OF(timer, struct lease, risk);
    lease->at_risk = true;
    if (lease->timers->now < lease->deadline) {
        const char *cause = lease->denied ? "etcd denies renewals: the user needs readwrite "
                                            "permission on every key of the lease"
                                          : lfi_conn_renewal_obstacle(lease->conn);
        if (cause) {
            lfi_log(lease->telemetry, LF_LOG_ERROR, NULL, 0, "%s", cause);
        }
        queue_event(lease, (struct lease_event){.kind = LEASE_AT_RISK});
    }
}

static void expire(struct timer *timer)
{
    lfi_lease_lose(CONTAINER_OF(timer, struct lease, expiry), LF_LOSS_DEADLINE);
}

/* ---- The grant ---- */

static void grant_done(struct call *call, enum verdict verdict, const struct etcd_reply *reply)
{
    struct lease *lease = CONTAINER_OF(call, struct lease, grant);
    if (lease->closing) {
        if (verdict == VERDICT_DONE || verdict == VERDICT_IN_DOUBT) {
            lfi_lease_revoke(lease, lease->asked_id);
        }
    } else if (verdict == VERDICT_REFUSED) {
        queue_event(lease, (struct lease_event){.kind = LEASE_REFUSED,
                                                .code = lfi_refusal_code(reply->outcome),
                                                .error = reply->error});
    } else if (verdict == VERDICT_DONE && (reply->ttl_s <= 0 || reply->ttl_s > TTL_MAX_S)) {
        lfi_conn_blame_member(lease->conn, call->member, ETCD_BAD_REPLY,
                              "the granted TTL is out of range");
    } else if (verdict == VERDICT_DONE && lease->asked_ttl_s < GRPC_PROXY_TTL_MIN_S &&
               lfi_conn_is_grpc_proxy(lease->conn, call->member)) {
        lfi_lease_revoke(lease, lease->asked_id);
        lease->asked_ttl_s = GRPC_PROXY_TTL_MIN_S;
    } else if (verdict == VERDICT_DONE) {
        lease->id = lease->asked_id;
        lease->ttl = reply->ttl_s * SECOND;
        lfi_lease_count_from(lease, call->sent_at);
        lfi_log(lease->telemetry, LF_LOG_INFO, NULL, 0,
                "took lease %" PRIx64 " with a TTL of %" PRId64 " s", (uint64_t)lease->id,
                reply->ttl_s);
        queue_event(lease, (struct lease_event){.kind = LEASE_GRANTED});
    }
}

void lfi_lease_ask(struct lease *lease)
{
    if (lease->id || call_busy(&lease->grant)) {
        return;
    }
    if (lease->asked_ttl_s < GRPC_PROXY_TTL_MIN_S) {
        lfi_conn_identify_member(lease->conn, lfi_conn_member(lease->conn));
    }
    /* A grant in doubt is left to expire: it has no keys. */
    lease->asked_id = random_positive(&lease->random);
    const struct etcd_request grant = {
        .method = ETCD_LEASE_GRANT, .lease = lease->asked_id, .ttl_s = lease->asked_ttl_s};
    lfi_call_send(lease->conn, &lease->grant, &grant, grant_done);
}

struct lease *lfi_lease_new(struct conn *conn, int64_t ttl_s, uint64_t seed, struct timers *timers,
                            struct telemetry *telemetry)
{
    struct lease *lease = malloc(sizeof *lease);
    if (lease) {
        *lease = (struct lease){
            .conn = conn,
            .timers = timers,
            .telemetry = telemetry,
            .asked_ttl_s = ttl_s,
            .random = seed,
            .ttl = ttl_s * SECOND,
            .renew = timer_of(timers, lfi_lease_attempt_renewal),
            .risk = timer_of(timers, become_at_risk),
            .expiry = timer_of(timers, expire),
            .witness_read = {.key = bytes_of("leasefence"), .keys_only = true},
        };
        list_init(&lease->revocations);
    }
    return lease;
}

void lfi_lease_close(struct lease *lease)
{
    lease->closing = true;
    forget(lease, true);
}

bool lfi_lease_closed(const struct lease *lease)
{
    return lease->closing && list_empty(&lease->revocations) && !call_busy(&lease->grant);
}

void lfi_lease_stop(struct lease *lease)
{
    forget(lease, false);
    lfi_call_cancel(&lease->grant);
    for (struct list *link; (link = list_pop(&lease->revocations));) {
        drop_revocation(CONTAINER_OF(link, struct revocation, link));
    }
}
