/* What a daemon can learn of etcd, of its leader, and of those who wait for its lock. */
#include "fixture.h"

START_TEST(an_idle_client_hears_when_etcd_is_lost_and_regained)
{
    const struct remote remote = open_remote(NULL);
    struct event_journal *journal = new_journal(remote.client);
    ck_assert_ok(lf_client_set_callback(remote.client, journal_add, journal));
    for (int round = 0; round < 2; round++) {
        proxy_cut(remote.link);
        ck_assert_contains(expect(journal, LF_EVENT_ETCD_LOST)->error,
                           proxy_endpoint(remote.link) + sizeof "http://");
        proxy_heal(remote.link);
        expect(journal, LF_EVENT_ETCD_REGAINED);
    }
}
END_TEST

START_TEST(an_observer_that_is_cut_off_says_that_the_leader_is_unknown)
{
    const struct journaled_candidate leader = stand(open_client(), "boss", "a");
    const int64_t token = expect(leader.journal, LF_EVENT_ELECTED)->token;
    const struct remote remote = open_remote(ARGV("ttl", SHORT_TTL));
    struct event_journal *journal = observe(remote.client, "boss");
    expect(journal, LF_EVENT_LEADER);
    proxy_cut(remote.link);
    const struct journal_record *doubt = expect(journal, LF_EVENT_LEADER_UNKNOWN);
    ck_assert_int_eq(doubt->token, token);
    ck_assert_str_eq(doubt->value, "a");
    proxy_heal(remote.link);
    ck_assert_int_eq(expect(journal, LF_EVENT_LEADER)->token, token);
}
END_TEST

/* The waiter is of another client, and then of the holder's own. */
START_TEST(a_holder_that_asked_hears_once_that_it_is_wanted)
{
    struct contender *holder = contender_on(open_client(), "job");
    lf_client *client = _i ? holder->client : open_client();
    ck_assert_ok(lf_lock_set_notify_wanted(holder->lock, true));
    ck_assert_ok(try_acquire(holder));
    hold(client, "job/nested");
    catch_up(holder->client);
    ck_assert_uint_eq(journal_count(holder->journal, LF_EVENT_WANTED), 0);

    struct contender *first = waiter_on(client, "job");
    ck_assert_int_eq(expect(holder->journal, LF_EVENT_WANTED)->token, lf_lock_token(holder->lock));
    ck_assert_ok(lf_lock_withdraw(first->lock));
    ck_assert_code(outcome(first), LF_ECANCELED);
    catch_up(holder->client);
    start_acquire(first, -1);
    expect(holder->journal, LF_EVENT_WANTED);
    waiter_on(client, "job");
    catch_up(holder->client);
    ck_assert_uint_eq(journal_count(holder->journal, LF_EVENT_WANTED), 2);

    ck_assert_ok(release(holder));
    ck_assert_ok(outcome(first));
    catch_up(client);
    ck_assert_uint_eq(journal_count(first->journal, LF_EVENT_WANTED), 0);
}
END_TEST

START_TEST(a_withdrawal_without_a_wait_spares_the_next)
{
    lf_lock *lock = new_lock(open_client(), "job");
    ck_assert_code(lf_lock_withdraw(lock), LF_ENOTFOUND);
    ck_assert_ok(lf_lock_acquire(lock, -1));
    ck_assert_code(lf_lock_withdraw(lock), LF_ENOTFOUND);
    ck_assert(lf_lock_held(lock));
}
END_TEST

struct handles {
    lf_lock *lock;
    lf_election *election;
    lf_observer *observer;
};

static void note_handle(const lf_event *event, void *user)
{
    struct handles *seen = user;
    ck_assert_int_eq(
        !!lf_event_lock(event) + !!lf_event_election(event) + !!lf_event_observer(event), 1);
    seen->lock = lf_event_lock(event) ? lf_event_lock(event) : seen->lock;
    seen->election = lf_event_election(event) ? lf_event_election(event) : seen->election;
    seen->observer = lf_event_observer(event) ? lf_event_observer(event) : seen->observer;
}

START_TEST(events_name_their_handles_and_a_term_its_token)
{
    lf_client *client = open_client();
    struct handles seen = {0};
    struct handles made = {.lock = new_lock(client, "job")};
    ck_assert_ok(lf_lock_set_callback(made.lock, note_handle, &seen));
    ck_assert_ok(lf_lock_acquire_async(made.lock));
    ck_assert_ok(lf_election_new(client, "boss", &made.election));
    ck_assert_ok(lf_election_set_callback(made.election, note_handle, &seen));
    ck_assert_int_eq(lf_election_token(made.election), 0);
    ck_assert_ok(lf_election_campaign(made.election, "a", 1));
    ck_assert_ok(lf_observer_new(client, "boss", note_handle, &seen, &made.observer));
    WAIT_UNTIL(lf_client_dispatch(client, 0) == 0 && seen.lock == made.lock &&
               seen.election == made.election && seen.observer == made.observer);

    ck_assert_int_eq(lf_election_token(made.election), queue_of("boss").at[0].create_revision);
    ck_assert_ok(lf_election_resign(made.election));
    ck_assert_int_eq(lf_election_token(made.election), 0);
    lf_observer_free(made.observer);
    lf_election_free(made.election);
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("awareness");
    tcase_add_test(tests, an_idle_client_hears_when_etcd_is_lost_and_regained);
    tcase_add_test(tests, an_observer_that_is_cut_off_says_that_the_leader_is_unknown);
    tcase_add_loop_test(tests, a_holder_that_asked_hears_once_that_it_is_wanted, 0, 2);
    tcase_add_test(tests, a_withdrawal_without_a_wait_spares_the_next);
    tcase_add_test(tests, events_name_their_handles_and_a_term_its_token);
    return test_run();
}
