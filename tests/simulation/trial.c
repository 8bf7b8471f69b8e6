#include "trial.h"

#include "chance.h"
#include "nemesis.h"
#include "shard_trial.h"
#include "timeline.h"
#include "workload.h"
#include "world.h"

#include <inttypes.h>

#define CLIENTS_MAX 5
#define TTL_MAX_S 6

/* One seed in so many runs a group of shards in place of the usual callers. */
#define SEEDS_PER_SHARD_TRIAL 10

/* For the last pause to end, and for the leases of the dead to run out after an election. */
#define RECOVERY (4 * SECOND * TTL_MAX_S)

/* After an outage, a client may wait this long before it takes a login for lost. */
#define LOST_LOGIN (50 * SECOND)

static void draw_cluster(void)
{
    referee.faultless = chance_percent(8);
    model.member_count = chance_percent(15) ? 1 : MODEL_MEMBERS_MAX;
    model.election_timeout = chance_spread(SECOND / 10, SECOND);
    model.expiry_delay = chance_percent(60) ? 0 : chance_between(0, SECOND / 2);
    model.wants_login = chance_percent(20);
    network.latency = chance_spread(200 * MICROSECOND, 20 * MILLISECOND);
    store.page_max = chance_percent(15) ? chance_between(1, 6) : 0;
    TELL("etcd", "has %zu members, at most %" PRId64 " us away%s", model.member_count,
         network.latency / MICROSECOND, referee.faultless ? ", and no faults" : "");
}

const char *trial_run(uint64_t seed)
{
    world_begin(seed);
    draw_cluster();
    struct client *clients[CLIENTS_MAX];
    const size_t client_count = 1 + chance_below(CLIENTS_MAX);
    const int64_t ttl_s = chance_spread(1, TTL_MAX_S);
    for (size_t i = 0; i < client_count; i++) {
        clients[i] = world_add_client(chance_percent(80) ? ttl_s : chance_between(1, TTL_MAX_S));
        clients[i]->connect_timeout = chance_between(2 * SECOND, 5 * SECOND);
    }
    const int64_t duration = chance_spread(SECOND / 4, 8 * ttl_s * SECOND);
    nemesis_start(clients, client_count, duration);
    if (seed % SEEDS_PER_SHARD_TRIAL == 0) {
        shard_trial_run(clients, client_count, duration, RECOVERY);
    } else {
        const int64_t work_left = workload_start(clients, client_count, duration);
        world_run_for(duration);
        world_heal();
        world_finish_callers(RECOVERY + work_left + (model.wants_login ? LOST_LOGIN : 0));
    }
    world_run_for(referee.faultless ? 0 : network.delay_max);
    world_come_to_rest();
    world_close();
    world_end();
    return timeline_violation();
}
