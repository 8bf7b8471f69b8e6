#include "nemesis.h"

#include "chance.h"
#include "heap.h"
#include "operator.h"
#include "pool.h"
#include "referee.h"
#include "tally.h"
#include "timeline.h"

#include <inttypes.h>

#define DRIFT_MAX_PPM 20000

static struct nemesis {
    struct client *const *clients;
    size_t client_count;
    int64_t until;
    int64_t gap_max;
    uint64_t kinds;   /* a bit for each of the faults */
    int timed_faults; /* still to come */
    size_t calls_per_timed_fault;
    bool stalls_renewals;
    struct client *victim; /* of the timed fault that is striking */
} nemesis;

static struct client *some_client(void)
{
    return nemesis.victim ? nemesis.victim : nemesis.clients[chance_below(nemesis.client_count)];
}

/* Mostly near the TTL, where the deadline is decided. */
static int64_t some_duration(void)
{
    const int64_t ttl = some_client()->ttl_s * SECOND;
    return chance_percent(50) ? chance_between(ttl / 3, ttl * 3 / 2)
                              : chance_spread(MILLISECOND, 2 * ttl);
}

static const struct etcd_kv *some_request_key(void)
{
    const struct etcd_kv *kv =
        store.keys.count ? &store.keys.puts[chance_below(store.keys.count)]->event.kv : NULL;
    return kv && kv->lease ? kv : NULL;
}

static void pause_client(void)
{
    struct client *client = some_client();
    tally(TALLY_CLIENT_PAUSED);
    client->stale_steps = (int)chance_below(4);
    client_pause(client, some_duration());
}

static void cut_link(void)
{
    struct host *host = &some_client()->host;
    const int64_t duration = some_duration();
    const size_t members = 1 + chance_below((1U << model.member_count) - 1);
    tally(TALLY_LINK_CUT);
    for (size_t i = 0; i < model.member_count; i++) {
        if (members >> i & 1) {
            TELL(host->name, "is cut off from m%zu for %" PRId64 " ms", i, duration / MILLISECOND);
            host->cut_until[i] = agenda_now() + duration;
        }
    }
}

static void keep_running(void *subject)
{
    struct client *client = subject;
    if (agenda_now() >= nemesis.until || host_defers(&client->host, keep_running, client)) {
        return;
    }
    if (!client->core) {
        client_start(client);
    }
    agenda_in(chance_between(0, SECOND), keep_running, client);
}

static void crash_client(void)
{
    struct client *victim = some_client();
    const int64_t lease = victim->core ? lfi_core_facts(victim->core).lease : 0;
    tally(TALLY_CLIENT_CRASHED);
    client_crash(victim);
    struct client *reaper = nemesis.clients[chance_below(nemesis.client_count)];
    if (lease != 0 && client_is_open(reaper) && agenda_now() >= reaper->host.paused_until) {
        operator_reap(reaper, lease);
    }
}

static void close_client(void)
{
    struct client *client = some_client();
    if (agenda_now() >= client->host.paused_until) {
        tallies[TALLY_CLIENT_CLOSED] += !list_empty(&client->callers);
        client_close(client);
    }
}

static void fail_member(enum member_condition condition)
{
    const size_t member = model.leader && chance_percent(50)
                              ? (size_t)(model.leader - model.members)
                              : chance_below(model.member_count);
    model_fail_member(member, condition, some_duration());
}

static void kill_member(void)
{
    fail_member(CONDITION_KILLED);
}

static void freeze_member(void)
{
    fail_member(CONDITION_FROZEN);
}

static void isolate_member(void)
{
    if (model.member_count > 1) {
        fail_member(CONDITION_ISOLATED);
    }
}

static void revoke_early(void)
{
    const struct etcd_kv *kv = some_request_key();
    if (kv) {
        TELL("etcd", "revokes lease %" PRIx64 " early", (uint64_t)kv->lease);
        tally(TALLY_EARLY_REVOKE);
        store_revoke(store_live_lease(kv->lease), CAUSE_OUTSIDE);
    }
}

