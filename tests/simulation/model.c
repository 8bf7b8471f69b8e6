#include "model.h"

#include "agenda.h"
#include "chance.h"
#include "pool.h"
#include "tally.h"
#include "timeline.h"

#include <inttypes.h>

#define LOOK_AGAIN (50 * MILLISECOND)

struct model model;
static int64_t leaderless_since;
static int64_t election_due;

void model_reset(void)
{
    model = (struct model){
        .member_count = MODEL_MEMBERS_MAX,
        .election_timeout = SECOND / 2,
        .leader = &model.members[0],
        .term = 2,
        .cluster_id = 0xc1,
    };
}

static size_t number_of(const struct model_member *member)
{
    return (size_t)(member - model.members);
}

static bool has_quorum(void)
{
    size_t up = 0;
    for (size_t i = 0; i < model.member_count; i++) {
        up += model.members[i].condition == CONDITION_UP;
    }
    return 2 * up > model.member_count;
}

static bool can_commit(void)
{
    return model.leader && model.leader->condition == CONDITION_UP && has_quorum();
}

static void expire(struct stored_lease *lease)
{
    TELL("etcd", "lease %" PRIx64 " expires", (uint64_t)lease->id);
    tally(TALLY_LEASE_EXPIRED);
    store_revoke(lease, CAUSE_EXPIRY);
}

static void check_expiry(void *subject)
{
    struct stored_lease *lease = subject;
    const int64_t due = lease->expires + model.expiry_delay;
    if (!lease->gone && agenda_now() >= due && can_commit()) {
        expire(lease);
    }
    lease->timed = !lease->gone;
    if (lease->timed) {
        agenda_at(due > agenda_now() ? due : agenda_now() + LOOK_AGAIN, check_expiry, lease);
    }
}

static void restart_lease(struct stored_lease *lease, int64_t extra)
{
    lease->expires = agenda_now() + lease->ttl_s * SECOND + extra;
    if (!lease->timed) {
        check_expiry(lease);
    }
}

static void renew(struct stored_lease *lease)
{
    restart_lease(lease, 0);
    lease->promised = lease->expires;
}

static void elect(void *subject)
{
    if (model.leader || agenda_now() < election_due) {
        return;
    }
    if (!has_quorum()) {
        agenda_in(model.election_timeout / 2, elect, subject);
        return;
    }
    do {
        model.leader = &model.members[chance_below(model.member_count)];
    } while (model.leader->condition != CONDITION_UP);
    model.leader->deposed_until = 0;
    model.term++;
    tally(TALLY_LEADER_CHANGED);
    TELL("etcd", "m%zu leads in term %" PRIu64, number_of(model.leader), model.term);
    for (struct stored_lease *lease = store.leases; lease; lease = lease->next) {
        if (!lease->gone) {
            restart_lease(lease, model.election_timeout);
        }
    }
}

static void call_election(int64_t delay)
{
    model.leader = NULL;
    leaderless_since = agenda_now();
    election_due = agenda_now() + delay;
    agenda_at(election_due, elect, NULL);
}

void model_change_leader(void)
{
    if (model.leader) {
        TELL("etcd", "m%zu hands over its leadership", number_of(model.leader));
        call_election(chance_spread(MILLISECOND, 50 * MILLISECOND));
    }
}

static void recover(void *subject)
{
    struct model_member *member = subject;
    if (member->condition != CONDITION_UP && agenda_now() >= member->until) {
        member->condition = CONDITION_UP;
        TELL("etcd", "m%zu is back", number_of(member));
    }
}

void model_fail_member(size_t index, enum member_condition condition, int64_t duration)
{
    static const char *const words[] = {"up", "killed", "frozen", "isolated"};
    struct model_member *member = &model.members[index];
    if (member->condition != CONDITION_UP) {
        return;
    }
    TELL("etcd", "m%zu is %s for %" PRId64 " ms", index, words[condition], duration / MILLISECOND);
    tally(TALLY_MEMBER_KILLED + (condition - CONDITION_KILLED));
    member->condition = condition;
    member->since = agenda_now();
    member->until = agenda_now() + duration;
    member->life += condition == CONDITION_KILLED;
    agenda_at(member->until, recover, member);

    const bool unnoticed = condition != CONDITION_KILLED &&
                           (duration < model.election_timeout || model.member_count == 1);
    if (!model.leader || unnoticed || (member != model.leader && has_quorum())) {
        return;
    }
    if (model.leader->condition != CONDITION_KILLED) {
        model.leader->deposed_in = model.term;
        model.leader->deposed_until = member->until + chance_spread(MILLISECOND, SECOND / 10);
    }
    call_election(chance_between(model.election_timeout, 2 * model.election_timeout));
}

