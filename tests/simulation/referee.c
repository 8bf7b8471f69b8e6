#include "referee.h"

#include "checked_observer.h"
#include "ledger.h"
#include "pool.h"
#include "register.h"
#include "tally.h"
#include "timeline.h"

#include <inttypes.h>

/* Without faults, a grant follows its turn within this, and some round trips. */
#define PROMPTLY (300 * MILLISECOND)
#define PROMPT_ROUND_TRIPS 20

/* So many changes are searched for an earlier use of a key, for the tally alone. */
#define REUSE_HORIZON 4

struct granted_token {
    struct granted_token *next;
    const char *name;
    int64_t token;
};

struct referee referee;

void referee_reset(void)
{
    referee = (struct referee){0};
    list_init(&referee.clients);
}

bool referee_trusts(const struct attempt *attempt)
{
    return attempt->lease->era == store.era;
}

bool referee_token_repeats(const struct client *client, const struct hold *hold)
{
    const struct attempt *attempt = client->attempts;
    while (attempt && (attempt == hold->attempt || attempt->created != hold->token)) {
        attempt = attempt->previous;
    }
    return attempt != NULL && store.era > 0;
}

void referee_expect_break(int64_t token)
{
    referee.broken = pool_grow(referee.broken, referee.broken_count, sizeof token);
    referee.broken[referee.broken_count++] = token;
}

bool referee_saw_break(const struct attempt *attempt)
{
    for (size_t i = 0; attempt->removal && i < referee.broken_count; i++) {
        if (referee.broken[i] == attempt->created) {
            return true;
        }
    }
    return false;
}

static bool removed_from_outside(const struct attempt *attempt)
{
    /* A break moves the key, which then outlives a lease that etcd ends early. */
    return !referee_trusts(attempt) || referee_saw_break(attempt) ||
           (attempt->moved && lease_ended_early(attempt->lease)) ||
           (attempt->removal && attempt->removal->cause == CAUSE_OUTSIDE);
}

bool referee_may_rejoin(const struct attempt *attempt, const struct stored_lease *lease)
{
    return attempt->lease != lease || attempt->moved || attempt->makes_room ||
           removed_from_outside(attempt) || lease->gone;
}

static bool attempt_has(const struct attempt *attempt, struct bytes key)
{
    for (size_t i = 0; attempt && i < attempt->key_count; i++) {
        if (bytes_equal(attempt->keys[i], key)) {
            return true;
        }
    }
    return false;
}

/* Keys are used again, so the name alone does not tell. */
static bool attempt_made(const struct attempt *attempt, const struct etcd_kv *kv)
{
    return attempt_has(attempt, kv->key) && attempt->created == kv->create_revision;
}

static bool was_used_before(struct bytes key)
{
    for (size_t i = referee.reviewed - 1, left = REUSE_HORIZON; i-- > 0 && left-- > 0;) {
        if (bytes_equal(store.log[i]->event.kv.key, key)) {
            return true;
        }
    }
    return false;
}

static bool is_owned(const struct etcd_kv *kv)
{
    const struct attempt *attempt = attempt_of(kv, kv->create_revision);
    return attempt && attempt->owner->request && attempt->owner->attempt == attempt;
}

static void review_transfer(struct bytes state)
{
    const struct bytes order = bytes_of("transfer make-room ");
    for (size_t i = 0; bytes_start_with(state, order) && i < store.keys.count; i++) {
        const struct etcd_kv *kv = &store.keys.puts[i]->event.kv;
        struct attempt *attempt = attempt_of(kv, kv->create_revision);
        if (attempt && attempt->created == strtoll(state.data + order.size, NULL, 10)) {
            tally(TALLY_MADE_ROOM);
            attempt->makes_room = true;
        }
    }
}

static void review_put(const struct change *change)
{
    const struct etcd_kv *kv = &change->event.kv;
    review_transfer(kv->value);
    if (!caller_of_value(kv->value) || kv->create_revision != kv->mod_revision) {
        struct attempt *rewritten = attempt_of(kv, kv->create_revision);
        if (rewritten && kv->lease != rewritten->lease->id) {
            rewritten->moved_at = rewritten->moved ? rewritten->moved_at : agenda_now();
            rewritten->moved = true;
        }
        return;
    }
    struct attempt *attempt = attempt_of(kv, 0);
    if (attempt) {
        attempt->created = kv->create_revision;
        tallies[TALLY_KEY_REUSED] += was_used_before(kv->key);
    }
    tallies[TALLY_OWNERLESS_KEY] += !is_owned(kv);
}

