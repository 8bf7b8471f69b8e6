#include "shard_trial.h"

#include "chance.h"
#include "operator.h"
#include "pool.h"
#include "shard_members.h"
#include "tally.h"
#include "timeline.h"
#include "world.h"

/* Longer than any periodic read, and than the wait for a taker. */
#define QUIET_TIME (7 * SECOND)

static struct trial {
    int shard_count;
    int64_t churn_until;
    bool keeps_members; /* those that are out join again */
    bool has_stuck_member;
} trial;

static void churn(struct shard_member *member)
{
    if (chance_percent(4)) {
        shard_member_leave(member);
    } else if (chance_percent(2)) {
        shard_member_abandon(member);
    } else if (!referee.faultless && chance_percent(3)) {
        const size_t shard = chance_below((size_t)trial.shard_count);
        operator_break(member->client, pool_format(GROUP_NAME "/%zu", shard).data, false);
    }
}

static void live(void *subject)
{
    struct shard_member *member = subject;
    struct client *client = member->client;
    if (!trial.keeps_members || host_defers(&client->host, live, member)) {
        return;
    }
    if (!client->core && agenda_now() >= trial.churn_until) {
        client_start(client);
    }
    if (client_is_open(client) && !member->group) {
        shard_member_join(member);
    } else if (client_is_open(client) && agenda_now() < trial.churn_until) {
        churn(member);
    }
    agenda_in(chance_between(0, SECOND / 2), live, member);
}

/* Runs until the group is as it should be, and has written nothing for a while. */
static void settle(int64_t patience)
{
    const int64_t limit = agenda_now() + patience + 2 * QUIET_TIME;
    bool settled = false;
    while (!settled && agenda_now() < limit && !timeline_violation()) {
        const int64_t revision = store.revision;
        world_run_for(QUIET_TIME);
        settled = store.revision == revision &&
                  (trial.has_stuck_member ? shards_all_owned() : shards_balanced());
    }
    REQUIRE(settled, "the faults have stopped, but the group does not settle");
    tally(TALLY_SHARDS_SETTLED);
}

/* As an operator does after a restore. Until then, clients refuse tokens that would repeat. */
static void advance_revision(struct client *const *clients, size_t client_count)
{
    for (size_t i = 0; i < client_count; i++) {
        struct core *core = clients[i]->core;
        while (core && store.revision <= lfi_conn_spent_revision(lfi_core_conn(core))) {
            store_put(bytes_of("advance"), bytes_of(""), 0);
        }
    }
}

static int sum_of_gains(struct shard_member *const *members, size_t count)
{
    int gains = 0;
    for (size_t i = 0; i < count; i++) {
        gains += members[i]->gains;
    }
    return gains;
}

static void check_fewest_moves(struct shard_member *const *members, size_t count)
{
    struct shard_member *member = members[chance_below(count)];
    const int share = shard_member_share(member);
    int gains = sum_of_gains(members, count);
    shard_member_leave(member);
    settle(0);
    REQUIRE(sum_of_gains(members, count) == gains + share,
            "a leave moves more than the leaver's shards");

    gains = sum_of_gains(members, count);
    shard_member_join(member);
    settle(0);
    REQUIRE(sum_of_gains(members, count) == gains + shard_member_share(member),
            "a join moves more than the newcomer's shards");
}

void shard_trial_run(struct client *const *clients, size_t client_count, int64_t duration,
                     int64_t patience)
{
    trial = (struct trial){.churn_until = duration, .keeps_members = true};
    trial.shard_count = (int)chance_spread(1, GROUP_SHARDS_MAX);
    trial.has_stuck_member = client_count > 1 && chance_percent(15);
    shard_members_reset(trial.shard_count);
    TELL("", "the group has %d shards", trial.shard_count);
    struct shard_member **members = pool_take(client_count * sizeof(struct shard_member *));
    for (size_t i = 0; i < client_count; i++) {
        members[i] = shard_member_new(clients[i]);
        members[i]->drain_max = chance_spread(MICROSECOND, SECOND);
        members[i]->stuck = trial.has_stuck_member && i == 0;
        agenda_in(chance_between(0, duration), live, members[i]);
    }
    world_run_for(duration);
    world_heal();
    /* A pause, or a dead member's lease, may outlast a quiet time. */
    world_run_for(patience);
    advance_revision(clients, client_count);
    settle(patience);
    trial.keeps_members = false;
    if (referee.faultless && !store.page_max && !trial.has_stuck_member && client_count > 1) {
        check_fewest_moves(members, client_count);
    }
}
