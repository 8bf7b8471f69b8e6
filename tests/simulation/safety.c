/* One scenario for each rule that safety rests on. */
#include "operator.h"
#include "scenario.h"
#include "tally.h"

static void drop_keepalives(struct client *client, const struct etcd_request *request,
                            struct delivery *delivery)
{
    (void)client;
    if (request->method == ETCD_LEASE_KEEPALIVE) {
        delivery->request_delay = NEVER;
    }
}

static void delay_last_keepalive(struct client *client, const struct etcd_request *request,
                                 struct delivery *delivery)
{
    if (request->method == ETCD_LEASE_KEEPALIVE) {
        delivery->reply_delay = SCENARIO_TTL / 5;
        client->intercept = drop_keepalives;
    }
}

static void delay_grant_replies(struct client *client, const struct etcd_request *request,
                                struct delivery *delivery)
{
    (void)client;
    if (request->method == ETCD_LEASE_GRANT) {
        delivery->reply_delay = SCENARIO_TTL / 10;
    }
}

static void drop_everything(struct client *client, const struct etcd_request *request,
                            struct delivery *delivery)
{
    (void)client;
    (void)request;
    delivery->request_delay = NEVER;
}

static void drop_sweeps(struct client *client, const struct etcd_request *request,
                        struct delivery *delivery)
{
    (void)client;
    if (request->method == ETCD_LEASE_TIME_TO_LIVE) {
        delivery->request_delay = NEVER;
    }
}

static void land_late(struct client *client, const struct etcd_request *request,
                      struct delivery *delivery)
{
    (void)request;
    *delivery = (struct delivery){.request_delay = SECOND, .reset = true};
    client->intercept = NULL;
}

static void repeat_late(struct client *client, const struct etcd_request *request,
                        struct delivery *delivery)
{
    (void)request;
    delivery->repeat_delay = SECOND;
    client->intercept = NULL;
}

static void reset_then_repeat_late(struct client *client, const struct etcd_request *request,
                                   struct delivery *delivery)
{
    land_late(client, request, delivery);
    client->intercept = repeat_late;
}

/* The reply to a renewal's read is taken up, and then the thread stalls. */
static void stall_in_renewal(struct client *client, const struct etcd_request *request,
                             struct delivery *delivery)
{
    (void)delivery;
    if (request->method == ETCD_TXN) {
        client->stale_steps = 2;
        client_pause(client, SCENARIO_TTL * 3 / 4);
        client->intercept = NULL;
    }
}

static void cut_off(struct client *client, size_t first_member)
{
    for (size_t member = first_member; member < model.member_count; member++) {
        client->host.cut_until[member] = agenda_now() + 4 * SCENARIO_TTL;
    }
}

/* The holder hears nothing more, and has stopped by the time that a rival holds. */
static void expect_to_stop_in_time(struct caller *holder)
{
    cut_off(holder->client, 0);
    const struct caller *rival = scenario_lock(scenario_client(), "a");
    EXPECT_WITHIN(2 * SCENARIO_TTL, rival->hold);
    EXPECT(holder->losses == 1 && holder->loss == LF_LOSS_DEADLINE);
}

START_TEST(a_deadline_counts_from_the_sending_of_the_renewal)
{
    struct caller *holder = scenario_lock(scenario_client(), "a");
    const int64_t deadline = holder->hold->deadline;
    holder->client->intercept = delay_last_keepalive;
    EXPECT_WITHIN(SCENARIO_TTL, holder->hold->deadline > deadline);
    expect_to_stop_in_time(holder);
}
END_TEST

START_TEST(a_deadline_counts_from_the_sending_of_the_grant)
{
    struct client *client = scenario_client();
    client->intercept = delay_grant_replies;
    struct caller *holder = scenario_lock(client, "a");
    EXPECT_WITHIN(SECOND, holder->hold);
    expect_to_stop_in_time(holder);
}
END_TEST

START_TEST(the_margin_covers_a_slow_clock)
{
    struct client *client = world_add_client(60);
    client->drift_ppm = -20000;
    client_start(client);
    world_run_for(A_MOMENT);
    const struct caller *holder = scenario_lock(client, "a");
    client->intercept = drop_everything;
    const struct caller *rival = scenario_lock(scenario_client(), "a");
    EXPECT_WITHIN(61 * SECOND, rival->hold);
    EXPECT(holder->loss == LF_LOSS_DEADLINE);
}
END_TEST

