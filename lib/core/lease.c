#include "core/hold.h"
#include "core/job.h"
#include "core/queue.h"
#include "core/state.h"

#include <inttypes.h>

/* Beyond etcd's own limit, and still far from overflow in nanoseconds. */
#define TTL_MAX_S (INT64_C(1) << 31)

/* While a login is under way, look this often whether it is done. */
#define LOGIN_WAIT (10 * MILLISECOND)

int64_t lfi_lease_period(const struct lease *lease)
{
    return lease->ttl / 10 * 3;
}

/* Covers clocks that differ in rate by 2%, and a holder's last moment of work. */
static int64_t margin(const struct lease *lease)
{
    return lease->ttl / 50 + 50 * MILLISECOND;
}

/* An attempt is not abandoned when the next one starts, so a slow link still renews. */
static int64_t hedge_delay(const struct lease *lease)
{
    return min64(lease->ttl / 20, SECOND);
}

static int64_t attempt_timeout(const struct lease *lease)
{
    return hedge_delay(lease) * (RENEWALS_MAX - 1);
}

bool lfi_lease_healthy(const struct core *core)
{
    return core->lease.id != 0 && !core->lease.at_risk;
}

static void cancel_renewals(struct core *core)
{
    for (size_t i = 0; i < RENEWALS_MAX; i++) {
        lfi_call_cancel(core, &core->lease.renewals[i].call);
    }
    core->lease.attempts = 0;
}

/* etcd cannot have started the TTL before the request was sent, so that is what counts. */
static void count_from(struct core *core, int64_t sent_at)
{
    struct lease *lease = &core->lease;
    lease->deadline = sent_at + lease->ttl - margin(lease);
    lease->at_risk = lease->at_risk && core->now >= sent_at + lease->ttl / 2;
    arm_at(core, &lease->renew, sent_at + lfi_lease_period(lease));
    arm_at(core, &lease->risk, lease->at_risk ? NEVER : sent_at + lease->ttl / 2);
    arm_at(core, &lease->expiry, lease->deadline);
}

static void attempt_failed(struct core *core, const char *error)
{
    core->stats[LF_STAT_RENEWAL_FAILURES]++;
    lfi_log(core, LF_LOG_DEBUG, NULL, 0, "a renewal failed: %s", error);
    if (core->lease.attempts <= core->options.endpoint_count) {
        arm_in(core, &core->lease.renew, 0);
    }
}

static void confirm(struct core *core, const struct renewal *renewal)
{
    struct lease *lease = &core->lease;
    if (core->now >= lease->deadline) {
        lfi_lease_lose(core, LF_LOSS_DEADLINE);
        return;
    }
    const int64_t round_trip_us = (core->now - renewal->sent_at) / 1000;
    core->stats[LF_STAT_RENEWALS]++;
    core->stats[LF_STAT_RENEWAL_US] += round_trip_us;
    core->stats[LF_STAT_RENEWAL_LAST_US] = round_trip_us;
    if (renewal->hedge) {
        lfi_member_choose(core, renewal->call.member);
    }
    const bool was_at_risk = lease->at_risk;
    cancel_renewals(core);
    count_from(core, renewal->sent_at);
    lfi_holds_renewed(core, was_at_risk);
    if (!list_empty(&core->ending)) {
        lfi_lease_renew_now(core);
    }
}

/* The standing ticket with that serial, or with 0 the oldest one. */
static struct ticket *find_witness(const struct core *core, uint64_t serial)
{
    LIST_EACH (link, &core->tickets) {
        struct ticket *ticket = CONTAINER_OF(link, struct ticket, link);
        if (ticket->state == TICKET_STANDING && (serial == 0 || ticket->serial == serial)) {
            return ticket;
        }
    }
    return NULL;
}

static void read_done(struct core *core, struct call *call, enum verdict verdict,
                      const struct etcd_reply *reply)
{
    const struct renewal *renewal = CONTAINER_OF(call, struct renewal, call);
    if (verdict != VERDICT_DONE || reply->result_count != 1) {
        attempt_failed(core, verdict == VERDICT_DONE ? "the read has no result" : reply->error);
        return;
    }
    /* A deposed leader still acknowledges keepalives, but cannot serve this read in its term. */
    if (reply->header.raft_term != renewal->raft_term) {
        attempt_failed(core, "the leader changed");
        return;
    }
    /* A keepalive that races a revoke can succeed; the missing key shows that. */
    struct ticket *witness =
        renewal->witness_serial ? find_witness(core, renewal->witness_serial) : NULL;
    if (witness && reply->results[0].kv_count == 0) {
        const struct place *place = &witness->places[0];
        lfi_queue_touch(core, place->queue);
        lfi_view_delete(core, &place->queue->view, place->entry.key, reply->header.revision);
        lfi_lease_renew_now(core);
        return;
    }
    confirm(core, renewal);
}

