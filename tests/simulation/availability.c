/* Scenarios on a cluster that is slow, silent or not up yet. */
#include "checked_observer.h"
#include "scenario.h"
#include "tally.h"

static unsigned sent[ETCD_MEMBER_LIST + 1];
static unsigned puts_sent;

static void count_rpcs(struct client *client, const struct etcd_request *rpc,
                       struct delivery *delivery)
{
    (void)client;
    (void)delivery;
    sent[rpc->method]++;
    puts_sent += rpc->op_count > 0 && rpc->ops[0].kind == ETCD_OP_PUT;
}

static struct client *start_client(int64_t ttl_s)
{
    struct client *client = world_add_client(ttl_s);
    client->intercept = count_rpcs;
    client_start(client);
    return client;
}

static struct caller *wait_for(struct client *client, int64_t timeout)
{
    return caller_start(client, &(struct caller_spec){.names = {"a"}, .timeout = timeout});
}

/* With one member and with three; with a disk that takes 2.2 s, and one that takes 10 s. */
START_TEST(a_slow_cluster_grants_and_gets_each_request_once)
{
    model.member_count = _i % 2 ? 3 : 1;
    model.wants_login = true;
    model.slow_until = NEVER;
    model.slowness = _i < 2 ? 2200 * MILLISECOND : 10 * SECOND;
    const struct caller *caller = wait_for(start_client(60), 60 * SECOND);
    EXPECT_WITHIN(3 * model.slowness + SECOND, caller->hold);
    EXPECT(sent[ETCD_AUTHENTICATE] == 1 && sent[ETCD_LEASE_GRANT] == 1 && puts_sent == 1);
    world_run_for(120 * SECOND);
    /* A late renewal is also asked of the other members, once each. */
    EXPECT(hold_valid(caller->hold) && sent[ETCD_LEASE_KEEPALIVE] <= 8 * model.member_count);
}
END_TEST

/* As when etcd checks many passwords: the login takes long, and one ping gets no turn. */
static void starve_login(struct client *client, const struct etcd_request *rpc,
                         struct delivery *delivery)
{
    count_rpcs(client, rpc, delivery);
    if (rpc->method == ETCD_AUTHENTICATE) {
        delivery->reply_delay = 10 * SECOND;
    } else if (rpc->method == ETCD_MEMBER_LIST && sent[ETCD_MEMBER_LIST] == 1) {
        delivery->reply_delay = NEVER;
    }
}

START_TEST(a_login_that_waits_for_the_processor_is_not_repeated)
{
    model.member_count = 1;
    model.wants_login = true;
    struct client *client = world_add_client(60);
    client->intercept = starve_login;
    client_start(client);
    const struct caller *caller = wait_for(client, 60 * SECOND);
    EXPECT_WITHIN(11 * SECOND, caller->hold);
    EXPECT(sent[ETCD_AUTHENTICATE] == 1);
}
END_TEST

START_TEST(a_slow_link_grants)
{
    model.member_count = _i ? 3 : 1;
    network.latency = 2 * SECOND;
    const struct caller *caller = wait_for(start_client(60), 60 * SECOND);
    EXPECT_WITHIN(40 * SECOND, caller->hold);
    world_run_for(120 * SECOND);
    EXPECT(hold_valid(caller->hold));
    network.latency = MILLISECOND;
}
END_TEST

START_TEST(watches_that_wait_in_line_are_asked_for_once)
{
    static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g", "h"};
    const size_t count = sizeof names / sizeof *names;
    struct client *client = scenario_client();
    model.watch_cost = lfi_conn_patience(lfi_core_conn(client->core));
    for (size_t i = 0; i < count; i++) {
        checked_observer_start(client, names[i]);
    }
    world_run_for(2 * (int64_t)count * model.watch_cost);
    EXPECT(client->host.observer_watches == count);
    EXPECT(client->host.watches_sent == count);
}
END_TEST

START_TEST(a_frozen_member_is_left_within_the_patience)
{
    struct client *client = scenario_client();
    const int64_t patience = lfi_conn_patience(lfi_core_conn(client->core));
    model.leader = &model.members[1];
    model_fail_member(0, CONDITION_FROZEN, 10 * SECOND);
    const struct caller *caller = wait_for(client, 10 * SECOND);
    EXPECT_WITHIN(patience + A_MOMENT, caller->hold);
}
END_TEST

START_TEST(a_wait_covers_an_etcd_that_is_not_up_yet)
{
    model.member_count = 1;
    model_fail_member(0, CONDITION_KILLED, 7 * SECOND);
    const struct caller *caller = wait_for(start_client(10), 20 * SECOND);
    EXPECT_WITHIN(10 * SECOND, caller->hold);
}
END_TEST

static void deny_grpc_at_first(struct client *client, const struct etcd_request *rpc,
                               struct delivery *delivery)
{
    static const struct etcd_reply no_grpc = {.outcome = ETCD_NO_GRPC, .error = "no HTTP/2"};
    count_rpcs(client, rpc, delivery);
    delivery->reset = sent[rpc->method] == 1 && rpc->method != ETCD_LEASE_GRANT;
    delivery->failure = &no_grpc;
}

START_TEST(one_connection_without_grpc_ends_no_wait)
{
    model.member_count = 1;
    struct client *client = world_add_client(10);
    client->intercept = deny_grpc_at_first;
    client_start(client);
    const struct caller *caller = wait_for(client, 10 * SECOND);
    EXPECT_WITHIN(SECOND, caller->hold);
    client->intercept = NULL;
}
END_TEST