/* The move took over a second, and the breaker did not live to renew the key's new lease. */
static bool break_was_interrupted(const struct attempt *attempt, const struct etcd_kv *kv)
{
    const struct stored_lease *lease = store_find_lease(kv->lease);
    return lease && lease->promised - lease->ttl_s * SECOND < attempt->moved_at - SECOND;
}

static void review_deletion(const struct change *change)
{
    const struct etcd_kv *kv = &change->previous->event.kv;
    struct attempt *attempt = attempt_of(kv, kv->create_revision);
    if (!attempt) {
        return;
    }
    const struct caller *caller = attempt->owner;
    if (attempt->removed_count++ == 0) {
        attempt->removal = change;
    }
    const bool keeps_place = attempt->moved && attempt->removed_count == 1 &&
                             !attempt->lease->gone && client_is_open(caller->client) &&
                             !break_was_interrupted(attempt, kv);
    REQUIRE(!keeps_place || client_clock(caller->client, agenda_now()) >= attempt->busy_until ||
                removed_from_outside(attempt),
            "%s is broken, and its key goes before its deadline", caller->label);
    REQUIRE(caller->attempt != attempt || !hold_valid(caller->hold) ||
                removed_from_outside(attempt),
            "%s is valid, but %s its key %s", caller->label,
            change->cause == CAUSE_EXPIRY ? "expiry removes" : "its client removes",
            change->event.kv.key.data);
}

void referee_review(void)
{
    if (referee.era != store.era) {
        referee.era = store.era;
        referee.reviewed = store.log_count;
        referee.tokens = NULL;
    }
    while (referee.reviewed < store.log_count) {
        const struct change *change = store.log[referee.reviewed++];
        (change->event.deleted ? review_deletion : review_put)(change);
        registers_review(change);
        ledger_review(change);
        checked_observers_review(change);
    }
}

void referee_check_deadline(const struct hold *hold)
{
    const int64_t promised = client_clock(hold->caller->client, hold->attempt->lease->promised);
    REQUIRE(hold->deadline <= promised || !referee_trusts(hold->attempt),
            "the deadline of %s is %" PRId64 " ms past what etcd has promised", hold->caller->label,
            (hold->deadline - promised) / MILLISECOND);
}

struct key_set queue_at(const char *name, int64_t revision)
{
    char start[32];
    char end[sizeof start];
    const size_t size = (size_t)(stpcpy(start, name) - start) + 1;
    memcpy(end, start, size);
    start[size - 1] = '/';
    end[size - 1] = '/' + 1;
    struct key_set keys =
        store_range((struct bytes){start, size}, (struct bytes){end, size}, revision);
    const size_t count = keys.count;
    keys.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!strchr(keys.puts[i]->event.kv.key.data + size, '/')) {
            keys.puts[keys.count++] = keys.puts[i];
        }
    }
    return keys;
}

static bool alike(struct lock_rule left, struct lock_rule right)
{
    return left.mode == right.mode && left.permits == right.permits;
}

/* How many others with the same rule may hold beside it. */
static size_t room_beside(struct lock_rule rule)
{
    return rule.mode == LF_MODE_SHARED    ? SIZE_MAX
           : rule.mode == LF_MODE_COUNTED ? (size_t)rule.permits - 1
                                          : 0;
}

/* A key that is in the way of the caller's at that revision, or NULL. A tie counts against both. */
static const char *obstacle(const struct caller *caller, int64_t revision)
{
    for (size_t name = 0; name < caller->name_count; name++) {
        const struct key_set queue = queue_at(caller->spec.names[name], revision);
        size_t ahead = 0;
        for (size_t i = 0; i < queue.count; i++) {
            const struct etcd_kv *kv = &queue.puts[i]->event.kv;
            if (kv->create_revision > caller->attempt->created ||
                attempt_made(caller->attempt, kv)) {
                continue;
            }
            const struct caller *other = caller_of_value(kv->value);
            const struct lock_rule rule =
                other ? other->spec.rule : (struct lock_rule){LF_MODE_SHARED, 0};
            if ((!other && !is_transfer_state(kv->value)) || !alike(rule, caller->spec.rule) ||
                ++ahead > room_beside(caller->spec.rule)) {
                return kv->key.data;
            }
        }
    }
    return NULL;
}

bool referee_was_blocked(const struct caller *caller)
{
    return caller->attempt &&
           (!referee_trusts(caller->attempt) || obstacle(caller, caller->attempt->created));
}

/* Its turn had come at some revision at which all its keys stood. */
static void check_turn(const struct caller *caller)
{
    const struct change *removal = caller->attempt->removal;
    if (removal && removal->unreported) {
        return;
    }
    const char *key =
        obstacle(caller, removal ? removal->event.kv.mod_revision - 1 : store.revision);
    REQUIRE(!key, "%s is granted, but %s was ahead of it%s", caller->label, key,
            removal ? " until its own key went" : "");
}

