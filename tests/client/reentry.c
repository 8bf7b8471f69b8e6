/* Re-entrant locks. */
#include "fixture.h"

static lf_lock *reentrant(lf_client *client, const char *name)
{
    lf_lock *lock = new_lock(client, name);
    ck_assert_ok(lf_lock_set_reentrant(lock, true));
    return lock;
}

START_TEST(each_acquire_needs_its_release)
{
    lf_lock *lock = reentrant(open_client(), "job");
    ck_assert_ok(lf_lock_acquire(lock, 0));
    const int64_t token = lf_lock_token(lock);
    ck_assert_ok(lf_lock_acquire(lock, 0));
    ck_assert_ok(lf_lock_acquire(lock, -1));
    ck_assert_int_eq(cluster_revision(etcd), token);
    for (int depth = 3; depth > 0; depth--) {
        ck_assert(lf_lock_holds(lock, token));
        ck_assert_uint_eq(queue_of("job").count, 1);
        ck_assert_ok(lf_lock_release(lock));
    }
    ck_assert(!lf_lock_held(lock));
    ck_assert_uint_eq(queue_of("job").count, 0);
    ck_assert_code(lf_lock_release(lock), LF_EINVAL);
}
END_TEST

START_TEST(handles_share_the_hold_until_the_last_release_in_any_order)
{
    lf_client *client = open_client();
    lf_lock *locks[] = {reentrant(client, "job"), reentrant(client, "job")};
    ck_assert_ok(lf_lock_acquire(locks[0], 0));
    struct contender *rival = new_contender(STYLE_BLOCKING, "job");
    join_queue(rival);
    ck_assert_ok(lf_lock_acquire(locks[1], 0));
    ck_assert_int_eq(lf_lock_token(locks[1]), lf_lock_token(locks[0]));
    ck_assert_ok(lf_lock_release(locks[_i]));
    ck_assert(!lf_lock_held(locks[_i]) && lf_lock_held(locks[!_i]) && still_waits(rival));
    ck_assert_code(lf_lock_release(locks[_i]), LF_EINVAL);
    ck_assert_ok(lf_lock_release(locks[!_i]));
    ck_assert_ok(outcome(rival));
}
END_TEST

START_TEST(freeing_the_first_handle_leaves_the_second_its_hold)
{
    lf_client *client = open_client();
    lf_lock *outer = NULL;
    ck_assert_ok(lf_lock_new(client, "job", &outer));
    ck_assert_ok(lf_lock_set_reentrant(outer, true));
    ck_assert_ok(lf_lock_acquire(outer, 0));
    lf_lock *inner = reentrant(client, "job");
    ck_assert_ok(lf_lock_acquire(inner, 0));
    lf_lock_free(outer);
    ck_assert_ok(lf_kv_put(client, "job", lf_lock_token(inner), "data", "x", 1));
    ck_assert_ok(lf_lock_release(inner));
    ck_assert_uint_eq(queue_of("job").count, 0);
}
END_TEST

START_TEST(other_threads_clients_and_plain_handles_do_not_enter)
{
    lf_client *client = open_client();
    lf_lock *lock = reentrant(client, "job");
    ck_assert_ok(lf_lock_acquire(lock, 0));
    struct contender *thread = new_contender(STYLE_SAME_CLIENT, "job");
    ck_assert_ok(lf_lock_set_reentrant(thread->lock, true));
    ck_assert_code(try_acquire(thread), LF_EBUSY);
    ck_assert_code(lf_lock_acquire(reentrant(open_client(), "job"), 0), LF_EBUSY);
    ck_assert_code(lf_lock_acquire(new_lock(client, "job"), 0), LF_EBUSY);
}
END_TEST

START_TEST(a_new_thread_does_not_inherit_the_hold_of_one_that_ended)
{
    struct contender *threads[] = {new_contender(STYLE_SAME_CLIENT, "job"),
                                   new_contender(STYLE_SAME_CLIENT, "job")};
    ck_assert_ok(lf_lock_set_reentrant(threads[0]->lock, true));
    ck_assert_ok(lf_lock_set_reentrant(threads[1]->lock, true));
    ck_assert_ok(try_acquire(threads[0]));
    ck_assert_code(try_acquire(threads[1]), LF_EBUSY);
}
END_TEST

START_TEST(the_async_calls_refuse_it)
{
    lf_lock *lock = reentrant(open_client(), "job");
    ck_assert_code(lf_lock_acquire_async(lock), LF_EINVAL);
    ck_assert_uint_eq(queue_of("job").count, 0);
}
END_TEST

START_TEST(reentry_after_a_loss_fails_until_the_thread_has_unwound)
{
    lf_client *client = open_client();
    lf_lock *outer = reentrant(client, "job");
    lf_lock *inner = reentrant(client, "job");
    ck_assert_ok(lf_lock_acquire(outer, 0));
    ck_assert_ok(lf_lock_acquire(inner, 0));
    const int64_t token = lf_lock_token(outer);
    ck_assert(cluster_delete(etcd, queue_of("job").at[0].key));
    WAIT_UNTIL(!lf_lock_held(outer) && !lf_lock_held(inner));
    ck_assert_int_eq(lf_lock_loss(inner), LF_LOSS_KEY_DELETED);
    ck_assert_code(lf_lock_acquire(outer, 0), LF_ELOST);
    ck_assert_code(lf_lock_release(inner), LF_ELOST);
    ck_assert_code(lf_lock_acquire(inner, 0), LF_ELOST);
    ck_assert_code(lf_lock_release(outer), LF_ELOST);
    ck_assert_ok(lf_lock_acquire(inner, 0));
    ck_assert_int_gt(lf_lock_token(inner), token);
}
END_TEST