static void break_keys(void)
{
    for (const struct etcd_kv *kv; (kv = some_request_key());) {
        TELL("", "someone deletes %s", kv->key.data);
        tally(TALLY_KEY_BROKEN);
        store_delete(kv->key, CAUSE_OUTSIDE);
        if (chance_percent(60)) {
            return;
        }
    }
}

static void delete_replacement(void *subject)
{
    const struct etcd_kv *replaced = subject;
    const struct key_set found = store_range(replaced->key, (struct bytes){0}, NEVER);
    if (found.count > 0 && found.puts[0]->event.kv.lease == 0) {
        store_delete(replaced->key, CAUSE_OUTSIDE);
    }
    /* A restore may bring it back. */
    if (agenda_now() < nemesis.until) {
        agenda_at(nemesis.until, delete_replacement, subject);
    }
}

/* Only its create revision tells the new key from the request's. */
static void replace_key(void)
{
    const struct etcd_kv *kv = some_request_key();
    const struct caller *caller = kv ? caller_of_value(kv->value) : NULL;
    if (kv && !is_transfer_state(kv->value) &&
        (!caller || caller->spec.rule.mode == LF_MODE_EXCLUSIVE)) {
        struct etcd_kv *replaced = pool_take(sizeof *replaced);
        *replaced = *kv;
        TELL("", "someone deletes %s, and puts it again", kv->key.data);
        tally(TALLY_KEY_REPLACED);
        store_delete(kv->key, CAUSE_OUTSIDE);
        store_put(kv->key, bytes_of("put again"), 0);
        agenda_in(some_duration(), delete_replacement, replaced);
    }
}

/* Again and again for a while, so that it falls between two pages. */
static void compact_again(void *subject)
{
    store_compact();
    if (chance_percent(98)) {
        agenda_in(network.latency, compact_again, subject);
    }
}

static void compact(void)
{
    TELL("etcd", "compacts for a while");
    compact_again(NULL);
}

static void restore(void)
{
    if (chance_percent(60)) {
        TELL("etcd", "saves a snapshot at revision %" PRId64, store.revision);
        store_snapshot();
        return;
    }
    const bool new_cluster_id = chance_percent(25);
    model_restore(new_cluster_id, chance_percent(25) ? 1000 : 0);
}

static void fill_database(void)
{
    TELL("etcd", "is full for a while");
    model.full_until = agenda_now() + some_duration() / 4;
}

static void slow_down(void)
{
    model.slowness = some_duration() / 2;
    model.slow_until = agenda_now() + some_duration();
    TELL("etcd", "takes %" PRId64 " ms for each request for a while", model.slowness / MILLISECOND);
}

static void overload(void)
{
    TELL("etcd", "is overloaded for a while");
    model.overloaded_until = agenda_now() + some_duration();
}

static void upset_logins(void)
{
    if (chance_percent(80)) {
        TELL("etcd", "forgets its auth tokens");
        model.token_generation++;
    } else {
        TELL("etcd", "denies every key for a while");
        model.denying_until = agenda_now() + some_duration() / 4;
    }
}

static const struct fault {
    void (*strike)(void);
    int percent; /* of runs */
} faults[] = {
    {pause_client, 50},  {cut_link, 40},      {crash_client, 15},   {close_client, 15},
    {kill_member, 30},   {freeze_member, 30}, {isolate_member, 30}, {model_change_leader, 20},
    {revoke_early, 30},  {break_keys, 35},    {compact, 10},        {restore, 12},
    {fill_database, 10}, {upset_logins, 40},  {replace_key, 15},    {slow_down, 20},
    {overload, 10},
};

#define FAULT_COUNT (sizeof faults / sizeof *faults)