static void check_promptness(const struct caller *caller)
{
    const int64_t then =
        store_revision_at(agenda_now() - PROMPTLY - 2 * network.latency * PROMPT_ROUND_TRIPS);
    REQUIRE(then < caller->attempt->created || obstacle(caller, then),
            "%s is granted long after its turn came", caller->label);
}

static bool asks_for(const struct caller *caller, const char *name)
{
    for (size_t i = 0; i < caller->name_count; i++) {
        if (strcmp(caller->spec.names[i], name) == 0) {
            return true;
        }
    }
    return false;
}

static void check_exclusion(const struct caller *caller, const char *name)
{
    size_t beside = 0;
    LIST_EACH (client_link, &referee.clients) {
        LIST_EACH (link, &CONTAINER_OF(client_link, struct client, link)->callers) {
            const struct caller *other = CONTAINER_OF(link, struct caller, link);
            if (other == caller || !hold_valid(other->hold) || !asks_for(other, name)) {
                continue;
            }
            if (removed_from_outside(caller->attempt) || removed_from_outside(other->attempt)) {
                tallies[TALLY_GRANT_OVERLAP] += caller->spec.rule.mode == LF_MODE_EXCLUSIVE;
                continue;
            }
            tally(TALLY_GRANT_BESIDE);
            REQUIRE(alike(other->spec.rule, caller->spec.rule) &&
                        ++beside <= room_beside(caller->spec.rule),
                    "%s and %s both hold %s", caller->label, other->label, name);
        }
    }
}

static void check_token(const struct hold *hold, const char *name)
{
    struct granted_token *latest = referee.tokens;
    while (latest && strcmp(latest->name, name) != 0) {
        latest = latest->next;
    }
    if (!latest) {
        latest = pool_take(sizeof *latest);
        *latest = (struct granted_token){referee.tokens, name, 0};
        referee.tokens = latest;
    }
    REQUIRE(hold->token > latest->token ||
                (hold->token < latest->token && removed_from_outside(hold->attempt)),
            "%s gets token %" PRId64 " of %s after token %" PRId64, hold->caller->label,
            hold->token, name, latest->token);
    latest->token = max64(latest->token, hold->token);
}

/* Within one client, the order of arrival is the order of the calls. */
static void check_arrival(const struct caller *caller, const char *name)
{
    for (struct list *link = caller->client->callers.next; link != &caller->link;
         link = link->next) {
        struct caller *older = CONTAINER_OF(link, struct caller, link);
        const struct attempt *attempt = older->attempt;
        const bool ahead =
            attempt && attempt->created && attempt->created < caller->attempt->created;
        const bool excused =
            older->displaced || (attempt && referee_may_rejoin(attempt, caller->attempt->lease));
        /* It may have failed already, so this counts only if it is ever granted. */
        if (asks_for(older, name) && !older->hold && !ahead && !excused) {
            older->overtaken_by = caller;
        }
    }
}

void referee_check_grant(const struct hold *hold)
{
    const struct caller *caller = hold->caller;
    const bool exclusive = caller->spec.rule.mode == LF_MODE_EXCLUSIVE;
    REQUIRE(!exclusive || hold->token > hold->attempt->seen_rev,
            "%s gets a token below a revision that its client has seen", caller->label);
    if (!referee_trusts(hold->attempt)) {
        return;
    }
    REQUIRE(hold->attempt->created, "%s is granted, but has no key", caller->label);
    REQUIRE(hold->token == (exclusive ? hold->attempt->created : 0), "%s has the wrong token",
            caller->label);
    if (!hold_valid(hold)) {
        return;
    }
    REQUIRE(!hold->attempt->removal || removed_from_outside(hold->attempt),
            "%s is granted, but its key is gone", caller->label);
    REQUIRE(!caller->overtaken_by, "%s was overtaken by %s, which its client asked for later",
            caller->label, caller->overtaken_by->label);
    check_turn(caller);
    if (referee.faultless && !store.page_max) {
        check_promptness(caller);
    }
    for (size_t i = 0; i < caller->name_count; i++) {
        check_exclusion(caller, caller->spec.names[i]);
        check_arrival(caller, caller->spec.names[i]);
        if (exclusive) {
            check_token(hold, caller->spec.names[i]);
        }
    }
}

const char *referee_ownerless_key(void)
{
    for (size_t i = 0; i < store.keys.count; i++) {
        const struct etcd_kv *kv = &store.keys.puts[i]->event.kv;
        if (is_transfer_state(kv->value) || (caller_of_value(kv->value) && !is_owned(kv))) {
            return kv->key.data;
        }
    }
    return NULL;
}
