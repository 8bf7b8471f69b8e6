/* Scenarios for faults that cost progress, not safety. */
#include "checked_observer.h"
#include "core/ops/commit.h"
#include "pool.h"
#include "referee.h"
#include "scenario.h"

#define CROWD 5

/* The leader resigns, and no watch reports that. */
static const struct checked_observer *mislead_an_observer(void)
{
    struct caller *leader = scenario_lock(scenario_client(), "a");
    const struct checked_observer *checked = checked_observer_start(scenario_client(), "a");
    EXPECT_WITHIN(A_MOMENT, checked->reported.token == leader->hold->token);
    network.lose_percent = 100;
    caller_release(leader);
    world_run_for(A_MOMENT);
    network.lose_percent = 0;
    return checked;
}

START_TEST(an_observer_recovers_though_its_watch_has_the_latest_revision)
{
    const struct checked_observer *checked = mislead_an_observer();
    const struct caller *successor = scenario_lock(scenario_client(), "a");
    EXPECT_WITHIN(SCENARIO_TTL, checked->reported.token == successor->hold->token);
}
END_TEST

START_TEST(an_observer_recovers_though_events_keep_coming)
{
    const struct checked_observer *checked = mislead_an_observer();
    struct client *client = scenario_client();
    const struct caller *successor = scenario_lock(client, "a");
    for (const int64_t until = agenda_now() + SCENARIO_TTL; agenda_now() < until;) {
        scenario_ask(client, (struct caller_spec){.names = {"a"}, .trying = true});
    }
    EXPECT(checked->reported.token == successor->hold->token);
}
END_TEST

/* Gives a client that follows a long queue, and has missed that the oldest request has left. */
static struct client *trail_behind(struct lock_rule oldest, struct lock_rule others)
{
    struct caller *holder =
        scenario_ask(scenario_client(), (struct caller_spec){.names = {"a"}, oldest});
    struct client *client = scenario_client();
    for (int i = 0; i < CROWD; i++) {
        scenario_ask(client, (struct caller_spec){.names = {"a"}, others});
    }
    network.silence_percent = 100;
    caller_release(holder);
    world_run_for(A_MOMENT);
    return client;
}

START_TEST(a_try_does_not_fail_on_a_key_that_is_gone)
{
    const struct lock_rule shared = {LF_MODE_SHARED, 0};
    struct client *client = trail_behind((struct lock_rule){LF_MODE_EXCLUSIVE, 0}, shared);
    EXPECT(
        scenario_ask(client, (struct caller_spec){.names = {"a"}, shared, .trying = true})->hold);
}
END_TEST

/* The waiter misses the holder's release, and then learns of a new key with the same name. */
START_TEST(a_key_that_was_made_again_does_not_keep_its_old_place)
{
    struct client *other = scenario_client();
    struct caller *holder = scenario_lock(other, "a");
    struct caller *between[CROWD - 1]; /* so many that a join reads only the newer keys */
    for (size_t i = 0; i < CROWD - 1; i++) {
        between[i] = scenario_lock(scenario_client(), "a");
    }
    struct client *client = scenario_client();
    const struct caller *waiter = scenario_lock(client, "a");
    network.lose_percent = 100;
    caller_release(holder);
    world_run_for(A_MOMENT);
    network.lose_percent = 0;
    scenario_lock(other, "a");
    caller_cancel(scenario_lock(client, "a"));
    for (size_t i = 0; i < CROWD - 1; i++) {
        caller_release(between[i]);
    }
    EXPECT_WITHIN(SCENARIO_TTL, waiter->hold);
}
END_TEST

START_TEST(permits_do_not_conflict_with_a_key_that_is_gone)
{
    struct client *client =
        trail_behind((struct lock_rule){LF_MODE_COUNTED, 2}, (struct lock_rule){LF_MODE_SHARED, 0});
    const struct caller_spec three = {.names = {"a"}, .rule = {LF_MODE_COUNTED, 3}};
    const struct caller *caller = scenario_ask(client, three);
    EXPECT(caller->request && caller->announced);
}
END_TEST

START_TEST(members_that_fail_in_turn_do_not_move_the_watches_each_time)
{
    struct client *client = scenario_client();
    static const char *const names[CROWD] = {"a", "b", "c", "d", "e"};
    for (int i = 0; i < CROWD; i++) {
        scenario_lock(client, names[i]);
    }
    EXPECT_WITHIN(SCENARIO_TTL, client->host.open_watches == CROWD);
    const uint64_t watches_before = client->host.watches_sent;

    network.reset_percent = 40;
    for (int i = 0; i < 60; i++) {
        caller_start(client, &(struct caller_spec){.names = {names[i % CROWD]}});
        world_run_for(MILLISECOND);
    }
    network.reset_percent = 0;
    world_run_for(4 * A_MOMENT);
    EXPECT(lfi_core_facts(client->core).stats[LF_STAT_MEMBER_CHANGES] > 4);
    EXPECT(client->host.watches_sent - watches_before == UINT64_C(2) * CROWD);
}
END_TEST

