#include "checked_watch.h"

#include "chance.h"
#include "checked_observer.h"
#include "core/ops/result.h"
#include "ledger.h"
#include "pool.h"
#include "referee.h"
#include "tally.h"
#include "timeline.h"

#include <inttypes.h>

struct checked_watch {
    struct owner owner;
    struct checked_watch *next;
    struct client *client;
    const struct hold *hold;
    struct prefix_watch *watch; /* NULL once it has ended */
    unsigned era;
    int64_t lag; /* of its consumer */

    bool listing;
    int64_t revision;
    int64_t keys[LEDGER_KEYS]; /* the revision of each */
};

/* A notice that is yet to be consumed. */
struct pending {
    struct checked_watch *checked;
    lf_result *result; /* its size alone */
};

static struct checked_watch *checked_watches;

void checked_watches_reset(void)
{
    checked_watches = NULL;
}

static const char *lock_of(const struct hold *hold)
{
    return hold->caller->spec.names[0];
}

static bool trusted(const struct checked_watch *checked)
{
    return checked->era == store.era && !checked->client->host.misled && !model.served_stale_read;
}

static bool shows_ledger_at(const struct checked_watch *checked, int64_t revision)
{
    int64_t keys[LEDGER_KEYS] = {0};
    const struct key_set ledger =
        store_range(bytes_of(LEDGER_PREFIX "a"), bytes_of(LEDGER_PREFIX "z"), revision);
    for (size_t i = 0; i < ledger.count; i++) {
        const struct etcd_kv *kv = &ledger.puts[i]->event.kv;
        keys[kv->key.data[kv->key.size - 1] - 'a'] = kv->mod_revision;
    }
    return !trusted(checked) || memcmp(keys, checked->keys, sizeof keys) == 0;
}

static void take_keys(struct checked_watch *checked, const lf_result *result)
{
    const char *host = checked->client->host.name;
    const bool in_order = checked->listing
                              ? !checked->revision || result->revision == checked->revision
                              : result->revision > checked->revision;
    REQUIRE(in_order, "a watch on %s reports revision %" PRId64 " out of order", host,
            result->revision);
    REQUIRE(checked->listing || shows_ledger_at(checked, result->revision - 1),
            "a watch on %s skips a revision before %" PRId64, host, result->revision);
    for (const struct etcd_kv *kv = result->keys; kv < result->keys + result->count; kv++) {
        checked->keys[kv->key.data[kv->key.size - 1] - 'a'] = kv->mod_revision;
    }
    checked->revision = result->revision;
    tallies[TALLY_CHANGE_WATCHED] += !checked->listing;
}

static void consume(void *subject)
{
    struct pending *pending = subject;
    struct checked_watch *checked = pending->checked;
    struct client *client = checked->client;
    if (checked->watch && !host_defers(&client->host, consume, pending)) {
        client_enter(client);
        const bool goes_on = lfi_prefix_watch_consume(checked->watch, pending->result);
        REQUIRE(goes_on == (checked->watch != NULL), "a watch ends without its last notice");
        client_leave(client);
    }
}

static void take_end(struct checked_watch *checked, const struct notice *notice)
{
    const struct hold *hold = checked->hold;
    TELL(checked->client->host.name, "a watch FAILS: %s", notice->error);
    tallies[TALLY_WATCH_ENDED_WITH_HOLD] += notice->code == LF_ESTALE;
    const bool explained =
        notice->code == LF_ESTALE
            ? hold && (!hold_valid(hold) || !trusted(checked) ||
                       referee_token_repeats(checked->client, hold) ||
                       leader_at(lock_of(hold), store.revision).token != hold->token)
        : notice->code == LF_EAUTH ? model.wants_login
                                   : checked->client->closed_at != 0;
    REQUIRE(explained, "a watch fails without a reason: %s", notice->error);
    checked->watch = NULL;
}

static void notify(struct owner *owner, const struct notice *notice)
{
    struct checked_watch *checked = CONTAINER_OF(owner, struct checked_watch, owner);
    client_take_notice(checked->client, notice);
    REQUIRE(checked->watch, "a watch gets a notice after its end");
    if (notice->last) {
        take_end(checked, notice);
        return;
    }
    struct pending *pending = pool_take(sizeof *pending);
    pending->checked = checked;
    if (notice->type == LF_EVENT_RESET) {
        tallies[TALLY_WATCH_STARTED_OVER] += checked->revision != 0;
        checked->listing = true;
        checked->revision = 0;
        memset(checked->keys, 0, sizeof checked->keys);
    } else if (notice->type == LF_EVENT_SYNCED) {
        checked->listing = false;
    } else {
        take_keys(checked, notice->result);
        pending->result = pool_take(sizeof *pending->result);
        pending->result->size = notice->result->size;
        free(notice->result);
    }
    TELL(checked->client->host.name, "a watch is %s revision %" PRId64,
         checked->listing ? "listing" : "at", checked->revision);
    REQUIRE(checked->listing || shows_ledger_at(checked, checked->revision),
            "a watch on %s shows no ledger that there has been", checked->client->host.name);
    agenda_in(chance_between(0, checked->lag), consume, pending);
}

static void stop(void *subject)
{
    struct checked_watch *checked = subject;
    if (checked->watch && !host_defers(&checked->client->host, stop, checked)) {
        client_enter(checked->client);
        lfi_prefix_watch_stop(checked->watch);
        checked->watch = NULL;
        client_leave(checked->client);
    }
}

void checked_watch_start(struct client *client, const struct hold *hold, int64_t duration)
{
    struct checked_watch *checked = pool_take(sizeof *checked);
    *checked = (struct checked_watch){.owner.notify = notify,
                                      .next = checked_watches,
                                      .client = client,
                                      .hold = hold,
                                      .era = store.era,
                                      .lag = chance_spread(MICROSECOND, SECOND),
                                      .listing = true};
    checked_watches = checked;
    const struct prefix_watch_spec spec = {.prefix = LEDGER_PREFIX,
                                           .name = hold ? lock_of(hold) : "",
                                           .token = hold ? hold->token : 0,
                                           .buffer = (size_t)chance_spread(100, 100000),
                                           .owner = &checked->owner};
    TELL(client->host.name, "watches the ledger under token %" PRId64, spec.token);
    client_enter(client);
    client->window_work++;
    checked->watch = lfi_core_watch(client->core, &spec);
    client_leave(client);
    if (duration != NEVER) {
        agenda_in(duration, stop, checked);
    }
}

const char *checked_watch_behind(void)
{
    for (const struct checked_watch *checked = checked_watches; checked; checked = checked->next) {
        const bool outlives_hold = checked->hold && trusted(checked);
        if (checked->watch &&
            (outlives_hold || checked->listing || !shows_ledger_at(checked, NEVER))) {
            return checked->client->host.name;
        }
    }
    return NULL;
}
