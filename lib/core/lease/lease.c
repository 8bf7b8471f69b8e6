#include "core/lease/lease.h"

#include "core/conn/retry.h"
#include "util/error.h"
#include "util/random.h"

#include <inttypes.h>

/* Beyond etcd's own limit, and still far from overflow in nanoseconds. */
#define TTL_MAX_S (INT64_C(1) << 31)

/* While a login is under way, look this often whether it is done. */
#define LOGIN_WAIT (10 * MILLISECOND)

/* How long a read may take to tell a restored cluster from a lease that has merely gone. */
#define RESTORE_CHECK_TIMEOUT (450 * MILLISECOND)

/* One reply or timer queues fewer than this. */
#define EVENTS_MAX 4

/* A keepalive, then a linearizable read that shows it came from the real leader. */
struct renewal {
    struct call call;
    struct lease *lease;
    int64_t sent_at;
    int64_t
        counts_from; /* grpc-proxy may answer it with the reply to an earlier one of its round */
    uint64_t raft_term;
    bool hedge;              /* not the first attempt of its round */
    uint64_t witness_serial; /* of the witness that it reads */
};

struct revocation {
    struct retried_call call;
    struct lease *lease;
    struct list link;
};

struct lease {
    struct conn *conn;
    struct timers *timers;
    struct telemetry *telemetry;
    int64_t asked_ttl_s;
    uint64_t random;
    struct lease_event events[EVENTS_MAX];
    size_t event_count;

    int64_t id; /* 0 while there is none */
    int64_t ttl;
    int64_t deadline;
    bool at_risk;
    int64_t asked_id;
    struct call grant;

    struct renewal renewals[RENEWAL_CALLS_MAX];
    bool deferring;
    struct renewal *unconfirmed; /* the deadline counts from it, so no hold may rely on that */
    size_t attempts;             /* in this round */
    int64_t round_began;
    size_t last_member;
    bool renews_at_once; /* the attempts under way are too old to answer a question */
    struct timer renew;
    struct timer risk;
    struct timer expiry;

    /* The key stays when it is no witness any more, as one that this user is allowed to read. */
    char witness_key[WITNESS_KEY_MAX];
    int64_t witness_create_rev;
    uint64_t witness_serial;
    struct etcd_op witness_read;

    struct retried_call restore_check; /* while it runs, the lease is gone but not yet lost */
    lf_loss likely_loss;

    bool closing;
    struct list revocations;
    struct revocation first_revocation; /* so that a close needs no memory */
};

static void queue_event(struct lease *lease, struct lease_event event)
{
    ASSERT(lease->event_count < EVENTS_MAX);
    lease->events[lease->event_count++] = event;
}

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

/* etcd cannot have started the TTL before the RPC was sent, so that is what counts. */
static void count_from(struct lease *lease, int64_t sent_at)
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

static void cancel_renewals(struct lease *lease)
{
    for (size_t i = 0; i < RENEWAL_CALLS_MAX; i++) {
        lfi_call_cancel(&lease->renewals[i].call);
    }
    lease->attempts = 0;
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
static void check_for_restore(struct lease *lease, lf_loss likely_loss)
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
        check_for_restore(lease, LF_LOSS_LEASE_GONE);
    }
}

static void become_at_risk(struct timer *timer)
{
    struct lease *lease = CONTAINER_OF(timer, struct lease, risk);
    lease->at_risk = true;
    if (lease->timers->now < lease->deadline) {
        queue_event(lease, (struct lease_event){.kind = LEASE_AT_RISK});
    }
}

static void expire(struct timer *timer)
{
    lfi_lease_lose(CONTAINER_OF(timer, struct lease, expiry), LF_LOSS_DEADLINE);
}

/* ---- Renewals ---- */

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
    count_from(lease, renewal->counts_from);
    const bool safe_again = !was_healthy && lfi_lease_healthy(lease);
    queue_event(lease, witness_event(renewal, safe_again ? LEASE_SAFE_AGAIN : LEASE_RENEWED));
}

static void read_done(struct call *call, enum verdict verdict, const struct etcd_reply *reply)
{
    const struct renewal *renewal = CONTAINER_OF(call, struct renewal, call);
    struct lease *lease = renewal->lease;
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

static void keepalive_found_no_lease(struct lease *lease, const struct etcd_reply *reply)
{
    if (lease->timers->now >= lease->deadline) {
        lfi_lease_lose(lease, LF_LOSS_DEADLINE);
    } else if (reply->outcome != ETCD_OK) {
        check_for_restore(lease, LF_LOSS_LEASE_GONE);
    } else if (reply->header.revision < lfi_conn_revision(lease->conn)) {
        check_for_restore(lease, LF_LOSS_CLUSTER_CHANGED);
    } else {
        lfi_lease_lose(lease, LF_LOSS_LEASE_GONE);
    }
}

static void keepalive_done(struct call *call, enum verdict verdict, const struct etcd_reply *reply)
{
    struct renewal *renewal = CONTAINER_OF(call, struct renewal, call);
    struct lease *lease = renewal->lease;
    if (reply->outcome == ETCD_NO_LEASE || (verdict == VERDICT_DONE && reply->ttl_s <= 0)) {
        keepalive_found_no_lease(lease, reply);
        return;
    }
    if (reply->outcome == ETCD_DENIED && lease->attempts == 1) {
        lfi_log(lease->telemetry, LF_LOG_ERROR, NULL, 0,
                "etcd refuses to renew the lease, for which the user needs write permission on "
                "every key of it: %s",
                reply->error);
    }
    if (verdict != VERDICT_DONE) {
        attempt_failed(lease, reply->error);
        return;
    }
    /* When grpc-proxy cannot renew, it answers with the time that the lease has left. */
    if (reply->ttl_s < lease->ttl / SECOND) {
        attempt_failed(lease, "the lease was not extended");
        return;
    }
    renewal->raft_term = reply->header.raft_term;
    if (lease->deferring && lease->timers->now < lease->deadline) {
        follow_renewal(lease, renewal);
        cancel_renewals(lease);
        lease->unconfirmed = renewal;
        count_from(lease, renewal->counts_from);
    } else {
        send_read(renewal);
    }
    queue_event(lease, (struct lease_event){.kind = LEASE_ALIVE, .time = renewal->sent_at});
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

static void attempt_renewal(struct timer *timer)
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
    for (size_t i = 0; i < RENEWAL_CALLS_MAX && (lease->renews_at_once || !is_slow(lease, member));
         i++) {
        struct renewal *renewal = &lease->renewals[i];
        if (!call_busy(&renewal->call)) {
            lease->renews_at_once = false;
            renewal->lease = lease;
            renewal->sent_at = lease->timers->now;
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
    } else if (verdict == VERDICT_DONE) {
        lease->id = lease->asked_id;
        lease->ttl = reply->ttl_s * SECOND;
        count_from(lease, call->sent_at);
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
            .renew = timer_of(timers, attempt_renewal),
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
