#include "world.h"

#include "chance.h"
#include "checked_observer.h"
#include "checked_watch.h"
#include "heap.h"
#include "ledger.h"
#include "pool.h"
#include "register.h"
#include "stream.h"
#include "timeline.h"

#define LOOK_PERIOD (200 * MILLISECOND)

/* Time for a late write to land, and for a lease to be swept or to expire. */
#define REST_PATIENCE (45 * SECOND)

static size_t client_count;

void world_begin(uint64_t seed)
{
    pool_reset();
    chance_seed(seed);
    agenda_reset();
    timeline_reset();
    store_reset();
    model_reset();
    network_reset();
    referee_reset();
    callers_reset();
    checked_observers_reset();
    checked_watches_reset();
    registers_reset();
    ledger_reset();
    heap = (struct heap){0};
    client_count = 0;
}

struct client *world_add_client(int64_t ttl_s)
{
    struct client *client = client_new(pool_format("c%zu", client_count++).data, ttl_s);
    client->host.inspect = callers_inspect;
    list_append(&referee.clients, &client->link);
    return client;
}

static struct client *client_of(struct list *link)
{
    return CONTAINER_OF(link, struct client, link);
}

bool world_step(int64_t limit)
{
    referee_review();
    streams_feed();
    return !timeline_violation() && agenda_step(limit);
}

void world_run_for(int64_t duration)
{
    for (const int64_t limit = agenda_now() + duration; world_step(limit);) {
    }
}

void world_heal(void)
{
    TELL("", "the faults stop");
    model_heal();
    network = (struct network){.latency = network.latency, .delay_max = network.delay_max};
    heap.fail_percent = 0;
    LIST_EACH (link, &referee.clients) {
        memset(client_of(link)->host.cut_until, 0, sizeof client_of(link)->host.cut_until);
        client_of(link)->intercept = NULL;
    }
}

/* Runs until `culprit` finds nothing, or else gives what it found last. */
static const char *run_while(const char *(*culprit)(void), int64_t patience)
{
    const int64_t limit = agenda_now() + patience;
    while (culprit() && agenda_now() < limit && !timeline_violation()) {
        world_run_for(LOOK_PERIOD);
    }
    return culprit();
}

static const char *unfinished_caller(void)
{
    LIST_EACH (link, &referee.clients) {
        const struct list *callers = &client_of(link)->callers;
        if (!list_empty(callers)) {
            return CONTAINER_OF(callers->next, struct caller, link)->label;
        }
    }
    return NULL;
}

static size_t count_callers(void)
{
    size_t count = 0;
    LIST_EACH (link, &referee.clients) {
        LIST_EACH (caller, &client_of(link)->callers) {
            count++;
        }
    }
    return count;
}

void world_finish_callers(int64_t patience)
{
    /* A watch that a fault has silenced stays so, and each hand-over then waits for a poll. */
    const char *caller;
    size_t before;
    do {
        before = count_callers();
        caller = run_while(unfinished_caller, patience);
    } while (caller && !referee.faultless && count_callers() < before);
    REQUIRE(!caller, "the faults have stopped, but %s never ends", caller);
}

void world_come_to_rest(void)
{
    const char *key = run_while(referee_ownerless_key, REST_PATIENCE);
    REQUIRE(!key, "the key %s has no owner, and stays", key);
    const char *client = run_while(checked_observer_behind, REST_PATIENCE);
    REQUIRE(!client, "an observer on %s never learns who leads", client);
    client = run_while(checked_watch_behind, REST_PATIENCE);
    REQUIRE(!client, "a watch on %s never catches up, or outlives its hold", client);
}

static const char *running_client(void)
{
    LIST_EACH (link, &referee.clients) {
        if (client_of(link)->core) {
            return client_of(link)->host.name;
        }
    }
    return NULL;
}

void world_close(void)
{
    int64_t patience = 0;
    LIST_EACH (link, &referee.clients) {
        struct client *client = client_of(link);
        world_run_for(client->host.paused_until - agenda_now());
        client_close(client);
        patience = max64(patience, client->connect_timeout);
    }
    const char *client = run_while(running_client, patience);
    REQUIRE(!client, "%s does not close within connect-timeout", client);
    for (const struct stored_lease *lease = store.leases; lease; lease = lease->next) {
        REQUIRE(lease->gone || !referee.faultless, "a lease outlives the close of its client");
    }
}

void world_end(void)
{
    LIST_EACH (link, &referee.clients) {
        client_crash(client_of(link));
    }
    REQUIRE(heap.blocks == 0, "the cores leak %ld blocks of memory", heap.blocks);
}
