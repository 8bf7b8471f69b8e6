/* Campaigns, terms and observers on a healthy cluster. */
#include "fixture.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

static int proclaim(struct journaled_candidate candidate, int64_t token, const char *value)
{
    return lf_election_proclaim(candidate.election, token, value, strlen(value));
}

/* `async` picks the API. */
static int64_t term_of(struct journaled_candidate candidate, int async)
{
    int64_t token = 0;
    if (async) {
        return expect(candidate.journal, LF_EVENT_ELECTED)->token;
    }
    ck_assert_ok(lf_election_wait(candidate.election, PATIENCE_MS, &token));
    return token;
}

static void resign(struct journaled_candidate candidate, int async)
{
    if (async) {
        ck_assert_ok(lf_election_resign_async(candidate.election));
        ck_assert_ok(expect(candidate.journal, LF_EVENT_RELEASED)->code);
    } else {
        ck_assert_ok(lf_election_resign(candidate.election));
    }
}

static struct journaled_candidate stand_behind(const char *value)
{
    struct journaled_candidate candidate = stand(open_client(), "boss", value);
    expect(candidate.journal, LF_EVENT_WAITING);
    return candidate;
}

static void assert_leader(lf_client *client, const char *expected, int64_t term)
{
    char *value = NULL;
    size_t size = 0;
    int64_t token = 0;
    ck_assert_ok(lf_leader_get(client, "boss", &value, &size, &token));
    ck_assert_str_eq(value, expected);
    ck_assert_uint_eq(size, strlen(expected));
    ck_assert_int_eq(token, term);
    free(value);
}

static void assert_observed(struct event_journal *observer, const char *value, int64_t token)
{
    const struct journal_record *record = expect(observer, LF_EVENT_LEADER);
    ck_assert_pstr_eq(record->value, value);
    ck_assert_int_eq(record->token, token);
}

START_TEST(candidates_lead_in_turn_with_rising_tokens)
{
    lf_client *client = open_client();
    ck_assert_code(lf_leader_get(client, "boss", NULL, NULL, NULL), LF_ENOTFOUND);
    const struct journaled_candidate first = stand(open_client(), "boss", "one");
    const int64_t token = term_of(first, _i);
    const struct journaled_candidate second = stand_behind("two");
    const struct journaled_candidate third = stand_behind("three");
    assert_leader(client, "one", token);
    ck_assert(lf_election_leads(first.election, token));
    ck_assert_int_gt(lf_election_remaining_ms(first.election, token), 0);
    ck_assert(!lf_election_leads(second.election, token) && !lf_election_leads(second.election, 0));
    ck_assert_ok(lf_kv_put(client, "boss", token, "data", "x", 1));

    resign(second, _i);
    resign(first, _i);
    ck_assert(!lf_election_leads(first.election, token));
    ck_assert_int_eq(lf_election_remaining_ms(first.election, token), 0);
    const int64_t next = term_of(third, _i);
    ck_assert_int_gt(next, token);
    assert_leader(client, "three", next);
    ck_assert_code(lf_kv_put(client, "boss", token, "data", "y", 1), LF_ESTALE);
    ck_assert_uint_eq(queue_of("boss").count, 1);
    ck_assert_int_eq(lf_client_lease(client), 0);

    ck_assert_ok(lf_election_campaign(first.election, "again", 5));
    resign(third, _i);
    assert_leader(client, "again", term_of(first, _i));
}
END_TEST

static void *wait_for_ever(void *election)
{
    static int code;
    int64_t token = 0;
    code = lf_election_wait(election, -1, &token);
    return &code;
}

START_TEST(a_timeout_leaves_it_standing_and_a_resignation_ends_the_wait)
{
    term_of(stand(open_client(), "boss", "one"), 0);
    const struct journaled_candidate second = stand_behind("two");
    int64_t token = -1;
    ck_assert_code(lf_election_wait(second.election, 0, &token), LF_EBUSY);
    ck_assert_code(lf_election_wait(second.election, 50, &token), LF_ETIMEDOUT);
    ck_assert_int_eq(token, -1);
    ck_assert_uint_eq(queue_of("boss").count, 2);
    ck_assert_code(lf_election_campaign(second.election, "x", 1), LF_EINVAL);

    pthread_t thread;
    void *code = NULL;
    ck_assert_int_eq(pthread_create(&thread, NULL, wait_for_ever, second.election), 0);
    ck_assert_ok(lf_election_resign(second.election));
    pthread_join(thread, &code);
    ck_assert_code(*(int *)code, LF_ECANCELED);
    ck_assert_uint_eq(queue_of("boss").count, 1);
}
END_TEST

