/* The library's calls for a transfer. The simulator has the faults. */
#include "fixture.h"

#include <string.h>

static struct journaled_candidate stand_transferable(const char *value, lf_event_type first_event)
{
    lf_client *client = open_client();
    struct journaled_candidate candidate = stand(client, "boss", value);
    ck_assert_code(lf_election_set_transferable(candidate.election, true), LF_EINVAL);
    ck_assert_ok(lf_election_resign(candidate.election));
    candidate.journal = new_journal(client);
    ck_assert_ok(lf_client_dispatch(client, 0));
    ck_assert_ok(lf_election_set_callback(candidate.election, journal_add, candidate.journal));
    ck_assert_ok(lf_election_set_transferable(candidate.election, true));
    ck_assert_ok(lf_election_campaign(candidate.election, value, strlen(value)));
    expect(candidate.journal, first_event);
    return candidate;
}

static struct event_journal *start_transfer(const char *value)
{
    struct event_journal *journal = new_journal(open_client());
    ck_assert_ok(
        lf_transfer_async(journal->client, "boss", value, strlen(value), -1, journal_add, journal));
    return journal;
}

static void assert_refused(const char *value, int code, const char *text)
{
    ck_assert_code(
        lf_transfer(open_client(), "boss", value, value ? strlen(value) : 0, PATIENCE_MS, NULL),
        code);
    ck_assert_msg(strstr(lf_last_error(), text), "%s", lf_last_error());
}

START_TEST(the_leader_drains_and_then_the_target_leads)
{
    const struct journaled_candidate leader = stand_transferable("a", LF_EVENT_ELECTED);
    const struct journaled_candidate between = stand_transferable("b", LF_EVENT_WAITING);
    const struct journaled_candidate target = stand_transferable("c", LF_EVENT_WAITING);
    const int64_t token = lf_election_token(leader.election);
    ck_assert_code(lf_election_drained(leader.election, token), LF_EINVAL);

    struct event_journal *asker = start_transfer("c");
    ck_assert_int_eq(expect(leader.journal, LF_EVENT_DRAIN)->token, token);
    ck_assert_ok(lf_election_proclaim(leader.election, token, "a, draining", 11));
    ck_assert_ok(lf_election_drained(leader.election, token));
    ck_assert_int_eq(expect(leader.journal, LF_EVENT_LOST)->loss, LF_LOSS_TRANSFERRED);
    ck_assert_code(lf_election_drained(leader.election, token), LF_ELOST);

    const struct journal_record *done = expect(asker, LF_EVENT_DONE);
    ck_assert_ok(done->code);
    ck_assert_int_gt(done->token, token);
    ck_assert(lf_election_leads(target.election, done->token));
    ck_assert_ok(lf_election_resign(target.election));
    expect(between.journal, LF_EVENT_ELECTED);
    ck_assert_ok(lf_election_resign(between.election));
    expect(leader.journal, LF_EVENT_ELECTED);
}
END_TEST

START_TEST(a_cancel_or_a_close_lets_the_leader_resume)
{
    const struct journaled_candidate leader = stand_transferable("a", LF_EVENT_ELECTED);
    stand_transferable("b", LF_EVENT_WAITING);
    struct event_journal *asker = start_transfer("b");
    const int64_t token = expect(leader.journal, LF_EVENT_DRAIN)->token;
    if (_i) {
        close_client(asker->client);
    } else {
        ck_assert_ok(lf_client_cancel(asker->client, asker));
        ck_assert_code(expect(asker, LF_EVENT_DONE)->code, LF_ECANCELED);
    }
    ck_assert_ok(lf_election_drained(leader.election, token));
    ck_assert_int_eq(expect(leader.journal, LF_EVENT_RESUME)->token, token);
    ck_assert(lf_election_leads(leader.election, token));
}
END_TEST

START_TEST(a_refusal_names_its_cause_and_moves_nothing)
{
    assert_refused(NULL, LF_ENOTFOUND, "nobody leads");
    const struct journaled_candidate leader = stand(open_client(), "boss", "a");
    expect(leader.journal, LF_EVENT_ELECTED);
    assert_refused(NULL, LF_ENOTFOUND, "no other candidate");
    stand_transferable("twin", LF_EVENT_WAITING);
    stand_transferable("twin", LF_EVENT_WAITING);
    stand_transferable("d", LF_EVENT_WAITING);
    const struct stored_keys before = queue_of("boss");

    assert_refused("nobody", LF_ENOTFOUND, "no candidate has the value \"nobody\"");
    assert_refused("twin", LF_EINVAL, "2 candidates have the value \"twin\"");
    assert_refused("d", LF_ECONFLICT, "the leader \"a\"");
    ck_assert_code(lf_transfer(open_client(), "boss", "d", 1, 0, NULL), LF_EINVAL);
    const struct stored_keys after = queue_of("boss");
    ck_assert_uint_eq(after.count, before.count);
    for (size_t i = 0; i < after.count; i++) {
        ck_assert_int_eq(after.at[i].create_revision, before.at[i].create_revision);
    }
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("transfer");
    tcase_add_test(tests, the_leader_drains_and_then_the_target_leads);
    tcase_add_loop_test(tests, a_cancel_or_a_close_lets_the_leader_resume, 0, 2);
    tcase_add_test(tests, a_refusal_names_its_cause_and_moves_nothing);
    return test_run();
}
