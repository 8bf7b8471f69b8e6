#include "referee.h"

#include "pool.h"
#include "register.h"
#include "spectator.h"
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

static bool robbed(const struct attempt *attempt)
{
    return !referee_trusts(attempt) ||
           (attempt->removal && attempt->removal->cause == CAUSE_OUTSIDE);
}

bool referee_may_rejoin(const struct attempt *attempt, const struct stored_lease *lease)
{
    return attempt->lease != lease || robbed(attempt) || lease->gone;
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

static void review_put(const struct change *change)
{
    const struct etcd_kv *kv = &change->event.kv;
    const struct wish *wish = wish_of_value(kv->value);
    if (!wish || kv->create_revision != kv->mod_revision) {
        return;
    }
    if (attempt_has(wish->attempt, kv->key) && wish->attempt->created == 0) {
        wish->attempt->created = kv->create_revision;
        tallies[TALLY_KEY_REUSED] += was_used_before(kv->key);
    } else if (!attempt_made(wish->attempt, kv)) {
        tally(TALLY_OWNERLESS_KEY);
    }
}

static void review_deletion(const struct change *change)
{
    const struct wish *wish = wish_of_value(change->previous->event.kv.value);
    if (!wish || !attempt_made(wish->attempt, &change->previous->event.kv)) {
        return;
    }
    struct attempt *attempt = wish->attempt;
    if (attempt->removed_count++ == 0) {
        attempt->removal = change;
    }
    REQUIRE(!hold_valid(wish->hold) || robbed(attempt), "%s is valid, but %s its key %s",
            wish->label, change->cause == CAUSE_EXPIRY ? "expiry removes" : "its client removes",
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
        spectators_review(change);
    }
}

void referee_check_deadline(const struct hold *hold)
{
    const int64_t promised = client_clock(hold->wish->client, hold->attempt->lease->promised);
    REQUIRE(hold->deadline <= promised || !referee_trusts(hold->attempt),
            "the deadline of %s is %" PRId64 " ms past what etcd has promised", hold->wish->label,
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

static bool alike(struct rule left, struct rule right)
{
    return left.mode == right.mode && left.permits == right.permits;
}

/* How many others with the same rule may hold beside it. */
static size_t room_beside(struct rule rule)
{
    return rule.mode == LF_MODE_SHARED    ? SIZE_MAX
           : rule.mode == LF_MODE_COUNTED ? (size_t)rule.permits - 1
                                          : 0;
}

/* A key that is in the way of the wish's at that revision, or NULL. A tie counts against both. */
static const char *obstacle(const struct wish *wish, int64_t revision)
{
    for (size_t name = 0; name < wish->name_count; name++) {
        const struct key_set queue = queue_at(wish->spec.names[name], revision);
        size_t ahead = 0;
        for (size_t i = 0; i < queue.count; i++) {
            const struct etcd_kv *kv = &queue.puts[i]->event.kv;
            if (kv->create_revision > wish->attempt->created || attempt_made(wish->attempt, kv)) {
                continue;
            }
            const struct wish *other = wish_of_value(kv->value);
            if (!other || !alike(other->spec.rule, wish->spec.rule) ||
                ++ahead > room_beside(wish->spec.rule)) {
                return kv->key.data;
            }
        }
    }
    return NULL;
}

bool referee_was_blocked(const struct wish *wish)
{
    return wish->attempt &&
           (!referee_trusts(wish->attempt) || obstacle(wish, wish->attempt->created));
}

/* Its turn had come at some revision at which all its keys stood. */
static void check_turn(const struct wish *wish)
{
    const struct change *removal = wish->attempt->removal;
    if (removal && removal->unreported) {
        return;
    }
    const char *key = obstacle(wish, removal ? removal->event.kv.mod_revision - 1 : store.revision);
    REQUIRE(!key, "%s is granted, but %s was ahead of it%s", wish->label, key,
            removal ? " until its own key went" : "");
}

static void check_promptness(const struct wish *wish)
{
    const int64_t then =
        store_revision_at(agenda_now() - PROMPTLY - 2 * network.latency * PROMPT_ROUND_TRIPS);
    REQUIRE(then < wish->attempt->created || obstacle(wish, then),
            "%s is granted long after its turn came", wish->label);
}

static bool asks_for(const struct wish *wish, const char *name)
{
    for (size_t i = 0; i < wish->name_count; i++) {
        if (strcmp(wish->spec.names[i], name) == 0) {
            return true;
        }
    }
    return false;
}

static void check_exclusion(const struct wish *wish, const char *name)
{
    size_t beside = 0;
    LIST_EACH (client_link, &referee.clients) {
        LIST_EACH (link, &CONTAINER_OF(client_link, struct client, link)->wishes) {
            const struct wish *other = CONTAINER_OF(link, struct wish, link);
            if (other == wish || !hold_valid(other->hold) || !asks_for(other, name)) {
                continue;
            }
            if (robbed(wish->attempt) || robbed(other->attempt)) {
                tallies[TALLY_GRANT_OVERLAP] += wish->spec.rule.mode == LF_MODE_EXCLUSIVE;
                continue;
            }
            tally(TALLY_GRANT_BESIDE);
            REQUIRE(alike(other->spec.rule, wish->spec.rule) &&
                        ++beside <= room_beside(wish->spec.rule),
                    "%s and %s both hold %s", wish->label, other->label, name);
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
    REQUIRE(hold->token > latest->token || (hold->token < latest->token && robbed(hold->attempt)),
            "%s gets token %" PRId64 " of %s after token %" PRId64, hold->wish->label, hold->token,
            name, latest->token);
    latest->token = max64(latest->token, hold->token);
}

/* Within one client, the order of arrival is the order of the calls. */
static void check_arrival(const struct wish *wish, const char *name)
{
    for (struct list *link = wish->client->wishes.next; link != &wish->link; link = link->next) {
        struct wish *older = CONTAINER_OF(link, struct wish, link);
        const struct attempt *attempt = older->attempt;
        const bool ahead = attempt && attempt->created && attempt->created < wish->attempt->created;
        const bool excused =
            older->displaced || (attempt && referee_may_rejoin(attempt, wish->attempt->lease));
        /* It may have failed already, so this counts only if it is ever granted. */
        if (asks_for(older, name) && !older->hold && !ahead && !excused) {
            older->overtaken_by = wish;
        }
    }
}

void referee_check_grant(const struct hold *hold)
{
    const struct wish *wish = hold->wish;
    const bool exclusive = wish->spec.rule.mode == LF_MODE_EXCLUSIVE;
    if (!referee_trusts(hold->attempt)) {
        return;
    }
    REQUIRE(hold->attempt->created, "%s is granted, but has no key", wish->label);
    REQUIRE(hold->token == (exclusive ? hold->attempt->created : 0), "%s has the wrong token",
            wish->label);
    if (!hold_valid(hold)) {
        return;
    }
    REQUIRE(!hold->attempt->removal || robbed(hold->attempt), "%s is granted, but its key is gone",
            wish->label);
    REQUIRE(!wish->overtaken_by, "%s was overtaken by %s, which its client asked for later",
            wish->label, wish->overtaken_by->label);
    check_turn(wish);
    if (referee.faultless && !store.page_max) {
        check_promptness(wish);
    }
    for (size_t i = 0; i < wish->name_count; i++) {
        check_exclusion(wish, wish->spec.names[i]);
        check_arrival(wish, wish->spec.names[i]);
        if (exclusive) {
            check_token(hold, wish->spec.names[i]);
        }
    }
}

const char *referee_ownerless_key(void)
{
    for (size_t i = 0; i < store.keys.count; i++) {
        const struct etcd_kv *kv = &store.keys.puts[i]->event.kv;
        const struct wish *wish = wish_of_value(kv->value);
        if (wish && !(wish->request && attempt_made(wish->attempt, kv))) {
            return kv->key.data;
        }
    }
    return NULL;
}
