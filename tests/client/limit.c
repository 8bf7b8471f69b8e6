/* The hold limit, on the blocking and the async API. */
#include "fixture.h"

static struct contender *limited(int style, int64_t limit_ms)
{
    struct contender *contender = new_contender(style, "job");
    ck_assert_ok(lf_lock_set_max_hold(contender->lock, limit_ms));
    return contender;
}

START_TEST(a_hung_holder_loses_the_lock_and_keeps_its_others)
{
    struct contender *hung = limited(_i, 400);
    struct contender *next = new_contender(_i, "job");
    lf_lock *other = hold(hung->client, "other");
    const int64_t began = now_ms();
    ck_assert_ok(try_acquire(hung));
    ck_assert_int_le(lf_lock_remaining_ms(hung->lock), 400);
    start_acquire(next, -1);
    ck_assert_ok(outcome(next));
    ck_assert_int_ge(now_ms() - began, 400);
    ck_assert(!lf_lock_held(hung->lock) && lf_lock_held(other));
    ck_assert_int_eq(expect(hung->journal, LF_EVENT_LOST)->loss, LF_LOSS_HOLD_LIMIT);
    ck_assert_int_eq(lf_lock_loss(hung->lock), LF_LOSS_HOLD_LIMIT);
    ck_assert_code(lf_lock_extend(hung->lock, 60000), LF_ELOST);
    ck_assert(!lf_lock_held(hung->lock));
    ck_assert_code(release(hung), LF_ELOST);
}
END_TEST

START_TEST(an_extension_moves_the_limit_either_way)
{
    struct contender *worker = limited(_i, 1500);
    ck_assert_ok(try_acquire(worker));
    ck_assert_ok(lf_lock_extend(worker->lock, 40000));
    sleep_ms(1600);
    ck_assert(lf_lock_held(worker->lock));
    ck_assert_uint_eq(queue_of("job").count, 1);
    ck_assert_ok(lf_lock_extend(worker->lock, 50));
    WAIT_UNTIL_WITHIN(10000, queue_of("job").count == 0);
    ck_assert_int_eq(expect(worker->journal, LF_EVENT_LOST)->loss, LF_LOSS_HOLD_LIMIT);
}
END_TEST

START_TEST(the_limit_counts_from_the_grant)
{
    struct contender *first = new_contender(_i, "job");
    ck_assert_ok(try_acquire(first));
    struct contender *second = limited(_i, 300);
    join_queue(second);
    sleep_ms(400);
    ck_assert(still_waits(second));
    const int64_t released = now_ms();
    ck_assert_ok(release(first));
    ck_assert_ok(outcome(second));
    WAIT_UNTIL(!lf_lock_held(second->lock));
    ck_assert_int_ge(now_ms() - released, 300);
}
END_TEST

START_TEST(extreme_limits_are_refused_or_harmless)
{
    lf_lock *lock = new_lock(open_client(), "job");
    ck_assert_code(lf_lock_set_max_hold(lock, -1), LF_EINVAL);
    ck_assert_code(lf_lock_extend(lock, 1000), LF_EINVAL);
    ck_assert_ok(lf_lock_set_max_hold(lock, INT64_MAX));
    ck_assert_ok(lf_lock_acquire(lock, 0));
    ck_assert_code(lf_lock_extend(lock, 0), LF_EINVAL);
    ck_assert_ok(lf_lock_extend(lock, INT64_MAX));
    ck_assert(lf_lock_held(lock));
}
END_TEST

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
    ck_assert_int_eq(statistic(client, LF_STAT_LOSSES_HOLD_LIMIT), ROUNDS);
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("limit");
    tcase_add_loop_test(tests, a_hung_holder_loses_the_lock_and_keeps_its_others, 0, STYLE_COUNT);
    tcase_add_loop_test(tests, an_extension_moves_the_limit_either_way, 0, 2);
    tcase_add_loop_test(tests, the_limit_counts_from_the_grant, 0, 2);
    tcase_add_test(tests, extreme_limits_are_refused_or_harmless);
    tcase_add_test(tests, an_acquire_at_the_moment_of_expiry_hides_no_loss);
    return test_run();
}