START_TEST(a_cut_off_leader_renews_nothing)
{
    const struct caller *holder = scenario_lock(scenario_client(), "a");
    const int64_t deadline = holder->hold->deadline;
    cut_off(holder->client, 1);
    model_fail_member(0, CONDITION_ISOLATED, 3 * SCENARIO_TTL);
    world_run_for(SCENARIO_TTL * 3 / 4);
    EXPECT(holder->hold && holder->hold->deadline == deadline);
    EXPECT_WITHIN(SCENARIO_TTL / 4, holder->loss == LF_LOSS_DEADLINE);
}
END_TEST

/* It acknowledges the keepalive on waking, and serves the read once it has caught up. */
START_TEST(a_woken_leader_renews_nothing)
{
    const struct caller *holder = scenario_lock(scenario_client(), "a");
    cut_off(holder->client, 1);
    model_fail_member(0, CONDITION_FROZEN, SCENARIO_TTL * 4 / 10);
    world_run_for(SCENARIO_TTL);
    EXPECT(model.term == 3 && hold_valid(holder->hold));
}
END_TEST

/* A distant waiter does not confirm its renewals, so it takes this leader's word for a while. */
START_TEST(an_unconfirmed_renewal_grants_nothing)
{
    struct caller *holder = scenario_lock(scenario_client(), "a");
    struct caller *next = scenario_lock(scenario_client(), "a");
    const struct caller *distant = scenario_lock(scenario_client(), "a");
    model.members[0].deposed_in = model.term - 1;
    model.members[0].deposed_until = agenda_now() + SCENARIO_TTL * 4 / 10;
    world_run_for(SCENARIO_TTL / 2);
    const uint64_t false_renewals = tallies[TALLY_FALSE_RENEWAL];
    caller_release(next);
    caller_release(holder);
    /* The referee checks the deadline against what the real leader has promised. */
    EXPECT_WITHIN(SCENARIO_TTL, distant->hold);
    EXPECT(false_renewals > 0);
}
END_TEST

START_TEST(a_keepalive_that_races_a_revoke_renews_nothing)
{
    const struct caller *holder = scenario_lock(scenario_client(), "a");
    const struct hold *hold = holder->hold;
    const int64_t deadline = hold->deadline;
    world_run_for(4 * A_MOMENT);
    holder->client->intercept = drop_sweeps;
    network.silence_percent = 100;
    model.revoke_race = SCENARIO_TTL;
    store_revoke(store_live_lease(hold->attempt->lease->id), CAUSE_OUTSIDE);
    EXPECT_WITHIN(SCENARIO_TTL / 2, holder->losses == 1);
    EXPECT(hold->deadline == deadline);
}
END_TEST

START_TEST(a_pause_past_the_deadline_is_a_loss_reported_once)
{
    const struct caller *holder = scenario_lock(scenario_client(), "a");
    const struct caller *rival = scenario_lock(scenario_client(), "a");
    const struct hold *hold = holder->hold;
    client_pause(holder->client, 2 * SCENARIO_TTL);
    EXPECT_WITHIN(SCENARIO_TTL, rival->hold);
    EXPECT(!hold_valid(hold) && rival->hold->token > hold->token);
    world_run_for(3 * SCENARIO_TTL);
    EXPECT(holder->losses == 1 && holder->loss == LF_LOSS_DEADLINE);
}
END_TEST

/* The renewal is good, but the holder may have seen the old deadline pass in the meantime. */
START_TEST(a_late_renewal_revives_no_hold)
{
    const struct caller *holder = scenario_lock(scenario_client(), "a");
    world_run_for(4 * A_MOMENT);
    const struct hold *hold = holder->hold;
    holder->client->intercept = stall_in_renewal;
    EXPECT_WITHIN(2 * SCENARIO_TTL, holder->losses == 1);
    EXPECT(hold->seen_expired);
}
END_TEST

