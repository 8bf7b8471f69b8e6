/* Scenarios distilled from random runs that once failed. */
#include "referee.h"
#include "spectator.h"
#include "stage.h"

#define CROWD 5

/* The leader resigns, and no watch reports that. */
static const struct spectator *mislead_a_spectator(void)
{
    struct wish *leader = stage_lock(stage_client(), "a");
    const struct spectator *spectator = spectator_start(stage_client(), "a");
    EXPECT_WITHIN(A_MOMENT, spectator->reported.token == leader->hold->token);
    network.lose_percent = 100;
    wish_release(leader);
    world_run_for(A_MOMENT);
    network.lose_percent = 0;
    return spectator;
}

START_TEST(an_observer_recovers_though_its_watch_has_the_latest_revision)
{
    const struct spectator *spectator = mislead_a_spectator();
    const struct wish *successor = stage_lock(stage_client(), "a");
    EXPECT_WITHIN(STAGE_TTL, spectator->reported.token == successor->hold->token);
}
END_TEST

START_TEST(an_observer_recovers_though_events_keep_coming)
{
    const struct spectator *spectator = mislead_a_spectator();
    struct client *client = stage_client();
    const struct wish *successor = stage_lock(client, "a");
    for (const int64_t until = agenda_now() + STAGE_TTL; agenda_now() < until;) {
        stage_ask(client, (struct wish_spec){.names = {"a"}, .trying = true});
    }
    EXPECT(spectator->reported.token == successor->hold->token);
}
END_TEST

/* Gives a client that follows a long queue, and has missed that the oldest request has left. */
static struct client *trail_behind(struct rule oldest, struct rule others)
{
    struct wish *holder = stage_ask(stage_client(), (struct wish_spec){.names = {"a"}, oldest});
    struct client *client = stage_client();
    for (int i = 0; i < CROWD; i++) {
        stage_ask(client, (struct wish_spec){.names = {"a"}, others});
    }
    network.silence_percent = 100;
    wish_release(holder);
    world_run_for(A_MOMENT);
    return client;
}

START_TEST(a_try_does_not_fail_on_a_key_that_is_gone)
{
    const struct rule shared = {LF_MODE_SHARED, 0};
    struct client *client = trail_behind((struct rule){LF_MODE_EXCLUSIVE, 0}, shared);
    EXPECT(stage_ask(client, (struct wish_spec){.names = {"a"}, shared, .trying = true})->hold);
}
END_TEST

START_TEST(permits_do_not_conflict_with_a_key_that_is_gone)
{
    struct client *client =
        trail_behind((struct rule){LF_MODE_COUNTED, 2}, (struct rule){LF_MODE_SHARED, 0});
    const struct wish_spec three = {.names = {"a"}, .rule = {LF_MODE_COUNTED, 3}};
    const struct wish *wish = stage_ask(client, three);
    EXPECT(wish->request && wish->announced);
}
END_TEST

START_TEST(members_that_fail_in_turn_do_not_move_the_watches_each_time)
{
    struct client *client = stage_client();
    static const char *const names[CROWD] = {"a", "b", "c", "d", "e"};
    for (int i = 0; i < CROWD; i++) {
        stage_lock(client, names[i]);
    }
    EXPECT_WITHIN(STAGE_TTL, client->host.open_watches == CROWD);
    const uint64_t watches_before = client->host.watches_sent;

    network.reset_percent = 40;
    for (int i = 0; i < 60; i++) {
        wish_start(client, &(struct wish_spec){.names = {names[i % CROWD]}});
        world_run_for(MILLISECOND);
    }
    network.reset_percent = 0;
    world_run_for(10 * A_MOMENT);
    EXPECT(lfi_core_stat(client->core, LF_STAT_MEMBER_CHANGES) > 4);
    EXPECT(client->host.watches_sent - watches_before == UINT64_C(2) * CROWD);
}
END_TEST

/* The referee refuses "cannot reach etcd" in a world without faults. */
START_TEST(a_try_behind_a_backlog_does_not_blame_the_link)
{
    struct client *client = stage_client();
    referee.faultless = true;
    store.page_max = 1;
    network.latency = 20 * MILLISECOND;
    for (int i = 0; i < 40; i++) {
        wish_start(client, &(struct wish_spec){.names = {"a"}});
    }
    const struct wish *last =
        wish_start(client, &(struct wish_spec){.names = {"a"}, .trying = true});
    world_run_for(client->connect_timeout - A_MOMENT);
    EXPECT(last->request);
    EXPECT_WITHIN(SECOND, !last->request);
}
END_TEST

void add_regression_scenarios(void)
{
    TCase *tests = stage_case("regressions");
    tcase_add_test(tests, an_observer_recovers_though_its_watch_has_the_latest_revision);
    tcase_add_test(tests, an_observer_recovers_though_events_keep_coming);
    tcase_add_test(tests, a_try_does_not_fail_on_a_key_that_is_gone);
    tcase_add_test(tests, permits_do_not_conflict_with_a_key_that_is_gone);
    tcase_add_test(tests, members_that_fail_in_turn_do_not_move_the_watches_each_time);
    tcase_add_test(tests, a_try_behind_a_backlog_does_not_blame_the_link);
}