START_TEST(a_proclamation_keeps_the_term_and_outlasts_it)
{
    lf_client *client = open_client();
    const struct journaled_candidate leader = stand(client, "boss", "old");
    const int64_t token = term_of(leader, 1);
    ck_assert_ok(proclaim(leader, token, "new"));
    assert_leader(client, "new", token);
    ck_assert_int_eq(queue_of("boss").at[0].lease, lf_client_lease(client));
    ck_assert_code(proclaim(leader, token + 1, "wrong"), LF_ELOST);

    ck_assert_ok(lf_break_now(client, "boss", token));
    expect(leader.journal, LF_EVENT_LOST);
    const int64_t next = term_of(leader, 1);
    ck_assert_code(proclaim(leader, token, "late"), LF_ELOST);
    assert_leader(client, "new", next);
    const struct journaled_candidate waiter = stand_behind("two");
    ck_assert_code(proclaim(waiter, queue_of("boss").at[1].create_revision, "early"), LF_ELOST);
}
END_TEST

START_TEST(a_value_is_any_bytes_up_to_the_limit)
{
    lf_client *client = open_client();
    const struct journaled_candidate leader = stand(client, "boss", "");
    const int64_t token = term_of(leader, 0);
    struct event_journal *observer = observe(client, "boss");
    assert_observed(observer, "", token);
    assert_leader(client, "", token);
    char *value = harness_alloc(LF_ELECTION_VALUE_MAX + 1);
    for (size_t i = 0; i < LF_ELECTION_VALUE_MAX; i++) {
        value[i] = (char)i;
    }
    ck_assert_code(lf_election_proclaim(leader.election, token, value, LF_ELECTION_VALUE_MAX + 1),
                   LF_ELIMIT);
    ck_assert_ok(lf_election_proclaim(leader.election, token, value, LF_ELECTION_VALUE_MAX));
    const struct journal_record *record = expect(observer, LF_EVENT_LEADER);
    ck_assert_uint_eq(record->value_size, LF_ELECTION_VALUE_MAX);
    ck_assert_mem_eq(record->value, value, LF_ELECTION_VALUE_MAX);
}
END_TEST

START_TEST(a_deposed_leader_learns_why_and_stands_again_at_the_back)
{
    lf_client *client = open_client();
    const struct journaled_candidate first = stand(client, "boss", "one");
    const int64_t token = term_of(first, 1);
    const struct journaled_candidate second = stand_behind("two");
    ck_assert(_i ? cluster_revoke(etcd, lf_client_lease(client))
                 : cluster_delete(etcd, queue_of("boss").at[0].key));
    WAIT_UNTIL(!lf_election_leads(first.election, token));
    ck_assert_int_eq(lf_election_loss(first.election),
                     _i ? LF_LOSS_LEASE_GONE : LF_LOSS_KEY_DELETED);
    const struct journal_record *lost = expect(first.journal, LF_EVENT_LOST);
    ck_assert_int_eq(lost->loss, lf_election_loss(first.election));
    ck_assert_int_eq(lost->token, token);
    const int64_t between = term_of(second, 1);
    expect(first.journal, LF_EVENT_WAITING);
    resign(second, 1);
    const int64_t again = term_of(first, 1);
    ck_assert_int_gt(again, between);
    ck_assert_int_eq(lf_election_loss(first.election), lost->loss);
    ck_assert_int_eq(term_of(first, 0), again);
    ck_assert(lf_election_leads(first.election, again) &&
              !lf_election_leads(first.election, token));
}
END_TEST

START_TEST(an_observer_sees_each_change_in_order_and_nothing_else)
{
    lf_client *client = open_client();
    struct event_journal *observer = observe(client, "boss");
    assert_observed(observer, NULL, 0);
    term_of(stand(open_client(), "boss/deputy", "nested"), 0);
    const struct journaled_candidate first = stand(open_client(), "boss", "one");
    const int64_t token = term_of(first, 0);
    const struct journaled_candidate second = stand_behind("two");
    resign(stand_behind("passing"), 0);
    for (int i = 0; i < 20; i++) {
        ck_assert_ok(proclaim(first, token, format_text("one-%d", i)));
    }
    resign(first, 0);
    const int64_t next = term_of(second, 0);
    resign(second, 0);

    assert_observed(observer, "one", token);
    for (int i = 0; i < 20; i++) {
        assert_observed(observer, format_text("one-%d", i), token);
    }
    assert_observed(observer, "two", next);
    assert_observed(observer, NULL, 0);
    ck_assert_code(lf_leader_get(client, "boss", NULL, NULL, NULL), LF_ENOTFOUND);
    ck_assert_int_eq(lf_client_lease(client), 0);
}
END_TEST