START_TEST(a_holder_hears_at_once_that_its_key_is_gone)
{
    const struct caller *holder = scenario_lock(scenario_client(), "a");
    world_run_for(4 * A_MOMENT);
    scenario_break(holder);
    EXPECT_WITHIN(A_MOMENT, holder->loss == LF_LOSS_KEY_DELETED);
}
END_TEST

/* The renewal reads only the client's oldest key, so this is left to the periodic read. */
START_TEST(a_holder_with_a_silent_watch_hears_within_a_renewal_period)
{
    struct client *client = scenario_client();
    const struct caller *oldest = scenario_lock(client, "b");
    const struct caller *holder = scenario_lock(client, "a");
    world_run_for(4 * A_MOMENT);
    network.silence_percent = 100;
    scenario_break(holder);
    EXPECT_WITHIN(SCENARIO_TTL / 3, holder->loss == LF_LOSS_KEY_DELETED);
    EXPECT(hold_valid(oldest->hold));
}
END_TEST

/* Once for the key that renewals read, and once for another. The referee sees to the deadline. */
START_TEST(a_broken_holder_with_a_silent_watch_stops_before_its_successor)
{
    static const char *const names[] = {"a", "b"};
    struct client *client = scenario_client();
    const struct caller *holders[] = {scenario_lock(client, "a"), scenario_lock(client, "b")};
    struct client *other = scenario_client();
    const struct caller *successor = scenario_lock(other, names[_i]);
    world_run_for(4 * A_MOMENT);
    network.silence_percent = 100;
    operator_break(other, names[_i], false);
    EXPECT_WITHIN(SCENARIO_TTL / 3, holders[_i]->loss == LF_LOSS_KEY_DELETED);
    EXPECT(!successor->hold);
    EXPECT_WITHIN(2 * SCENARIO_TTL, successor->hold);
    EXPECT(hold_valid(holders[1 - _i]->hold));
}
END_TEST

static void drop_checks_of_b(struct client *client, const struct etcd_request *rpc,
                             struct delivery *delivery)
{
    (void)client;
    if (rpc->op_count > 0 && rpc->ops[0].key.data[0] == 'b') {
        delivery->request_delay = NEVER;
    }
}

START_TEST(renewals_do_not_keep_a_hold_whose_key_cannot_be_checked)
{
    struct client *client = scenario_client();
    const struct caller *holders[] = {scenario_lock(client, "a"), scenario_lock(client, "b")};
    client->intercept = drop_checks_of_b;
    EXPECT_WITHIN(SCENARIO_TTL, holders[1]->loss == LF_LOSS_DEADLINE);
    EXPECT(hold_valid(holders[0]->hold));
    client->intercept = NULL;
}
END_TEST

/* Once for the key that renewals read, and once for another. */
START_TEST(a_key_that_is_made_again_hides_no_loss)
{
    struct client *client = scenario_client();
    const struct caller *holders[] = {scenario_lock(client, "a"), scenario_lock(client, "b")};
    const struct attempt *attempt = holders[_i]->attempt;
    world_run_for(4 * A_MOMENT);
    network.silence_percent = 100;
    scenario_break(holders[_i]);
    store_put(attempt->keys[0], bytes_of("put again"), attempt->lease->id);
    EXPECT_WITHIN(SCENARIO_TTL / 3, holders[_i]->loss == LF_LOSS_KEY_DELETED);
    EXPECT(hold_valid(holders[!_i]->hold));
}
END_TEST

START_TEST(a_release_tells_that_its_key_was_made_again)
{
    struct caller *holder = scenario_lock(scenario_client(), "a");
    scenario_break(holder);
    store_put(holder->attempt->keys[0], bytes_of("put again"), holder->attempt->lease->id);
    caller_release(holder);
    EXPECT_WITHIN(A_MOMENT, holder->code == LF_ELOST);
}
END_TEST

START_TEST(events_after_a_gap_grant_nothing)
{
    struct caller *holder = scenario_lock(scenario_client(), "a");
    const struct caller *waiter = scenario_lock(scenario_client(), "a");
    const struct caller *next = scenario_lock(scenario_client(), "a");
    waiter->client->intercept = drop_everything;
    network.break_percent = 100;
    scenario_break(waiter);
    world_run_for(4 * A_MOMENT);
    network.break_percent = 0;
    caller_release(holder);
    EXPECT_WITHIN(A_MOMENT, next->hold);
    world_run_for(A_MOMENT);
    EXPECT(waiter->grants == 0);
}
END_TEST