/* The referee refuses "cannot reach etcd" in a world without faults. */
START_TEST(a_try_behind_a_backlog_does_not_blame_the_link)
{
    struct client *client = scenario_client();
    referee.faultless = true;
    store.page_max = 1;
    network.latency = 20 * MILLISECOND;
    for (int i = 0; i < 40; i++) {
        caller_start(client, &(struct caller_spec){.names = {"a"}});
    }
    const struct caller *last =
        caller_start(client, &(struct caller_spec){.names = {"a"}, .trying = true});
    world_run_for(client->connect_timeout - A_MOMENT);
    EXPECT(last->request);
    EXPECT_WITHIN(SECOND, !last->request);
}
END_TEST

static void lose_renewal_replies(struct client *client, const struct etcd_request *request,
                                 struct delivery *delivery)
{
    (void)client;
    if (request->method == ETCD_LEASE_KEEPALIVE) {
        delivery->reply_delay = NEVER;
    }
}

START_TEST(a_close_just_after_a_loss_revokes_the_lease)
{
    const struct caller *holder = scenario_lock(scenario_client(), "a");
    const struct stored_lease *lease = holder->attempt->lease;
    network.latency = 20 * MILLISECOND;
    holder->client->intercept = lose_renewal_replies;
    EXPECT_WITHIN(SCENARIO_TTL, holder->loss == LF_LOSS_DEADLINE);
    client_close(holder->client);
    EXPECT_WITHIN(SCENARIO_TTL, !holder->client->core);
    EXPECT(lease->gone);
}
END_TEST

START_TEST(a_close_revokes_a_lease_whose_grant_is_under_way)
{
    struct client *client = scenario_client();
    network.latency = 20 * MILLISECOND;
    caller_start(client, &(struct caller_spec){.names = {"a"}});
    EXPECT_WITHIN(A_MOMENT, client->host.open_calls > 0);
    client_close(client);
    EXPECT_WITHIN(SCENARIO_TTL, !client->core);
    EXPECT(store.leases && store.leases->gone);
}
END_TEST

static void put_done(struct operation *operation, int code, const char *error)
{
    (void)error;
    EXPECT(code == 0);
    client_end_operation(operation->context);
}

/* The longest that a fenced write takes, over some periods of polling. */
static int64_t slowest_put(const struct caller *holder)
{
    struct etcd_op put = {.kind = ETCD_OP_PUT, .key = bytes_of("data")};
    int64_t slowest = 0;
    for (const int64_t until = agenda_now() + SCENARIO_TTL; agenda_now() < until;) {
        struct commit commit = {.operation.context = holder->client,
                                .name = "held",
                                .token = holder->hold->token,
                                .steps = {.ops = &put, .op_count = 1}};
        const int64_t began = agenda_now();
        client_submit(holder->client, &commit.operation, OPERATION_COMMIT, put_done);
        EXPECT_WITHIN(2 * SCENARIO_TTL, holder->client->operations == 0);
        slowest = max64(slowest, agenda_now() - began);
    }
    return slowest;
}

/* They write one key, so each takes a round trip. */
START_TEST(commits_do_not_time_out_while_their_queue_moves)
{
    struct client *client = scenario_client();
    const struct caller *holder = scenario_lock(client, "held");
    network.latency = 25 * MILLISECOND;
    struct etcd_op put = {.kind = ETCD_OP_PUT, .key = bytes_of("data")};
    const int64_t began = agenda_now();
    for (int i = 0; i < 100; i++) {
        struct commit *commit = pool_take(sizeof *commit);
        *commit = (struct commit){.operation = {.context = client, .timeout = SECOND},
                                  .name = "held",
                                  .token = holder->hold->token,
                                  .steps = {.ops = &put, .op_count = 1},
                                  .waits_its_turn = true};
        client_submit(client, &commit->operation, OPERATION_COMMIT, put_done);
    }
    EXPECT_WITHIN(20 * SECOND, client->operations == 0);
    EXPECT(agenda_now() - began > 2 * SECOND);
}
END_TEST

/* Once beside observers, and once beside waiters. */
START_TEST(polling_does_not_slow_a_callers_write)
{
    struct client *client = scenario_client();
    struct client *rival = scenario_client();
    const struct caller *holder = scenario_lock(client, "held");
    network.latency = 25 * MILLISECOND;
    const int64_t alone = slowest_put(holder);
    for (int i = 0; i < 1000; i++) {
        const struct caller_spec spec = {.names = {pool_format("n%d", i).data}};
        if (_i == 0) {
            checked_observer_start(client, spec.names[0]);
        } else {
            caller_start(rival, &spec);
            caller_start(client, &spec);
        }
    }
    EXPECT(slowest_put(holder) <= 3 * alone);
    EXPECT(!checked_observer_behind());
}
END_TEST

#define BUYERS 24

static unsigned sold;
static int64_t sale_ends;

static void buy(void *client);

static void release(void *caller)
{
    caller_release(caller);
}