/* For each of the shortest TTLs. The referee checks each deadline against what etcd has promised.
 */
START_TEST(old_replies_from_grpc_proxy_move_no_deadline)
{
    model.member_count = 1;
    model.behind_grpc_proxy = true;
    const struct caller *caller = wait_for(start_client(_i), SECOND);
    world_run_for(20 * SECOND);
    EXPECT(hold_valid(caller->hold) && sent[ETCD_LEASE_KEEPALIVE] <= 45);
    model.proxy_lags = true;
    EXPECT_WITHIN(5 * SECOND, caller->loss == LF_LOSS_DEADLINE);
    model.proxy_lags = false;
}
END_TEST

START_TEST(the_shortest_wait_includes_one_try)
{
    const struct caller *first = wait_for(start_client(10), MICROSECOND);
    EXPECT_WITHIN(A_MOMENT, first->hold);
    const struct caller *second = wait_for(start_client(10), MICROSECOND);
    EXPECT_WITHIN(A_MOMENT, second->code == LF_ETIMEDOUT);
}
END_TEST

START_TEST(an_earlier_outage_does_not_cost_a_short_wait_its_try)
{
    model.member_count = 1;
    struct client *client = scenario_client();
    model_fail_member(0, CONDITION_KILLED, SECOND);
    const struct caller *during = wait_for(client, MICROSECOND);
    EXPECT_WITHIN(SECOND / 2, during->code == LF_EUNAVAILABLE);
    world_run_for(2 * SECOND);
    const struct caller *after = wait_for(client, MICROSECOND);
    EXPECT_WITHIN(A_MOMENT, after->hold);
}
END_TEST

/* Once etcd dies during the wait, and once it freezes. */
START_TEST(an_outage_is_not_reported_as_contention)
{
    model.member_count = 1;
    const struct caller *holder = wait_for(start_client(60), SECOND);
    EXPECT_WITHIN(A_MOMENT, holder->hold);
    const struct caller *waiter = wait_for(start_client(60), 8 * SECOND);
    world_run_for(6 * SECOND);
    EXPECT(waiter->announced);
    model_fail_member(0, _i ? CONDITION_FROZEN : CONDITION_KILLED, 10 * SECOND);
    EXPECT_WITHIN(2 * SECOND + A_MOMENT, waiter->code == LF_EUNAVAILABLE);
}
END_TEST

static lf_event_type latest_outage_event;

static void note_outage(struct owner *owner, const struct notice *notice)
{
    (void)owner;
    latest_outage_event = notice->type;
}

/* One member of three is no outage. Two are, whether they are killed or frozen. */
START_TEST(an_idle_client_reports_the_loss_of_quorum)
{
    static struct owner owner = {note_outage, NULL};
    const enum member_condition fault = _i ? CONDITION_FROZEN : CONDITION_KILLED;
    struct client *client = scenario_client();
    client_enter(client);
    lfi_core_report_outages(client->core, &owner);
    client_leave(client);
    model.leader = &model.members[2];
    model_fail_member(0, fault, 30 * SECOND);
    world_run_for(5 * SECOND);
    EXPECT(latest_outage_event == 0);
    model_fail_member(1, fault, 10 * SECOND);
    EXPECT_WITHIN(SCENARIO_TTL, latest_outage_event == LF_EVENT_ETCD_LOST);
    world_run_for(5 * SECOND);
    EXPECT(latest_outage_event == LF_EVENT_ETCD_LOST);
    EXPECT_WITHIN(10 * SECOND, latest_outage_event == LF_EVENT_ETCD_REGAINED);
}
END_TEST

START_TEST(an_observer_doubts_within_a_ttl)
{
    struct client *client = scenario_client();
    const struct checked_observer *checked = checked_observer_start(client, "a");
    world_run_for(3 * SCENARIO_TTL);
    EXPECT(checked->reports == 1 && tallies[TALLY_LEADER_UNKNOWN] == 0);
    for (size_t member = 0; member < model.member_count; member++) {
        model_fail_member(member, CONDITION_FROZEN, 2 * SCENARIO_TTL);
    }
    EXPECT_WITHIN(SCENARIO_TTL, checked->in_doubt);
    EXPECT_WITHIN(3 * SCENARIO_TTL, !checked->in_doubt);
}
END_TEST

void add_availability_scenarios(void)
{
    TCase *tests = scenario_case("availability");
    tcase_add_loop_test(tests, a_slow_cluster_grants_and_gets_each_request_once, 0, 4);
    tcase_add_loop_test(tests, a_slow_link_grants, 0, 2);
    tcase_add_test(tests, watches_that_wait_in_line_are_asked_for_once);
    tcase_add_test(tests, a_frozen_member_is_left_within_the_patience);
    tcase_add_test(tests, a_wait_covers_an_etcd_that_is_not_up_yet);
    tcase_add_loop_test(tests, an_idle_client_reports_the_loss_of_quorum, 0, 2);
    tcase_add_test(tests, an_observer_doubts_within_a_ttl);
    tcase_add_test(tests, a_login_that_waits_for_the_processor_is_not_repeated);
    tcase_add_test(tests, an_earlier_outage_does_not_cost_a_short_wait_its_try);
    tcase_add_test(tests, one_connection_without_grpc_ends_no_wait);
    tcase_add_loop_test(tests, old_replies_from_grpc_proxy_move_no_deadline, 2, 6);
    tcase_add_test(tests, the_shortest_wait_includes_one_try);
    tcase_add_loop_test(tests, an_outage_is_not_reported_as_contention, 0, 2);
}