void model_restore(bool new_cluster_id, int64_t bump)
{
    store_restore(bump);
    tally(TALLY_RESTORED);
    model.cluster_id += new_cluster_id;
    model.term -= model.term > 2 && chance_percent(50);
    model.token_generation++;
    TELL("etcd", "restored as cluster %" PRIx64 " at revision %" PRId64, model.cluster_id,
         store.revision);
    for (size_t i = 0; i < model.member_count; i++) {
        model.members[i] = (struct model_member){.life = model.members[i].life + 1};
    }
    call_election(chance_spread(MILLISECOND, SECOND));
}

void model_heal(void)
{
    for (size_t i = 0; i < model.member_count; i++) {
        model.members[i].until = 0;
        model.members[i].deposed_until = 0;
        recover(&model.members[i]);
    }
    model.stale_read_percent = 0;
    model.full_until = 0;
    model.denying_until = 0;
    model.slow_until = 0;
    model.overloaded_until = 0;
}

static bool deposed(const struct model_member *member)
{
    return agenda_now() < member->deposed_until;
}

bool model_leaderless(size_t index)
{
    const struct model_member *member = &model.members[index];
    if (member->condition == CONDITION_FROZEN || deposed(member)) {
        return false;
    }
    const int64_t since = member->condition == CONDITION_ISOLATED ? member->since
                          : model.leader                          ? NEVER
                                                                  : leaderless_since;
    return since <= agenda_now() - model.election_timeout;
}

int64_t model_busy_until(size_t index, enum etcd_method method)
{
    const struct model_member *member = &model.members[index];
    if (member->condition == CONDITION_FROZEN) {
        return min64(member->until, agenda_now() + SECOND);
    }
    const bool answers = method == ETCD_MEMBER_LIST || member->condition == CONDITION_KILLED ||
                         model_leaderless(index) ||
                         (deposed(member) ? method == ETCD_LEASE_KEEPALIVE
                                          : member->condition == CONDITION_UP && can_commit());
    return answers ? 0 : agenda_now() + chance_between(LOOK_AGAIN / 2, 2 * LOOK_AGAIN);
}

int64_t model_service_time(enum etcd_method method)
{
    const bool from_memory = method == ETCD_MEMBER_LIST || method == ETCD_LEASE_KEEPALIVE ||
                             method == ETCD_LEASE_TIME_TO_LIVE;
    return agenda_now() < model.slow_until && !from_memory ? model.slowness : 0;
}

struct etcd_header model_header(size_t index)
{
    const struct model_member *member = &model.members[index];
    return (struct etcd_header){model.cluster_id, index + 1,
                                deposed(member) ? member->deposed_in : model.term, store.revision};
}

static struct etcd_reply refusal(enum etcd_outcome outcome, const char *error)
{
    return (struct etcd_reply){.outcome = outcome, .error = error};
}

static bool permitted(const struct etcd_request *request)
{
    for (size_t i = 0; i < request->op_count; i++) {
        const struct bytes key = request->ops[i].key;
        if (agenda_now() < model.denying_until || bytes_equal(key, bytes_of("leasefence")) ||
            bytes_start_with(key, bytes_of(MODEL_FORBIDDEN_NAME))) {
            return false;
        }
    }
    return true;
}

bool model_accepts(size_t member, const char *token, const struct etcd_request *request,
                   struct etcd_reply *reply)
{
    const bool checks_login = model.wants_login && request->method != ETCD_AUTHENTICATE &&
                              request->method != ETCD_MEMBER_LIST;
    if (model.members[member].condition == CONDITION_KILLED) {
        *reply = refusal(ETCD_UNREACHED, "connection refused");
    } else if (model_leaderless(member)) {
        *reply = refusal(ETCD_UNREACHED, "no leader");
    } else if (agenda_now() < model.overloaded_until && request->op_count > 0 &&
               request->ops[0].kind != ETCD_OP_RANGE && chance_percent(80)) {
        tally(TALLY_OVERLOADED);
        *reply = refusal(ETCD_UNREACHED, "too many requests");
    } else if (checks_login && !token) {
        *reply = refusal(ETCD_AUTH_TOKEN_MISSING, "user name is empty");
    } else if (checks_login && strtoul(token, NULL, 10) != model.token_generation) {
        tally(TALLY_TOKEN_STALE);
        *reply = refusal(ETCD_AUTH_TOKEN_STALE, "invalid auth token");
    } else if (checks_login && !permitted(request)) {
        tally(TALLY_DENIED);
        *reply = refusal(ETCD_DENIED, "permission denied");
    } else {
        return true;
    }
    return false;
}