START_TEST(readers_of_the_name_are_no_leaders)
{
    lf_client *client = open_client();
    lf_lock *reader = new_lock(client, "boss");
    ck_assert_ok(lf_lock_set_shared(reader, true));
    ck_assert_ok(lf_lock_acquire(reader, 0));
    const struct journaled_candidate candidate = stand_behind("one");
    struct event_journal *observer = observe(open_client(), "boss");
    assert_observed(observer, NULL, 0);
    ck_assert_code(lf_leader_get(client, "boss", NULL, NULL, NULL), LF_ENOTFOUND);
    ck_assert_ok(lf_lock_release(reader));
    assert_observed(observer, "one", term_of(candidate, 0));
}
END_TEST

START_TEST(closing_the_client_ends_the_term_and_hands_over)
{
    lf_client *client = open_client();
    const struct journaled_candidate first = stand(client, "boss", "one");
    int64_t token = term_of(first, 0);
    const struct journaled_candidate second = stand_behind("two");
    close_client(client);
    ck_assert(!lf_election_leads(first.election, token));
    ck_assert_code(lf_election_wait(first.election, -1, &token), LF_ECANCELED);
    ck_assert_int_gt(term_of(second, 0), token);
}
END_TEST

START_TEST(a_thread_leads_term_after_term_without_a_dispatch)
{
    lf_client *client = open_client();
    lf_election *election = NULL;
    ck_assert_ok(lf_election_new(client, "boss", &election));
    ck_assert_ok(lf_election_campaign(election, "one", 3));
    int64_t token = 0;
    for (int term = 0; term < 3; term++) {
        const int64_t before = token;
        ck_assert_ok(lf_election_wait(election, -1, &token));
        ck_assert_int_gt(token, before);
        ck_assert_ok(lf_break_now(client, "boss", token));
        WAIT_UNTIL(!lf_election_leads(election, token));
    }
    struct pollfd source = {.fd = lf_client_fd(client), .events = POLLIN};
    ck_assert_int_eq(poll(&source, 1, 0), 0);
    ck_assert_ok(lf_election_wait(election, -1, &token));
    lf_election_free(election);
    WAIT_UNTIL(queue_of("boss").count == 0);
}
END_TEST

static void serve_one_term(const lf_event *event, void *user)
{
    lf_election **election = user;
    ck_assert_int_eq(lf_event_get_type(event), LF_EVENT_ELECTED);
    ck_assert_str_eq(lf_event_name(event), "boss");
    ck_assert_ok(lf_election_proclaim(*election, lf_event_token(event), "ready", 5));
    ck_assert_ok(lf_election_resign(*election));
    lf_election_free(*election);
    *election = NULL;
}

START_TEST(a_callback_may_proclaim_resign_and_free)
{
    struct event_journal *observer = observe(open_client(), "boss");
    assert_observed(observer, NULL, 0);
    lf_client *client = open_client();
    lf_election *election = NULL;
    ck_assert_ok(lf_election_new(client, "boss", &election));
    ck_assert_ok(lf_election_set_callback(election, serve_one_term, &election));
    ck_assert_ok(lf_election_campaign(election, "starting", 8));
    WAIT_UNTIL(lf_client_dispatch(client, 0) == 0 && !election);
    const struct journal_record *first = expect(observer, LF_EVENT_LEADER);
    ck_assert_str_eq(first->value, "starting");
    assert_observed(observer, "ready", first->token);
    assert_observed(observer, NULL, 0);
}
END_TEST

START_TEST(a_resignation_just_after_a_loss_still_ends_the_campaign)
{
    const struct journaled_candidate leader = stand(open_client(), "boss", "one");
    for (int round = 0; round < 20; round++) {
        const int64_t token = term_of(leader, 0);
        ck_assert_ok(lf_break_now(leader.journal->client, "boss", token));
        sleep_ms(round * INT64_C(4));
        const int code = lf_election_resign(leader.election);
        ck_assert_msg(code == 0 || code == LF_ELOST, "%s", lf_last_error());
        WAIT_UNTIL(queue_of("boss").count == 0);
        ck_assert_ok(lf_election_campaign(leader.election, "one", 3));
    }
}
END_TEST

#define UNDISPATCHED_MAX 1024

struct observed_values {
    int events;
    long newest;
};

static void note_value(const lf_event *event, void *user)
{
    struct observed_values *backlog = user;
    const long value = strtol(lf_event_value(event, NULL), NULL, 10);
    ck_assert_int_gt(value, backlog->newest);
    *backlog = (struct observed_values){backlog->events + 1, value};
}