static void keepalive_done(struct core *core, struct call *call, enum verdict verdict,
                           const struct etcd_reply *reply)
{
    struct renewal *renewal = CONTAINER_OF(call, struct renewal, call);
    if (reply->outcome == ETCD_NO_LEASE || (verdict == VERDICT_DONE && reply->ttl_s <= 0)) {
        lfi_lease_lose(core,
                       core->now >= core->lease.deadline ? LF_LOSS_DEADLINE : LF_LOSS_LEASE_GONE);
        return;
    }
    if (verdict != VERDICT_DONE) {
        attempt_failed(core, reply->error);
        return;
    }
    renewal->raft_term = reply->header.raft_term;
    const struct ticket *witness = find_witness(core, 0);
    renewal->witness_serial = witness ? witness->serial : 0;
    const struct etcd_op read = {
        .key = witness ? witness->places[0].entry.key : bytes_of(core->lease.readable_key),
        .keys_only = true,
    };
    const struct etcd_request request = {.method = ETCD_TXN, .ops = &read, .op_count = 1};
    lfi_call_send_to(core, call, &request, call->member, attempt_timeout(&core->lease), read_done);
    lfi_holds_explain(core, renewal->sent_at);
}

static void attempt_renewal(struct core *core, struct timer *timer)
{
    struct lease *lease = &core->lease;
    if (!core->login.usable) {
        arm_in(core, timer, LOGIN_WAIT);
        return;
    }
    arm_in(core, timer, hedge_delay(lease));
    for (size_t i = 0; i < RENEWALS_MAX; i++) {
        struct renewal *renewal = &lease->renewals[i];
        if (!call_busy(&renewal->call)) {
            renewal->sent_at = core->now;
            renewal->hedge = lease->attempts++ > 0;
            const size_t member = renewal->hedge ? lease->next_member : core->members.current;
            lease->next_member = lfi_member_after(core, member);
            const struct etcd_request request = {.method = ETCD_LEASE_KEEPALIVE,
                                                 .lease = lease->id};
            lfi_call_send_to(core, &renewal->call, &request, member, attempt_timeout(lease),
                             keepalive_done);
            return;
        }
    }
}

void lfi_lease_renew_now(struct core *core)
{
    if (core->lease.id) {
        arm_in(core, &core->lease.renew, 0);
    }
}

static void become_at_risk(struct core *core, struct timer *timer)
{
    (void)timer;
    core->lease.at_risk = true;
    if (core->now < core->lease.deadline) {
        lfi_holds_at_risk(core);
    }
}

static void expire(struct core *core, struct timer *timer)
{
    (void)timer;
    lfi_lease_lose(core, LF_LOSS_DEADLINE);
}

static void grant_done(struct core *core, struct call *call, enum verdict verdict,
                       const struct etcd_reply *reply)
{
    struct lease *lease = &core->lease;
    if (verdict == VERDICT_REFUSED) {
        lfi_requests_fail_joining(core, lfi_refusal_code(reply->outcome), reply->error);
    } else if (verdict == VERDICT_DONE && (reply->ttl_s <= 0 || reply->ttl_s > TTL_MAX_S)) {
        lfi_member_failed(core, call->member, ETCD_BAD_REPLY, "the granted TTL is out of range");
    } else if (verdict == VERDICT_DONE) {
        lease->id = lease->asked_id;
        lease->ttl = reply->ttl_s * SECOND;
        count_from(core, call->sent_at);
        lfi_audit_start(core);
        lfi_log(core, LF_LOG_INFO, NULL, 0, "took lease %" PRIx64 " with a TTL of %" PRId64 " s",
                (uint64_t)lease->id, reply->ttl_s);
    }
}

/* SplitMix64, whose values do not repeat. */
static uint64_t next_random(struct core *core)
{
    uint64_t mixed = core->random += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ (mixed >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ (mixed >> 27)) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ (mixed >> 31);
}

void lfi_lease_pump(struct core *core)
{
    struct lease *lease = &core->lease;
    if (lease->id || call_busy(&lease->grant) || list_empty(&core->joiners)) {
        return;
    }
    /* A grant in doubt is left to expire: it has no keys. */
    lease->asked_id = (int64_t)(next_random(core) >> 1 | 1);
    const struct etcd_request request = {
        .method = ETCD_LEASE_GRANT,
        .lease = lease->asked_id,
        .ttl_s = core->options.ttl_s,
    };
    lfi_call_send(core, &lease->grant, &request, grant_done);
}

void lfi_lease_drop(struct core *core, bool revoke)
{
    struct lease *lease = &core->lease;
    if (revoke && lease->id) {
        lfi_job_revoke(core, lease->id);
    }
    lease->id = 0;
    lease->at_risk = false;
    lfi_call_cancel(core, &lease->grant);
    cancel_renewals(core);
    disarm(core, &lease->renew);
    disarm(core, &lease->risk);
    disarm(core, &lease->expiry);
    lfi_audit_stop(core);
    lfi_batches_abort(core);
    for (struct list *link; (link = list_pop(&core->tickets));) {
        lfi_ticket_free(core, CONTAINER_OF(link, struct ticket, link));
    }
    lfi_queues_reset(core);
}

void lfi_lease_lose(struct core *core, lf_loss reason)
{
    if (core->lease.id) {
        lfi_log(core, LF_LOG_WARNING, NULL, 0, "lost lease %" PRIx64 ": %s",
                (uint64_t)core->lease.id, lf_loss_text(reason));
    }
    lfi_requests_lease_lost(core, reason);
    /* It may live on in etcd, where its keys would block everyone until it expires. */
    lfi_lease_drop(core, reason != LF_LOSS_LEASE_GONE);
}

void lfi_lease_init(struct core *core)
{
    struct lease *lease = &core->lease;
    lease->ttl = core->options.ttl_s * SECOND;
    lease->renew.fire = attempt_renewal;
    lease->risk.fire = become_at_risk;
    lease->expiry.fire = expire;
    bytes_store(lease->readable_key, bytes_of("leasefence"));
}
