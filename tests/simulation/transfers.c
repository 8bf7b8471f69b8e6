/* Transfers of the lead, with each party stopped at each step. */
#include "operator.h"
#include "scenario.h"

#define TIMEOUT (10 * SCENARIO_TTL)
#define A_TRANSFER (10 * A_MOMENT)

/* In the order of the queue. */
enum {
    LEADER,
    BETWEEN,
    TARGET,
    CANDIDATES
};

static struct caller *candidates[CANDIDATES];
static struct client *asker;

static void stand(int64_t drain_time)
{
    for (size_t i = 0; i < CANDIDATES; i++) {
        const struct caller_spec spec = {
            .names = {"a"}, .campaign = true, .transferable = true, .drain_time = drain_time};
        candidates[i] = scenario_ask(scenario_client(), spec);
    }
    asker = scenario_client();
}

static const struct transfer_outcome *transfer_to(const struct caller *target, int64_t timeout)
{
    return operator_transfer(asker, "a", target ? target->label : NULL, timeout);
}

static bool keeps_first_term(const struct caller *leader)
{
    return hold_valid(leader->hold) && leader->losses == 0;
}

static bool all_stand(void)
{
    return queue_at("a", store.revision).count == CANDIDATES && candidates[LEADER]->request &&
           candidates[BETWEEN]->request && candidates[TARGET]->request;
}

static bool names(const struct transfer_outcome *outcome, const struct caller *culprit)
{
    return outcome->code != 0 && strstr(outcome->error, culprit->label);
}

START_TEST(repeated_transfers_leave_everyone_a_candidate)
{
    stand(0);
    const int turns[] = {TARGET, TARGET, LEADER, BETWEEN, LEADER, TARGET};
    for (size_t i = 0; i < sizeof turns / sizeof *turns; i++) {
        const struct transfer_outcome *outcome = transfer_to(candidates[turns[i]], TIMEOUT);
        EXPECT_WITHIN(A_TRANSFER, outcome->ended);
        EXPECT(outcome->code == 0 && hold_valid(candidates[turns[i]]->hold) && all_stand());
    }
    EXPECT(candidates[TARGET]->grants == 2);
}
END_TEST

START_TEST(of_two_at_once_one_is_refused)
{
    stand(0);
    const struct transfer_outcome *first = transfer_to(NULL, TIMEOUT);
    const struct transfer_outcome *second = transfer_to(NULL, TIMEOUT);
    EXPECT_WITHIN(A_TRANSFER, first->ended && second->ended);
    EXPECT(first->code == 0 && second->code == LF_EBUSY);
    EXPECT(hold_valid(candidates[BETWEEN]->hold) && all_stand());
}
END_TEST

START_TEST(a_frozen_candidate_is_named_and_the_leader_keeps_its_term)
{
    stand(0);
    client_pause(candidates[_i]->client, SCENARIO_TTL / 2);
    const struct transfer_outcome *outcome = transfer_to(candidates[TARGET], SECOND);
    EXPECT_WITHIN(SECOND + A_MOMENT, outcome->ended);
    EXPECT(outcome->code == LF_ETIMEDOUT && names(outcome, candidates[_i]));
    world_run_for(SCENARIO_TTL);
    EXPECT(keeps_first_term(candidates[LEADER]) && all_stand());
    EXPECT(!candidates[LEADER]->hold->draining && !candidates[LEADER]->hold->drained);
}
END_TEST

START_TEST(without_a_target_a_frozen_candidate_is_outwaited)
{
    stand(0);
    client_pause(candidates[BETWEEN]->client, 3 * SCENARIO_TTL);
    const struct transfer_outcome *outcome = transfer_to(NULL, TIMEOUT);
    world_run_for(SCENARIO_TTL / 2);
    EXPECT(keeps_first_term(candidates[LEADER]) && !candidates[LEADER]->hold->drained);
    EXPECT_WITHIN(SCENARIO_TTL, outcome->ended);
    EXPECT(outcome->code == 0 && hold_valid(candidates[TARGET]->hold));
}
END_TEST