START_TEST(a_reader_enters_past_a_waiting_writer_but_cannot_upgrade)
{
    lf_client *client = open_client();
    lf_lock *readers[] = {reentrant(client, "job"), reentrant(client, "job")};
    ck_assert_ok(lf_lock_set_shared(readers[0], true));
    ck_assert_ok(lf_lock_set_shared(readers[1], true));
    ck_assert_ok(lf_lock_acquire(readers[0], 0));
    struct contender *rival = new_contender(STYLE_ASYNC, "job");
    join_queue(rival);
    ck_assert_ok(lf_lock_acquire(readers[1], 0));
    ck_assert_code(lf_lock_acquire(reentrant(client, "job"), -1), LF_EDEADLOCK);
    ck_assert_contains(lf_last_error(), "job");
    ck_assert(lf_lock_held(readers[0]) && still_waits(rival));
}
END_TEST

START_TEST(reentry_may_ask_for_less_but_not_for_more)
{
    lf_client *client = open_client();
    lf_lock *both = reentrant(client, "a");
    ck_assert_ok(lf_lock_add_name(both, "b"));
    ck_assert_ok(lf_lock_acquire(both, 0));
    lf_lock *one = reentrant(client, "b");
    ck_assert_ok(lf_lock_acquire(one, 0));
    ck_assert_int_eq(lf_lock_token(one), lf_lock_token(both));
    lf_lock *reader = reentrant(client, "a");
    ck_assert_ok(lf_lock_set_shared(reader, true));
    ck_assert_ok(lf_lock_acquire(reader, 0));
    lf_lock *more = reentrant(client, "c");
    ck_assert_ok(lf_lock_add_name(more, "b"));
    ck_assert_code(lf_lock_acquire(more, -1), LF_EDEADLOCK);
    ck_assert_int_eq(cluster_count(etcd, ""), 2);
}
END_TEST

START_TEST(the_first_handles_limit_covers_the_hold_and_any_handle_extends_it)
{
    lf_client *client = open_client();
    lf_lock *outer = reentrant(client, "job");
    lf_lock *inner = reentrant(client, "job");
    ck_assert_ok(lf_lock_set_max_hold(outer, 20000));
    ck_assert_ok(lf_lock_acquire(outer, 0));
    ck_assert_ok(lf_lock_acquire(inner, 0));
    ck_assert_int_le(lf_lock_remaining_ms(inner), 20000);
    ck_assert_ok(lf_lock_extend(inner, 1));
    WAIT_UNTIL_WITHIN(10000, !lf_lock_held(outer) && !lf_lock_held(inner));
    ck_assert_int_eq(lf_lock_loss(outer), LF_LOSS_HOLD_LIMIT);
}
END_TEST

START_TEST(reentry_takes_no_second_permit)
{
    lf_client *client = open_client();
    for (int depth = 0; depth < 3; depth++) {
        lf_lock *lock = reentrant(client, "pool");
        ck_assert_ok(lf_lock_set_permits(lock, 2));
        ck_assert_ok(lf_lock_acquire(lock, 0));
    }
    ck_assert_uint_eq(queue_of("pool").count, 1);
    ck_assert_code(lf_lock_acquire(reentrant(client, "pool"), -1), LF_EDEADLOCK);
}
END_TEST

START_TEST(a_handle_made_reentrant_after_a_loss_owes_no_release)
{
    lf_client *client = open_client();
    lf_lock *lock = hold(client, "job");
    ck_assert_ok(lf_break_now(client, "job", lf_lock_token(lock)));
    WAIT_UNTIL(!lf_lock_held(lock));
    ck_assert_ok(lf_lock_set_reentrant(lock, true));
    ck_assert_ok(lf_lock_acquire(lock, -1));
    ck_assert_ok(lf_lock_release(lock));
    ck_assert_code(lf_lock_release(lock), LF_EINVAL);
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("reentry");
    tcase_add_test(tests, each_acquire_needs_its_release);
    tcase_add_loop_test(tests, handles_share_the_hold_until_the_last_release_in_any_order, 0, 2);
    tcase_add_test(tests, freeing_the_first_handle_leaves_the_second_its_hold);
    tcase_add_test(tests, other_threads_clients_and_plain_handles_do_not_enter);
    tcase_add_test(tests, a_new_thread_does_not_inherit_the_hold_of_one_that_ended);
    tcase_add_test(tests, the_async_calls_refuse_it);
    tcase_add_test(tests, reentry_after_a_loss_fails_until_the_thread_has_unwound);
    tcase_add_test(tests, a_reader_enters_past_a_waiting_writer_but_cannot_upgrade);
    tcase_add_test(tests, reentry_may_ask_for_less_but_not_for_more);
    tcase_add_test(tests, the_first_handles_limit_covers_the_hold_and_any_handle_extends_it);
    tcase_add_test(tests, reentry_takes_no_second_permit);
    tcase_add_test(tests, a_handle_made_reentrant_after_a_loss_owes_no_release);
    return test_run();
}