/* Its client sees its own release, so only a look at the waiter's key shows what happened. */
START_TEST(a_waiter_whose_key_is_gone_is_not_granted)
{
    struct client *client = scenario_client();
    struct caller *holder = scenario_lock(client, "a");
    const struct caller *waiter = scenario_lock(client, "a");
    const struct caller *next = scenario_lock(scenario_client(), "a");
    network.silence_percent = 100;
    scenario_break(waiter);
    caller_release(holder);
    EXPECT_WITHIN(SCENARIO_TTL, next->hold);
    EXPECT(waiter->grants == 0);
}
END_TEST

START_TEST(requests_of_one_client_never_tie)
{
    struct client *client = scenario_client();
    const struct caller_spec spec = {.names = {"a"}};
    struct caller *first = caller_start(client, &spec);
    const struct caller *second = caller_start(client, &spec);
    world_run_for(A_MOMENT);
    EXPECT(first->hold && !second->hold);
    const int64_t token = first->hold->token;
    caller_release(first);
    EXPECT_WITHIN(A_MOMENT, second->hold);
    EXPECT(second->hold->token > token);
}
END_TEST

START_TEST(a_put_that_lands_after_its_clean_up_is_swept)
{
    struct client *client = scenario_client();
    scenario_lock(client, "b");
    world_run_for(4 * A_MOMENT);
    client->intercept = land_late;
    struct caller *caller = caller_start(client, &(struct caller_spec){.names = {"a"}});
    EXPECT_WITHIN(A_MOMENT, caller->hold);
    caller_release(caller);
    world_run_for(A_MOMENT);
    EXPECT(!referee_ownerless_key());
    EXPECT_WITHIN(SECOND, referee_ownerless_key());
    const struct caller *rival = scenario_lock(scenario_client(), "a");
    EXPECT_WITHIN(SCENARIO_TTL / 2, rival->hold);
}
END_TEST

/* Once after a clean release, and once after a release that was in doubt. */
START_TEST(a_late_delete_spares_the_next_request)
{
    struct client *client = scenario_client();
    struct caller *first = scenario_lock(client, "a");
    client->intercept = _i == 0 ? repeat_late : reset_then_repeat_late;
    caller_release(first);
    EXPECT_WITHIN(A_MOMENT, !first->request);
    const struct caller *second = scenario_lock(client, "a");
    world_run_for(SCENARIO_TTL);
    EXPECT(hold_valid(second->hold));
}
END_TEST

/* Once with the old cluster id and a lower revision, once with a new id. */
START_TEST(a_restore_ends_every_hold)
{
    struct client *client = scenario_client();
    const struct caller *holder = scenario_lock(client, "a");
    store_snapshot();
    if (_i == 0) {
        scenario_lock(client, "b");
    }
    model_restore(_i == 1, 0);
    EXPECT_WITHIN(SCENARIO_TTL, holder->loss == LF_LOSS_CLUSTER_CHANGED);
}
END_TEST

/* The snapshot is older than the lease, so the first sign of the restore is that the lease is gone.
 * Once a renewal finds that out, and once a new request. */
START_TEST(after_a_restore_no_token_is_lower_than_before)
{
    struct client *client = scenario_client();
    store_snapshot();
    for (int i = 0; i < 20; i++) {
        store_put(bytes_of("other"), bytes_of(""), 0);
    }
    const struct caller *leader =
        scenario_ask(client, (struct caller_spec){.names = {"a"}, .campaign = true});
    const int64_t token = leader->hold->token;
    model_restore(false, 0);
    if (_i == 1) {
        caller_start(client, &(struct caller_spec){.names = {"b"}});
    }
    EXPECT_WITHIN(SCENARIO_TTL, !leader->request);
    EXPECT(leader->loss == LF_LOSS_CLUSTER_CHANGED && leader->grants == 1 &&
           leader->code == LF_ESTALE);
    while (store.revision < token) {
        store_put(bytes_of("other"), bytes_of(""), 0);
    }
    EXPECT(scenario_lock(client, "a")->hold);
}
END_TEST

#define LONG_QUEUE 20