static void buyer_changed(struct caller *caller)
{
    sold += caller->hold != NULL;
    agenda_in(caller->hold ? MILLISECOND : 0, caller->hold ? release : buy,
              caller->hold ? (void *)caller : caller->client);
}

static int64_t buyers_timeout;

static void buy(void *client)
{
    if (agenda_now() < sale_ends) {
        caller_start(client, &(struct caller_spec){.names = {"a"}, .timeout = buyers_timeout})
            ->changed = buyer_changed;
    }
}

static unsigned sell(struct client *const *clients, int client_count, int64_t timeout)
{
    sold = 0;
    buyers_timeout = timeout;
    sale_ends = agenda_now() + 5 * SECOND;
    for (int i = 0; i < BUYERS; i++) {
        agenda_in(i * MILLISECOND, buy, clients[i % client_count]);
    }
    world_run_for(5 * SECOND);
    const unsigned sold_in_time = sold;
    world_finish_callers(5 * SECOND);
    return sold_in_time;
}

/* Once from one client, and once from a client for each buyer. */
START_TEST(short_waits_keep_a_hot_lock_busy)
{
    struct client *clients[BUYERS];
    const int client_count = _i ? BUYERS : 1;
    for (int i = 0; i < client_count; i++) {
        clients[i] = scenario_client();
    }
    network.latency = 40 * MILLISECOND;
    const unsigned with_long_waits = sell(clients, client_count, 3 * SECOND);
    EXPECT(with_long_waits > 50);
    EXPECT(sell(clients, client_count, 300 * MILLISECOND) >= with_long_waits * 8 / 10);
}
END_TEST

START_TEST(a_long_line_of_one_client_keeps_few_keys_and_its_order)
{
    struct client *client = scenario_client();
    struct caller *callers[400];
    for (int i = 0; i < 400; i++) {
        callers[i] = caller_start(client, &(struct caller_spec){.names = {"a"}});
    }
    EXPECT_WITHIN(SECOND, callers[399]->announced);
    for (int i = 0; i < 400; i++) {
        EXPECT_WITHIN(A_MOMENT, callers[i]->hold);
        EXPECT(queue_at("a", store.revision).count <= 252);
        caller_release(callers[i]);
    }
}
END_TEST

START_TEST(a_distant_waiter_sends_little_but_keepalives)
{
    struct caller *holder = scenario_lock(scenario_client(), "a");
    struct caller *next = scenario_lock(scenario_client(), "a");
    const struct caller *distant = scenario_lock(scenario_client(), "a");
    const uint64_t before = distant->client->host.sent;
    world_run_for(9 * SCENARIO_TTL);
    /* 30 keepalives, 10 polls and 3 sweeps. */
    EXPECT(distant->client->host.sent - before <= 45);
    caller_release(next);
    caller_release(holder);
    EXPECT_WITHIN(A_MOMENT, distant->hold);
}
END_TEST

static void land_late(struct client *client, const struct etcd_request *request,
                      struct delivery *delivery)
{
    (void)request;
    *delivery = (struct delivery){.request_delay = 4 * A_MOMENT, .reset = true};
    client->intercept = NULL;
}

START_TEST(a_try_is_not_blocked_by_its_clients_own_late_key)
{
    struct client *client = scenario_client();
    scenario_lock(client, "b");
    client->intercept = land_late;
    caller_release(scenario_lock(client, "a"));
    world_run_for(A_MOMENT);
    EXPECT_WITHIN(SECOND, referee_ownerless_key());
    EXPECT(scenario_ask(client, (struct caller_spec){.names = {"a"}, .trying = true})->hold);
}
END_TEST

void add_regression_scenarios(void)
{
    TCase *tests = scenario_case("regressions");
    tcase_add_test(tests, an_observer_recovers_though_its_watch_has_the_latest_revision);
    tcase_add_test(tests, an_observer_recovers_though_events_keep_coming);
    tcase_add_test(tests, a_try_does_not_fail_on_a_key_that_is_gone);
    tcase_add_test(tests, a_key_that_was_made_again_does_not_keep_its_old_place);
    tcase_add_test(tests, permits_do_not_conflict_with_a_key_that_is_gone);
    tcase_add_test(tests, members_that_fail_in_turn_do_not_move_the_watches_each_time);
    tcase_add_test(tests, a_close_just_after_a_loss_revokes_the_lease);
    tcase_add_test(tests, a_close_revokes_a_lease_whose_grant_is_under_way);
    tcase_add_test(tests, commits_do_not_time_out_while_their_queue_moves);
    tcase_add_loop_test(tests, polling_does_not_slow_a_callers_write, 0, 2);
    tcase_add_loop_test(tests, short_waits_keep_a_hot_lock_busy, 0, 2);
    tcase_add_test(tests, a_long_line_of_one_client_keeps_few_keys_and_its_order);
    tcase_add_test(tests, a_distant_waiter_sends_little_but_keepalives);
    tcase_add_test(tests, a_try_is_not_blocked_by_its_clients_own_late_key);
    tcase_add_test(tests, a_try_behind_a_backlog_does_not_blame_the_link);
}