static void strike(void *victim)
{
    if (agenda_now() >= nemesis.until) {
        return;
    }
    size_t kind = 0;
    do {
        kind = chance_below(FAULT_COUNT);
    } while (!(nemesis.kinds >> kind & 1));
    nemesis.victim = victim;
    faults[kind].strike();
    nemesis.victim = NULL;
}

static void keep_striking(void *subject)
{
    strike(NULL);
    /* Some come in bursts, so that one strikes in the middle of the recovery from another. */
    const int64_t gap = chance_percent(25) ? chance_spread(MICROSECOND, 20 * network.latency)
                                           : chance_between(0, nemesis.gap_max);
    if (agenda_now() < nemesis.until) {
        agenda_in(gap, keep_striking, subject);
    }
}

/* A fault at a random time seldom falls inside a round trip, where the races are. */
static void time_fault_to_call(struct client *client, const struct etcd_request *request,
                               struct delivery *delivery)
{
    (void)delivery;
    const bool confirms_renewal = request->op_count == 1 && request->compare_count == 0 &&
                                  request->ops[0].kind == ETCD_OP_RANGE &&
                                  !request->ops[0].range_end.size &&
                                  lfi_core_facts(client->core).lease;
    if (nemesis.stalls_renewals && confirms_renewal && chance_percent(15)) {
        nemesis.victim = client;
        pause_client();
        nemesis.victim = NULL;
    } else if (nemesis.timed_faults > 0 && chance_below(nemesis.calls_per_timed_fault) == 0) {
        nemesis.timed_faults--;
        agenda_in(chance_between(0, 2 * network.latency), strike, client);
    }
}

static int draw_rate(int percent_of_runs, int64_t most)
{
    return chance_percent(percent_of_runs) ? (int)chance_spread(1, most) : 0;
}

static void draw_steady_faults(void)
{
    network.delay_max = chance_spread(4 * network.latency, 4 * SECOND);
    network.drop_percent = draw_rate(35, 15);
    network.delay_percent = draw_rate(60, 40);
    network.reset_percent = draw_rate(35, 15);
    network.repeat_percent = draw_rate(25, 40);
    network.lose_percent = draw_rate(15, 30);
    network.silence_percent = draw_rate(15, 30);
    network.break_percent = draw_rate(30, 30);
    model.stale_read_percent = draw_rate(8, 10);
    model.revoke_race = chance_percent(30) ? 4 * network.latency : 0;
    heap.fail_percent = draw_rate(10, 8);
    network.starve_percent = heap.fail_percent;
}

void nemesis_start(struct client *const *clients, size_t client_count, int64_t until)
{
    nemesis = (struct nemesis){.clients = clients, .client_count = client_count, .until = until};
    for (size_t i = 0; i < client_count; i++) {
        if (chance_percent(60)) {
            const int64_t sign = chance_percent(50) ? 1 : -1;
            clients[i]->drift_ppm =
                sign * min64(chance_between(1, INT64_C(2) * DRIFT_MAX_PPM), DRIFT_MAX_PPM);
            tally(TALLY_CLOCK_DRIFTED);
        }
        agenda_in(0, keep_running, clients[i]);
    }
    if (referee.faultless) {
        return;
    }
    draw_steady_faults();
    for (size_t kind = 0; kind < FAULT_COUNT; kind++) {
        nemesis.kinds |= (uint64_t)chance_percent(faults[kind].percent) << kind;
    }
    nemesis.gap_max = 2 * until / chance_spread(2, 30);
    if (!nemesis.kinds) {
        return;
    }
    agenda_in(chance_between(0, nemesis.gap_max), keep_striking, NULL);
    nemesis.stalls_renewals = chance_percent(15);
    nemesis.timed_faults = draw_rate(70, 30);
    nemesis.calls_per_timed_fault = (size_t)chance_spread(5, 80);
    for (size_t i = 0; i < client_count; i++) {
        clients[i]->intercept = time_fault_to_call;
    }
}