static bool has_op(const struct etcd_request *request, enum etcd_op_kind kind)
{
    for (size_t i = 0; i < request->op_count; i++) {
        if (request->ops[i].kind == kind) {
            return true;
        }
    }
    return false;
}

static struct etcd_reply no_space(void)
{
    tally(TALLY_NO_SPACE);
    return refusal(ETCD_NO_SPACE, "database space exceeded");
}

static void serve_txn(const struct etcd_request *request, struct etcd_reply *reply)
{
    const bool puts = has_op(request, ETCD_OP_PUT);
    if (puts && agenda_now() < model.full_until) {
        /* The write that crosses the quota takes effect, and is refused all the same. */
        if (chance_percent(20)) {
            store_txn(request, store.revision, reply);
        }
        *reply = no_space();
        return;
    }
    const bool stale = !puts && !has_op(request, ETCD_OP_DELETE) && request->compare_count == 0 &&
                       chance_percent(model.stale_read_percent);
    const int64_t revision =
        stale ? store_revision_at(agenda_now() - chance_spread(MILLISECOND, SECOND))
              : store.revision;
    if (revision < store.revision) {
        tally(TALLY_STALE_READ);
        model.served_stale_read = true;
    }
    store_txn(request, revision, reply);
    reply->header.revision = stale ? revision : store.revision;
    if (reply->outcome == ETCD_COMPACTED) {
        tally(TALLY_READ_COMPACTED);
    }
}

static void serve_grant(const struct etcd_request *request, struct etcd_reply *reply)
{
    if (agenda_now() < model.full_until) {
        *reply = no_space();
    } else if (store_live_lease(request->lease)) {
        *reply = refusal(ETCD_REJECTED, "lease already exists");
    } else {
        const int64_t least_s = (model.election_timeout * 3 / 2 + SECOND - 1) / SECOND;
        reply->ttl_s = max64(request->ttl_s, least_s);
        renew(store_grant(request->lease, reply->ttl_s));
    }
}

static void serve_revoke(struct stored_lease *lease, struct etcd_reply *reply)
{
    if (lease) {
        store_revoke(lease, CAUSE_CLIENT);
        reply->header.revision = store.revision;
    } else {
        *reply = refusal(ETCD_NO_LEASE, "requested lease not found");
    }
}

static int64_t serve_keepalive(const struct model_member *member, struct stored_lease *lease)
{
    if (!lease) {
        return 0;
    }
    if (deposed(member) || model.proxy_lags) {
        tally(TALLY_FALSE_RENEWAL);
        return lease->ttl_s;
    }
    if (agenda_now() >= lease->expires) {
        if (!lease->gone) {
            expire(lease);
        }
        return 0;
    }
    if (lease->gone) {
        if (agenda_now() >= lease->ended_at + model.revoke_race) {
            return 0;
        }
        tally(TALLY_RACING_RENEWAL);
    }
    renew(lease);
    return lease->ttl_s;
}

static void serve_time_to_live(const struct stored_lease *lease, bool list_keys,
                               struct etcd_reply *reply)
{
    reply->ttl_s = lease ? (lease->expires - agenda_now()) / SECOND : -1;
    reply->granted_ttl_s = lease ? lease->ttl_s : 0;
    if (lease && list_keys) {
        store_list_keys(lease, reply);
    }
}

struct etcd_reply model_serve(size_t member, const char *token, const struct etcd_request *request)
{
    struct etcd_reply reply = {.header = model_header(member)};
    if (!model_accepts(member, token, request, &reply)) {
        return reply;
    }
    switch (request->method) {
    case ETCD_TXN:
        serve_txn(request, &reply);
        break;
    case ETCD_LEASE_GRANT:
        serve_grant(request, &reply);
        break;
    case ETCD_LEASE_REVOKE:
        serve_revoke(store_live_lease(request->lease), &reply);
        break;
    case ETCD_LEASE_KEEPALIVE:
        reply.ttl_s = serve_keepalive(&model.members[member], store_find_lease(request->lease));
        break;
    case ETCD_LEASE_TIME_TO_LIVE:
        serve_time_to_live(store_live_lease(request->lease), request->list_keys, &reply);
        break;
    case ETCD_AUTHENTICATE:
        if (!model.wants_login) {
            return refusal(ETCD_AUTH_OFF, "authentication is not enabled");
        }
        reply.auth_token = pool_format("%u", model.token_generation).data;
        break;
    case ETCD_MEMBER_LIST:
        reply.header.revision = 0;
        reply.header.cluster_id *= !model.behind_grpc_proxy;
        break;
    case ETCD_STATUS:
        reply.version = "model";
        break;
    }
    return reply;
}