/* The oldest is exclusive, and the others have that rule. */
static void line_up(struct client *client, struct lock_rule rule, struct caller **callers)
{
    callers[0] = caller_start(client, &(struct caller_spec){.names = {"a"}});
    for (int i = 1; i < LONG_QUEUE; i++) {
        callers[i] = caller_start(client, &(struct caller_spec){.names = {"a"}, rule});
    }
    world_run_for(3 * A_MOMENT);
}

static void let_go(struct caller *const *callers, int from, int to)
{
    for (int i = from; i < to; i++) {
        caller_abandon(callers[i]);
    }
    world_run_for(A_MOMENT);
}

/* The newest keys block an exclusive waiter, and would all admit a shared one. */
START_TEST(a_waiter_that_read_only_the_newest_keys_overtakes_no_older_one)
{
    const struct lock_rule rule = {_i ? LF_MODE_SHARED : LF_MODE_EXCLUSIVE, 0};
    struct client *crowd = scenario_client();
    struct client *client = scenario_client();
    struct caller *others[LONG_QUEUE];
    line_up(crowd, rule, others);
    struct caller *first = scenario_ask(client, (struct caller_spec){.names = {"a"}});
    struct caller *behind[LONG_QUEUE];
    line_up(crowd, rule, behind);
    const uint64_t reads_ahead = tallies[TALLY_READ_AHEAD];
    let_go(others, 0, LONG_QUEUE);
    EXPECT(first->hold && tallies[TALLY_READ_AHEAD] > reads_ahead);

    const uint64_t newest_reads = tallies[TALLY_NEWEST_READ];
    caller_release(first);
    const struct caller *second = scenario_ask(client, (struct caller_spec){.names = {"a"}, rule});
    EXPECT(tallies[TALLY_NEWEST_READ] == newest_reads + 1);
    let_go(behind, 1, LONG_QUEUE);
    EXPECT(behind[0]->hold && !second->hold);
    let_go(behind, 0, 1);
    EXPECT(second->hold);
}
END_TEST

void add_safety_scenarios(void)
{
    TCase *tests = scenario_case("safety");
    tcase_add_test(tests, a_deadline_counts_from_the_sending_of_the_renewal);
    tcase_add_test(tests, a_deadline_counts_from_the_sending_of_the_grant);
    tcase_add_test(tests, the_margin_covers_a_slow_clock);
    tcase_add_test(tests, a_cut_off_leader_renews_nothing);
    tcase_add_test(tests, a_woken_leader_renews_nothing);
    tcase_add_test(tests, an_unconfirmed_renewal_grants_nothing);
    tcase_add_test(tests, a_keepalive_that_races_a_revoke_renews_nothing);
    tcase_add_test(tests, a_pause_past_the_deadline_is_a_loss_reported_once);
    tcase_add_test(tests, a_late_renewal_revives_no_hold);
    tcase_add_test(tests, a_holder_hears_at_once_that_its_key_is_gone);
    tcase_add_test(tests, a_holder_with_a_silent_watch_hears_within_a_renewal_period);
    tcase_add_loop_test(tests, a_key_that_is_made_again_hides_no_loss, 0, 2);
    tcase_add_loop_test(tests, a_broken_holder_with_a_silent_watch_stops_before_its_successor, 0,
                        2);
    tcase_add_test(tests, renewals_do_not_keep_a_hold_whose_key_cannot_be_checked);
    tcase_add_test(tests, a_release_tells_that_its_key_was_made_again);
    tcase_add_test(tests, events_after_a_gap_grant_nothing);
    tcase_add_test(tests, a_waiter_whose_key_is_gone_is_not_granted);
    tcase_add_test(tests, requests_of_one_client_never_tie);
    tcase_add_test(tests, a_put_that_lands_after_its_clean_up_is_swept);
    tcase_add_loop_test(tests, a_late_delete_spares_the_next_request, 0, 2);
    tcase_add_loop_test(tests, a_restore_ends_every_hold, 0, 2);
    tcase_add_loop_test(tests, after_a_restore_no_token_is_lower_than_before, 0, 2);
    tcase_add_loop_test(tests, a_waiter_that_read_only_the_newest_keys_overtakes_no_older_one, 0,
                        2);
}
