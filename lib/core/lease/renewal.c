/* Renews the lease: a keepalive, then a read that confirms it, on one member after another. */
#include "core/lease/internal.h"

/* While a login is under way, look this often whether it is done. */
#define LOGIN_WAIT (10 * MILLISECOND)

/* An attempt is not abandoned when the next one starts, so a slow link still renews. */
static int64_t hedge_delay(const struct lease *lease)
{
    return min64(lease->ttl / 20, SECOND);
}

/* With two RPCs of this length, a renewal would come too late anyway. */
static struct call_terms renewal_terms(const struct lease *lease)
{
    return (struct call_terms){.timeout = lease->ttl / 100 * 35,
                               .lost_after = lfi_conn_patience(lease->conn) / 2,
                               .outlasts_silence = true,
                               .outlasts_loss = true};
}

void lfi_lease_set_witness(struct lease *lease, struct bytes key, int64_t create_rev)
{
    if (create_rev == lease->witness_create_rev &&
        (create_rev == 0 || bytes_equal(key, lease->witness_read.key))) {
        return;
    }
    lease->witness_serial++;
    lease->witness_create_rev = create_rev;
    if (create_rev != 0) {
        lease->witness_read = (struct etcd_op){.key = bytes_store(lease->witness_key, key)};
    }
}

void lfi_lease_renew_now(struct lease *lease)
{
    if (lfi_lease_id(lease)) {
        lease->renews_at_once = true;
        timer_arm_in(&lease->renew, 0);
    }
}

static void attempt_failed(struct lease *lease, const char *error)
{
    lease->telemetry->stats[LF_STAT_RENEWAL_FAILURES]++;
    lfi_log(lease->telemetry, LF_LOG_DEBUG, NULL, 0, "a renewal failed: %s", error);
    if (lease->attempts <= lfi_conn_member_count(lease->conn)) {
        timer_arm_in(&lease->renew, 0);
    }
}

/* A member that renewed when the current one did not is the better one to use. */
static void follow_renewal(struct lease *lease, const struct renewal *renewal)
{
    if (renewal->hedge) {
        lfi_conn_choose_member(lease->conn, renewal->call.member);
    }
}

/* A witness that has been replaced since the read was sent may have gone by this client's own
 * doing, so the read shows nothing of it. */
static bool reads_witness(const struct renewal *renewal)
{
    const struct lease *lease = renewal->lease;
    return lease->witness_create_rev != 0 && renewal->witness_serial == lease->witness_serial;
}

static struct lease_event witness_event(const struct renewal *renewal, enum lease_event_kind kind)
{
    const struct lease *lease = renewal->lease;
    return (struct lease_event){.kind = kind,
                                .time = renewal->sent_at,
                                .witness_key = lease->witness_read.key,
                                .witness_create_rev =
                                    reads_witness(renewal) ? lease->witness_create_rev : 0};
}

static void confirm(struct lease *lease, const struct renewal *renewal)
{
    if (lease->timers->now >= lease->deadline) {
        lfi_lease_lose(lease, LF_LOSS_DEADLINE);
        return;
    }
    int64_t *stats = lease->telemetry->stats;
    stats[LF_STAT_RENEWAL_LAST_US] = (lease->timers->now - renewal->sent_at) / 1000;
    stats[LF_STAT_RENEWAL_US] += stats[LF_STAT_RENEWAL_LAST_US];
    stats[LF_STAT_RENEWALS]++;
    follow_renewal(lease, renewal);
    const bool was_healthy = lfi_lease_healthy(lease);
    cancel_renewals(lease);
    lease->unconfirmed = NULL;
    lfi_lease_count_from(lease, renewal->counts_from);
    const bool safe_again = !was_healthy && lfi_lease_healthy(lease);
    queue_event(lease, witness_event(renewal, safe_again ? LEASE_SAFE_AGAIN : LEASE_RENEWED));
}

static void read_done(struct call *call, enum verdict verdict, const struct etcd_reply *reply)
{
    const struct renewal *renewal = CONTAINER_OF(call, struct renewal, call);
    struct lease *lease = renewal->lease;
    lease->denied = reply->outcome == ETCD_DENIED;
    if (verdict != VERDICT_DONE) {
        attempt_failed(lease, reply->error);
    } else if (reply->header.raft_term != renewal->raft_term) {
        /* A deposed leader still acknowledges keepalives, but cannot serve this read in its term.
         */
        attempt_failed(lease, "the leader changed");
    } else if (reads_witness(renewal) && !shows_key(reply->results, lease->witness_create_rev)) {
        /* A keepalive that races a revoke can succeed. Only the missing key shows that. */
        struct lease_event gone = witness_event(renewal, LEASE_WITNESS_GONE);
        gone.revision = reply->header.revision;
        queue_event(lease, gone);
        lfi_lease_renew_now(lease);
    } else if (reads_witness(renewal) && reply->results->kvs->lease != lease->id) {
        queue_event(lease, witness_event(renewal, LEASE_WITNESS_MOVED));
        lfi_lease_renew_now(lease);
    } else {
        confirm(lease, renewal);
    }
}

/* It proves the same however late it comes: no other leader has been elected since the keepalive.
 */
static void send_read(struct renewal *renewal)
{
    struct lease *lease = renewal->lease;
    renewal->witness_serial = lease->witness_serial;
    const struct etcd_request read = txn_of(&lease->witness_read, 1);
    lfi_call_send_to(lease->conn, &renewal->call, &read, renewal->call.member, renewal_terms(lease),
                     read_done);
}

