/* A member fails at each step of a move of shards. */
#include "scenario.h"
#include "shard_members.h"

#define SHARDS 4

/* More than a move takes, which the test checks. */
#define STEPS 128

enum {
    STRIKES_GIVER = 1,
    FREEZES = 2,
    VARIANTS = 4
};

START_TEST(each_shard_has_one_owner_within_a_ttl)
{
    const int step = _i / VARIANTS;
    shard_members_reset(SHARDS);
    struct shard_member *giver = shard_member_new(scenario_client());
    struct shard_member *taker = shard_member_new(scenario_client());
    giver->drain_max = MILLISECOND;
    shard_member_join(giver);
    EXPECT_WITHIN(SECOND, shard_member_share(giver) == SHARDS);

    shard_member_join(taker);
    for (int i = 0; i < step && !shards_balanced(); i++) {
        world_step(NEVER);
    }
    EXPECT(step < STEPS - 1 || shards_balanced());
    struct shard_member *victim = _i & STRIKES_GIVER ? giver : taker;
    const struct shard_member *survivor = victim == giver ? taker : giver;
    if (_i & FREEZES) {
        client_pause(victim->client, 2 * SCENARIO_TTL);
    } else {
        client_crash(victim->client);
    }
    world_run_for(SCENARIO_TTL + 5 * A_MOMENT);
    EXPECT(shard_member_share(survivor) == SHARDS && shards_all_owned());

    world_run_for(SCENARIO_TTL);
    EXPECT_WITHIN(SCENARIO_TTL, shards_balanced());
}
END_TEST

void add_shard_scenarios(void)
{
    tcase_add_loop_test(scenario_case("shards"), each_shard_has_one_owner_within_a_ttl, 0,
                        STEPS * VARIANTS);
}
