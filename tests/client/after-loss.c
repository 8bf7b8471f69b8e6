/* A handle that goes on after a loss, without a release. */
#include "fixture.h"

#define ROUNDS 100

START_TEST(an_acquire_at_the_moment_of_expiry_hides_no_loss)
{
    lf_client *client = open_client();
    lf_lock *lock = new_lock(client, "job");
    ck_assert_ok(lf_lock_set_max_hold(lock, 5));
    for (int holds = 0; holds < ROUNDS;) {
        const int code = lf_lock_acquire(lock, -1);
        if (code != LF_EINVAL) {
            ck_assert_ok(code);
            holds++;
        }
    }
    WAIT_UNTIL(!lf_lock_held(lock));
    ck_assert_code(lf_lock_release(lock), LF_ELOST);
    int64_t losses = 0;
    ck_assert_ok(lf_client_stat(client, LF_STAT_LOSSES_HOLD_LIMIT, &losses));
    ck_assert_int_eq(losses, ROUNDS);
}
END_TEST

START_TEST(a_handle_made_reentrant_after_a_loss_owes_no_release)
{
    lf_client *client = open_client();
    lf_lock *lock = hold(client, "job");
    ck_assert_ok(lf_break(client, "job", lf_lock_token(lock)));
    WAIT_UNTIL(!lf_lock_held(lock));
    ck_assert_ok(lf_lock_set_reentrant(lock, true));
    ck_assert_ok(lf_lock_acquire(lock, -1));
    ck_assert_ok(lf_lock_release(lock));
    ck_assert_code(lf_lock_release(lock), LF_EINVAL);
}
END_TEST

START_TEST(the_reason_for_a_lost_term_outlasts_the_next_election)
{
    lf_client *client = open_client();
    const struct candidate candidate = stand(client, "job", "one");
    ck_assert_ok(lf_break(client, "job", expect(candidate.journal, LF_EVENT_ELECTED)->token));
    expect(candidate.journal, LF_EVENT_LOST);
    expect(candidate.journal, LF_EVENT_ELECTED);
    ck_assert_int_eq(lf_election_loss(candidate.election), LF_LOSS_KEY_DELETED);
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("aftermath");
    tcase_add_test(tests, an_acquire_at_the_moment_of_expiry_hides_no_loss);
    tcase_add_test(tests, a_handle_made_reentrant_after_a_loss_owes_no_release);
    tcase_add_test(tests, the_reason_for_a_lost_term_outlasts_the_next_election);
    return test_run();
}
