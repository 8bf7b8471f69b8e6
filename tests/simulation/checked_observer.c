#include "checked_observer.h"

#include "pool.h"
#include "referee.h"
#include "tally.h"
#include "timeline.h"

#include <inttypes.h>

static struct checked_observer *checked_observers;

void checked_observers_reset(void)
{
    checked_observers = NULL;
}

bool same_leader(struct leader left, struct leader right)
{
    return left.token == right.token && bytes_equal(left.value, right.value);
}

struct leader leader_at(const char *name, int64_t revision)
{
    const struct key_set queue = queue_at(name, revision);
    struct leader leader = {0};
    bool stray = false;
    for (size_t i = 0; i < queue.count; i++) {
        const struct etcd_kv *kv = &queue.puts[i]->event.kv;
        if (leader.token == 0 || kv->create_revision < leader.token) {
            leader = (struct leader){kv->create_revision, kv->value};
            stray = kv->lease == 0;
        }
    }
    const struct caller *caller = caller_of_value(leader.value);
    return stray || is_transfer_state(leader.value) ||
                   (caller && caller->spec.rule.mode != LF_MODE_EXCLUSIVE)
               ? (struct leader){0}
               : leader;
}

static void extend_history(struct checked_observer *checked, int64_t revision)
{
    const struct leader leader = leader_at(checked->name, revision);
    const size_t count = checked->history_count;
    if (count == 0 || !same_leader(checked->history[count - 1], leader)) {
        checked->history = pool_grow(checked->history, count, sizeof leader);
        checked->history[checked->history_count++] = leader;
    }
    checked->history_revision = revision;
}

static void review(struct checked_observer *checked, const struct etcd_kv *kv)
{
    if (kv->mod_revision > checked->history_revision &&
        bytes_start_with(kv->key, bytes_of(checked->name))) {
        extend_history(checked, kv->mod_revision);
    }
}

void checked_observers_review(const struct change *change)
{
    for (struct checked_observer *checked = checked_observers; checked; checked = checked->next) {
        if (checked->observer && checked->era == store.era) {
            review(checked, &change->event.kv);
        }
    }
}

/* On one unbroken watch it may skip nobody; across a break it may, but never goes back. */
static void check_report(struct checked_observer *checked, struct leader leader)
{
    const struct host *host = &checked->client->host;
    const bool unbroken = checked->reports > 0 && checked->watches_then == host->observer_watches;
    for (size_t i = checked->position + (checked->reports > 0); i < checked->history_count; i++) {
        if (same_leader(checked->history[i], leader) &&
            (!unbroken || same_leader(checked->history[i - 1], checked->reported))) {
            checked->position = i;
            return;
        }
    }
    timeline_violate("an observer of %s on %s reports token %" PRId64 " out of order",
                     checked->name, host->name, leader.token);
}

static void notify(struct owner *owner, const struct notice *notice)
{
    struct checked_observer *checked = CONTAINER_OF(owner, struct checked_observer, owner);
    struct client *client = checked->client;
    client_take_notice(client, notice);
    REQUIRE(checked->observer, "an observer gets a notice after its end");
    if (notice->last) {
        TELL(client->host.name, "an observer of %s FAILS: %s", checked->name, notice->error);
        REQUIRE(notice->code == LF_EAUTH ? model.wants_login : client->closed_at != 0,
                "an observer fails without a reason");
        checked->observer = NULL;
        return;
    }
    const struct leader leader = {notice->token, pool_bytes(notice->value)};
    const bool was_in_doubt = checked->in_doubt;
    checked->in_doubt = notice->type == LF_EVENT_LEADER_UNKNOWN;
    if (checked->in_doubt) {
        tally(TALLY_LEADER_UNKNOWN);
        REQUIRE(!was_in_doubt && same_leader(leader, checked->reported),
                "an observer doubts out of turn");
        checked->watches_then = 0; /* changes merge from here on */
        return;
    }
    if (was_in_doubt && same_leader(leader, checked->reported)) {
        return;
    }
    TELL(client->host.name, "sees \"%s\" LEAD %s, token %" PRId64, leader.value.data, checked->name,
         leader.token);
    tally(TALLY_LEADER_REPORTED);
    REQUIRE(checked->reports == 0 || !same_leader(leader, checked->reported),
            "an observer reports one leader twice");
    if (checked->era == store.era && !client->host.misled && !model.served_stale_read) {
        check_report(checked, leader);
    }
    checked->reports++;
    checked->reported = leader;
    checked->watches_then = client->host.observer_watches;
}

struct checked_observer *checked_observer_start(struct client *client, const char *name)
{
    struct checked_observer *checked = pool_take(sizeof *checked);
    *checked = (struct checked_observer){
        {notify, NULL}, checked_observers, client, name, .era = store.era};
    checked_observers = checked;
    extend_history(checked, store.revision);
    TELL(client->host.name, "observes %s", name);
    client_enter(client);
    client->window_work++;
    checked->observer =
        lfi_observer_start(lfi_core_locks(client->core), bytes_of(name), &checked->owner);
    client_leave(client);
    return checked;
}

void checked_observer_stop(struct checked_observer *checked)
{
    if (checked->observer) {
        TELL(checked->client->host.name, "stops observing %s", checked->name);
        client_enter(checked->client);
        lfi_observer_stop(checked->observer);
        checked->observer = NULL;
        client_leave(checked->client);
    }
}

const char *checked_observer_behind(void)
{
    for (const struct checked_observer *checked = checked_observers; checked;
         checked = checked->next) {
        if (checked->observer &&
            (checked->reports == 0 || checked->in_doubt ||
             !same_leader(checked->reported, leader_at(checked->name, store.revision)))) {
            return checked->client->host.name;
        }
    }
    return NULL;
}
