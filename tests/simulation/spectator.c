#include "spectator.h"

#include "pool.h"
#include "referee.h"
#include "tally.h"
#include "timeline.h"

#include <inttypes.h>

static struct spectator *spectators;

void spectators_reset(void)
{
    spectators = NULL;
}

static bool same(struct leader left, struct leader right)
{
    return left.token == right.token && bytes_equal(left.value, right.value);
}

static struct leader leader_at(const char *name, int64_t revision)
{
    const struct key_set queue = queue_at(name, revision);
    struct leader leader = {0};
    for (size_t i = 0; i < queue.count; i++) {
        const struct etcd_kv *kv = &queue.puts[i]->event.kv;
        if (leader.token == 0 || kv->create_revision < leader.token) {
            leader = (struct leader){kv->create_revision, kv->value};
        }
    }
    const struct wish *wish = wish_of_value(leader.value);
    return wish && wish->spec.rule.mode != LF_MODE_EXCLUSIVE ? (struct leader){0} : leader;
}

static void extend_history(struct spectator *spectator, int64_t revision)
{
    const struct leader leader = leader_at(spectator->name, revision);
    const size_t count = spectator->history_count;
    if (count == 0 || !same(spectator->history[count - 1], leader)) {
        spectator->history = pool_grow(spectator->history, count, sizeof leader);
        spectator->history[spectator->history_count++] = leader;
    }
    spectator->history_revision = revision;
}

static void review(struct spectator *spectator, const struct etcd_kv *kv)
{
    if (kv->mod_revision > spectator->history_revision &&
        bytes_start_with(kv->key, bytes_of(spectator->name))) {
        extend_history(spectator, kv->mod_revision);
    }
}

void spectators_review(const struct change *change)
{
    for (struct spectator *spectator = spectators; spectator; spectator = spectator->next) {
        if (spectator->observer && spectator->era == store.era) {
            review(spectator, &change->event.kv);
        }
    }
}

/* On one unbroken watch it may skip nobody; across a break it may, but never goes back. */
static void check_report(struct spectator *spectator, struct leader leader)
{
    const struct host *host = &spectator->client->host;
    const bool unbroken =
        spectator->reports > 0 && spectator->watches_then == host->observer_watches;
    for (size_t i = spectator->position + (spectator->reports > 0); i < spectator->history_count;
         i++) {
        if (same(spectator->history[i], leader) &&
            (!unbroken || same(spectator->history[i - 1], spectator->reported))) {
            spectator->position = i;
            return;
        }
    }
    timeline_violate("an observer of %s on %s reports token %" PRId64 " out of order",
                     spectator->name, host->name, leader.token);
}

static void notify(struct owner *owner, const struct notice *notice)
{
    struct spectator *spectator = CONTAINER_OF(owner, struct spectator, owner);
    const struct client *client = spectator->client;
    REQUIRE(spectator->observer, "an observer gets a notice after its end");
    if (notice->last) {
        TELL(client->host.name, "an observer of %s FAILS: %s", spectator->name, notice->error);
        REQUIRE(notice->code == LF_EAUTH ? model.wants_login : client->closed_at != 0,
                "an observer fails without a reason");
        spectator->observer = NULL;
        return;
    }
    const struct leader leader = {notice->token, pool_bytes(notice->value)};
    TELL(client->host.name, "sees \"%s\" LEAD %s, token %" PRId64, leader.value.data,
         spectator->name, leader.token);
    tally(TALLY_LEADER_REPORTED);
    REQUIRE(spectator->reports == 0 || !same(leader, spectator->reported),
            "an observer reports one leader twice");
    if (spectator->era == store.era && !client->host.misled && !model.served_stale_read) {
        check_report(spectator, leader);
    }
    spectator->reports++;
    spectator->reported = leader;
    spectator->watches_then = client->host.observer_watches;
}

struct spectator *spectator_start(struct client *client, const char *name)
{
    struct spectator *spectator = pool_take(sizeof *spectator);
    *spectator = (struct spectator){{notify, NULL}, spectators, client, name, .era = store.era};
    spectators = spectator;
    extend_history(spectator, store.revision);
    TELL(client->host.name, "observes %s", name);
    client_enter(client);
    client->window_work++;
    spectator->observer = lfi_core_observe(client->core, bytes_of(name), spectator);
    client_leave(client);
    return spectator;
}

void spectator_stop(struct spectator *spectator)
{
    if (spectator->observer) {
        TELL(spectator->client->host.name, "stops observing %s", spectator->name);
        client_enter(spectator->client);
        lfi_core_stop_observing(spectator->client->core, spectator->observer);
        spectator->observer = NULL;
        client_leave(spectator->client);
    }
}

const char *spectator_behind(void)
{
    for (const struct spectator *spectator = spectators; spectator; spectator = spectator->next) {
        if (spectator->observer &&
            (spectator->reports == 0 ||
             !same(spectator->reported, leader_at(spectator->name, store.revision)))) {
            return spectator->client->host.name;
        }
    }
    return NULL;
}