START_TEST(a_backlog_of_changes_is_bounded_and_ends_with_the_newest)
{
    const struct journaled_candidate leader = stand(open_client(), "boss", "1");
    const int64_t token = term_of(leader, 0);
    lf_client *client = open_client();
    struct observed_values backlog = {0};
    lf_observer *observer = NULL;
    ck_assert_ok(lf_observer_new(client, "boss", note_value, &backlog, &observer));
    WAIT_UNTIL(lf_client_dispatch(client, 0) == 0 && backlog.events == 1);
    const int last = UNDISPATCHED_MAX + 200;
    for (int value = 2; value <= last; value++) {
        ck_assert_ok(proclaim(leader, token, format_text("%d", value)));
    }
    WAIT_UNTIL(lf_client_dispatch(client, 0) == 0 && backlog.newest == last);
    ck_assert_int_ge(backlog.events, UNDISPATCHED_MAX);
    ck_assert_int_lt(backlog.events, last);
    lf_observer_free(observer);
}
END_TEST

START_TEST(calls_out_of_turn_are_refused)
{
    lf_client *client = open_client();
    lf_election *election = NULL;
    lf_observer *observer = NULL;
    ck_assert_code(lf_election_new(client, "", &election), LF_EINVAL);
    ck_assert_code(lf_observer_new(client, "boss", NULL, NULL, &observer), LF_EINVAL);
    ck_assert_ok(lf_election_new(client, "boss", &election));
    int64_t token = 0;
    ck_assert_code(lf_election_wait(election, -1, &token), LF_EINVAL);
    ck_assert_code(lf_election_resign(election), LF_EINVAL);
    ck_assert_code(lf_election_proclaim(election, 1, "x", 1), LF_ELOST);
    ck_assert_code(lf_election_campaign(election, NULL, 1), LF_EINVAL);
    ck_assert_code(lf_election_campaign(election, harness_alloc(LF_ELECTION_VALUE_MAX + 1),
                                        LF_ELECTION_VALUE_MAX + 1),
                   LF_ELIMIT);
    ck_assert_int_eq(lf_client_lease(client), 0);
    lf_election_free(election);
}
END_TEST

/* Together the values pass the limit on a reply's size. */
START_TEST(large_values_below_the_name_do_not_blind_an_observer)
{
    lf_client *client = open_client();
    const struct journaled_candidate leader = stand(client, "boss", "one");
    const int64_t token = term_of(leader, 0);
    put_large_values(client, "boss", token, "boss/data/");
    assert_leader(client, "one", token);
    struct event_journal *observer = observe(open_client(), "boss");
    assert_observed(observer, "one", token);
    ck_assert_ok(proclaim(leader, token, "two"));
    assert_observed(observer, "two", token);
}
END_TEST

#define CANDIDATES 40

START_TEST(an_observer_that_comes_late_knows_every_waiting_candidate)
{
    lf_client *client = open_client();
    struct journaled_candidate candidates[CANDIDATES];
    for (int i = 0; i < CANDIDATES; i++) {
        candidates[i] = stand(client, "boss", format_text("%d", i));
        expect(candidates[i].journal, i == 0 ? LF_EVENT_ELECTED : LF_EVENT_WAITING);
    }
    struct event_journal *observer = observe(open_client(), "boss");
    for (int i = 0; i < CANDIDATES; i++) {
        assert_observed(observer, format_text("%d", i), term_of(candidates[i], 0));
        resign(candidates[i], 0);
    }
    assert_observed(observer, NULL, 0);
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("election");
    tcase_add_loop_test(tests, candidates_lead_in_turn_with_rising_tokens, 0, 2);
    tcase_add_test(tests, a_timeout_leaves_it_standing_and_a_resignation_ends_the_wait);
    tcase_add_test(tests, a_proclamation_keeps_the_term_and_outlasts_it);
    tcase_add_test(tests, a_value_is_any_bytes_up_to_the_limit);
    tcase_add_loop_test(tests, a_deposed_leader_learns_why_and_stands_again_at_the_back, 0, 2);
    tcase_add_test(tests, an_observer_sees_each_change_in_order_and_nothing_else);
    tcase_add_test(tests, readers_of_the_name_are_no_leaders);
    tcase_add_test(tests, closing_the_client_ends_the_term_and_hands_over);
    tcase_add_test(tests, a_thread_leads_term_after_term_without_a_dispatch);
    tcase_add_test(tests, a_callback_may_proclaim_resign_and_free);
    tcase_add_test(tests, a_resignation_just_after_a_loss_still_ends_the_campaign);
    tcase_add_test(tests, a_backlog_of_changes_is_bounded_and_ends_with_the_newest);
    tcase_add_test(tests, calls_out_of_turn_are_refused);
    tcase_add_test(tests, large_values_below_the_name_do_not_blind_an_observer);
    tcase_add_test(tests, an_observer_that_comes_late_knows_every_waiting_candidate);
    return test_run();
}