void lfi_lease_defer_confirmation(struct lease *lease, bool deferring)
{
    /* While attempts are under way, the one that succeeds will send a read of its own. */
    if (lease->deferring && !deferring && lease->unconfirmed && lease->attempts == 0) {
        lease->attempts++;
        send_read(lease->unconfirmed);
        timer_arm_within(&lease->renew, hedge_delay(lease));
    }
    lease->deferring = deferring;
}

static void keepalive_found_no_lease(const struct renewal *renewal, const struct etcd_reply *reply)
{
    struct lease *lease = renewal->lease;
    if (lease->timers->now >= lease->deadline) {
        lfi_lease_lose(lease, LF_LOSS_DEADLINE);
    } else if (reply->outcome != ETCD_OK) {
        lfi_lease_check_for_restore(lease, LF_LOSS_LEASE_GONE);
    } else if (reply->header.revision < renewal->known_rev) {
        lfi_lease_check_for_restore(lease, LF_LOSS_CLUSTER_CHANGED);
    } else {
        lfi_lease_lose(lease, LF_LOSS_LEASE_GONE);
    }
}

static void take_extension(struct renewal *renewal)
{
    struct lease *lease = renewal->lease;
    if (lease->deferring && lease->timers->now < lease->deadline) {
        follow_renewal(lease, renewal);
        cancel_renewals(lease);
        lease->unconfirmed = renewal;
        lfi_lease_count_from(lease, renewal->counts_from);
    } else {
        send_read(renewal);
    }
    queue_event(lease, (struct lease_event){.kind = LEASE_ALIVE, .time = renewal->sent_at});
}

/* grpc-proxy may have answered the keepalive with the reply to a much older one. It passes this
 * question on. */
static void time_left_told(struct call *call, enum verdict verdict, const struct etcd_reply *reply)
{
    struct renewal *renewal = CONTAINER_OF(call, struct renewal, call);
    struct lease *lease = renewal->lease;
    if (verdict != VERDICT_DONE) {
        attempt_failed(lease, reply->error);
        return;
    }
    const int64_t age = lease->ttl - min64(max64(reply->ttl_s, 0), lease->ttl / SECOND) * SECOND;
    if (age < lfi_lease_period(lease)) {
        renewal->counts_from = min64(renewal->counts_from, call->sent_at - age);
        take_extension(renewal);
    } else {
        attempt_failed(lease, "the lease was not extended");
    }
}

static void keepalive_done(struct call *call, enum verdict verdict, const struct etcd_reply *reply)
{
    struct renewal *renewal = CONTAINER_OF(call, struct renewal, call);
    struct lease *lease = renewal->lease;
    if (reply->outcome == ETCD_NO_LEASE || (verdict == VERDICT_DONE && reply->ttl_s <= 0)) {
        keepalive_found_no_lease(renewal, reply);
        return;
    }
    if (verdict != VERDICT_DONE) {
        lease->denied = reply->outcome == ETCD_DENIED;
        attempt_failed(lease, reply->error);
        return;
    }
    /* When grpc-proxy cannot renew, it answers with the time that the lease has left. */
    if (reply->ttl_s < lease->ttl / SECOND) {
        attempt_failed(lease, "the lease was not extended");
        return;
    }
    renewal->raft_term = reply->header.raft_term;
    if (lfi_conn_is_grpc_proxy(lease->conn, call->member)) {
        const struct etcd_request ask = {.method = ETCD_LEASE_TIME_TO_LIVE, .lease = lease->id};
        lfi_call_send_to(lease->conn, call, &ask, call->member, renewal_terms(lease),
                         time_left_told);
    } else {
        take_extension(renewal);
    }
}

/* Whether the member is working on an attempt. Another would only add to its load. */
static bool is_slow(const struct lease *lease, size_t member)
{
    for (size_t i = 0; i < RENEWAL_CALLS_MAX; i++) {
        const struct call *call = &lease->renewals[i].call;
        if (call_busy(call) && call->member == member && !call->met_silence && !call->seems_lost &&
            lfi_conn_heard_since(lease->conn, member, call->sent_at)) {
            return true;
        }
    }
    return false;
}

void lfi_lease_attempt_renewal(struct timer *timer)
{
    struct lease *lease = CONTAINER_OF(timer, struct lease, renew);
    if (!lfi_conn_logged_in(lease->conn)) {
        timer_arm_in(timer, LOGIN_WAIT);
        return;
    }
    timer_arm_in(timer, hedge_delay(lease));
    const size_t member = lease->attempts > 0
                              ? lfi_conn_member_after(lease->conn, lease->last_member)
                              : lfi_conn_member(lease->conn);
    lease->last_member = member;
    lfi_conn_identify_member(lease->conn, member);
    for (size_t i = 0; i < RENEWAL_CALLS_MAX && (lease->renews_at_once || !is_slow(lease, member));
         i++) {
        struct renewal *renewal = &lease->renewals[i];
        if (!call_busy(&renewal->call)) {
            lease->renews_at_once = false;
            renewal->lease = lease;
            renewal->sent_at = lease->timers->now;
            renewal->known_rev = lfi_conn_revision(lease->conn);
            renewal->hedge = lease->attempts++ > 0;
            lease->round_began = renewal->hedge ? lease->round_began : renewal->sent_at;
            renewal->counts_from = lease->round_began;
            const struct etcd_request keepalive = {.method = ETCD_LEASE_KEEPALIVE,
                                                   .lease = lease->id};
            lfi_call_send_to(lease->conn, &renewal->call, &keepalive, member, renewal_terms(lease),
                             keepalive_done);
            return;
        }
    }
}