START_TEST(the_leader_resumes_if_the_target_or_the_asker_stops_during_the_drain)
{
    stand(SECOND);
    const struct caller *leader = candidates[LEADER];
    const struct transfer_outcome *outcome = transfer_to(candidates[TARGET], TIMEOUT);
    EXPECT_WITHIN(A_TRANSFER, leader->hold->draining);
    client_pause(_i ? asker : candidates[TARGET]->client, 2 * SCENARIO_TTL);
    EXPECT_WITHIN(SECOND, leader->hold->drained);
    EXPECT_WITHIN(SCENARIO_TTL, !leader->hold->drained);
    EXPECT_WITHIN(2 * SCENARIO_TTL, outcome->ended);
    EXPECT(outcome->code != 0 && keeps_first_term(leader));
    EXPECT(_i || names(outcome, candidates[TARGET]));
}
END_TEST

START_TEST(a_drain_may_outlast_the_ttl)
{
    stand(3 * SCENARIO_TTL);
    const struct transfer_outcome *outcome = transfer_to(candidates[TARGET], TIMEOUT);
    world_run_for(3 * SCENARIO_TTL);
    EXPECT(keeps_first_term(candidates[LEADER]));
    EXPECT_WITHIN(A_TRANSFER, outcome->ended);
    EXPECT(outcome->code == 0 && candidates[LEADER]->loss == LF_LOSS_TRANSFERRED);
}
END_TEST

START_TEST(the_timeout_bounds_a_drain_that_does_not_end)
{
    stand(100 * TIMEOUT);
    const struct transfer_outcome *outcome = transfer_to(candidates[TARGET], TIMEOUT);
    EXPECT_WITHIN(TIMEOUT + A_MOMENT, outcome->ended);
    EXPECT(outcome->code == LF_ETIMEDOUT && names(outcome, candidates[LEADER]));
    EXPECT(keeps_first_term(candidates[LEADER]) && all_stand());
}
END_TEST

/* What a client sends in three TTLs, while it waits behind a leader. */
static uint64_t idle_requests(bool campaign)
{
    struct client *client = scenario_client();
    struct caller *caller =
        scenario_ask(client, (struct caller_spec){.names = {"a"}, .campaign = campaign});
    world_run_for(SCENARIO_TTL);
    const uint64_t before = client->host.sent;
    world_run_for(3 * SCENARIO_TTL);
    const uint64_t sent = client->host.sent - before;
    caller_release(caller);
    return sent;
}

START_TEST(a_candidate_that_is_never_called_sends_no_more_than_a_waiter)
{
    scenario_lock(scenario_client(), "a");
    const uint64_t as_waiter = idle_requests(false);
    /* Periods do not divide the measured time evenly. */
    EXPECT(idle_requests(true) <= as_waiter + 1);
}
END_TEST

void add_transfer_scenarios(void)
{
    TCase *tests = scenario_case("transfers");
    tcase_add_test(tests, repeated_transfers_leave_everyone_a_candidate);
    tcase_add_test(tests, of_two_at_once_one_is_refused);
    tcase_add_loop_test(tests, a_frozen_candidate_is_named_and_the_leader_keeps_its_term, 0,
                        CANDIDATES);
    tcase_add_test(tests, without_a_target_a_frozen_candidate_is_outwaited);
    tcase_add_loop_test(tests, the_leader_resumes_if_the_target_or_the_asker_stops_during_the_drain,
                        0, 2);
    tcase_add_test(tests, a_drain_may_outlast_the_ttl);
    tcase_add_test(tests, the_timeout_bounds_a_drain_that_does_not_end);
    tcase_add_test(tests, a_candidate_that_is_never_called_sends_no_more_than_a_waiter);
}
