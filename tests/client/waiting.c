/* The exclusive lock on a healthy etcd: tries, waits, cancels, order and names. */
#include "fixture.h"

#include <inttypes.h>
#include <sched.h>
#include <string.h>

START_TEST(the_token_is_the_create_revision_of_a_key_on_the_lease)
{
    lf_client *client = open_client();
    lf_lock *lock = new_lock(client, "job");
    ck_assert(!lf_lock_held(lock));
    ck_assert_int_eq(lf_lock_token(lock), 0);
    ck_assert_ok(lf_lock_acquire(lock, 0));

    const int64_t token = lf_lock_token(lock);
    const struct stored_keys queue = queue_of("job");
    ck_assert_uint_eq(queue.count, 1);
    ck_assert_int_eq(queue.at[0].create_revision, token);
    ck_assert_int_eq(queue.at[0].lease, lf_client_lease(client));
    ck_assert_contains(queue.at[0].key, format_text("job/%" PRIx64 "-", queue.at[0].lease));
    ck_assert(lf_lock_holds(lock, token));
    ck_assert(!lf_lock_holds(lock, token + 1));

    ck_assert_ok(lf_lock_release(lock));
    ck_assert_uint_eq(queue_of("job").count, 0);
    ck_assert(!lf_lock_held(lock));
    ck_assert_int_eq(lf_lock_token(lock), token);
    ck_assert_int_eq(lf_lock_loss(lock), LF_LOSS_NONE);

    ck_assert_ok(lf_lock_acquire(lock, 0));
    ck_assert_int_gt(lf_lock_token(lock), token);
    ck_assert(!lf_lock_holds(lock, token));
}
END_TEST

START_TEST(failed_tries_leave_one_key)
{
    struct contender *holder = new_contender(_i, "job");
    struct contender *rival = new_contender(_i, "job");
    ck_assert_ok(try_acquire(holder));
    for (int i = 0; i < 100; i++) {
        ck_assert_code(try_acquire(rival), LF_EBUSY);
    }
    ck_assert_contains(rival->error, "job");
    WAIT_UNTIL_WITHIN(PROMPT_MS, queue_of("job").count == 1);
    ck_assert_ok(release(holder));
    ck_assert_ok(try_acquire(rival));
}
END_TEST

START_TEST(a_timed_wait_lasts_its_time_and_leaves_the_queue)
{
    struct contender *holder = new_contender(_i, "job");
    struct contender *rival = new_contender(_i, "job");
    ck_assert_ok(try_acquire(holder));
    const int64_t began = now_ms();
    start_acquire(rival, 300);
    ck_assert_code(outcome(rival), LF_ETIMEDOUT);
    ck_assert_int_ge(now_ms() - began, 300);
    ck_assert_int_lt(now_ms() - began, PROMPT_MS);
    WAIT_UNTIL_WITHIN(PROMPT_MS, queue_of("job").count == 1);

    start_acquire(rival, PATIENCE_MS);
    WAIT_UNTIL(queue_of("job").count == 2);
    ck_assert_ok(release(holder));
    ck_assert_ok(outcome(rival));
}
END_TEST

/* So long that the waiters at the back watch one key ahead, and not the whole queue. */
#define LONG_QUEUE 18

START_TEST(waiters_are_served_in_order_of_arrival)
{
    struct contender *waiters[LONG_QUEUE];
    for (size_t i = 0; i < LONG_QUEUE; i++) {
        waiters[i] = new_contender(_i, "job");
        join_queue(waiters[i]);
    }
    int64_t token = 0;
    for (size_t i = 0; i < LONG_QUEUE; i++) {
        ck_assert_ok(outcome(waiters[i]));
        ck_assert_int_gt(lf_lock_token(waiters[i]->lock), token);
        token = lf_lock_token(waiters[i]->lock);
        for (size_t other = 0; other < LONG_QUEUE; other++) {
            ck_assert_int_eq(lf_lock_held(waiters[other]->lock), other == i);
        }
        ck_assert_ok(release(waiters[i]));
    }
}
END_TEST

START_TEST(a_cancelled_waiter_lets_nobody_overtake_the_holder)
{
    struct contender *holder = new_contender(_i, "job");
    struct contender *second = new_contender(_i, "job");
    struct contender *third = new_contender(_i, "job");
    ck_assert_ok(try_acquire(holder));
    join_queue(second);
    join_queue(third);
    ck_assert_ok(lf_lock_cancel(second->lock));
    ck_assert_code(outcome(second), LF_ECANCELED);
    WAIT_UNTIL_WITHIN(PROMPT_MS, queue_of("job").count == 2);
    ck_assert(still_waits(third));
    ck_assert_ok(release(holder));
    ck_assert_ok(outcome(third));
}
END_TEST

START_TEST(a_cancel_without_a_wait_ends_the_next_one_and_no_hold)
{
    lf_lock *lock = hold(open_client(), "job");
    ck_assert_ok(lf_lock_cancel(lock));
    ck_assert(lf_lock_held(lock));
    ck_assert_ok(lf_lock_release(lock));
    ck_assert_code(lf_lock_acquire(lock, -1), LF_ECANCELED);
    ck_assert_ok(lf_lock_acquire(lock, -1));
}
END_TEST

#define CANCELLERS 8
#define CANCELS_EACH 125

static void *cancel_at_all_moments(void *argument)
{
    struct contender *contender = argument;
    for (int i = 0; i < CANCELS_EACH; i++) {
        start_acquire(contender, -1);
        nanosleep(&(struct timespec){.tv_nsec = i * 7919L % 3000 * 1000}, NULL);
        ck_assert_ok(lf_lock_cancel(contender->lock));
        pthread_join(contender->thread, NULL);
        if (contender->code == 0) {
            ck_assert_ok(lf_lock_release(contender->lock));
            contender->code = lf_lock_acquire(contender->lock, -1);
        }
        ck_assert_code(contender->code, LF_ECANCELED);
    }
    return NULL;
}

START_TEST(a_thousand_cancels_leave_no_key)
{
    lf_client *client = open_client();
    hold(open_client(), "taken");
    pthread_t threads[CANCELLERS];
    for (size_t i = 0; i < CANCELLERS; i++) {
        struct contender *contender = contender_on(client, i % 2 ? "taken" : "free");
        contender->async = false;
        threads[i] = start_thread(cancel_at_all_moments, contender);
    }
    for (size_t i = 0; i < CANCELLERS; i++) {
        pthread_join(threads[i], NULL);
    }
    WAIT_UNTIL_WITHIN(PROMPT_MS, cluster_count(etcd, "") == 1);
    ck_assert_uint_eq(queue_of("taken").count, 1);
}
END_TEST

/* So many that the waiters at the back read only a part of the queue. */
#define COUNTERS 20
#define COUNTS_EACH 16

static atomic_int inside;
static atomic_int counted;
static _Atomic int64_t latest_token;

static void *count_under(void *lock)
{
    for (int i = 0; i < COUNTS_EACH; i++) {
        ck_assert_ok(lf_lock_acquire(lock, -1));
        ck_assert_int_eq(inside++, 0);
        ck_assert_int_gt(lf_lock_token(lock), latest_token);
        latest_token = lf_lock_token(lock);
        const int before = counted;
        sched_yield();
        counted = before + 1;
        inside--;
        ck_assert_ok(lf_lock_release(lock));
    }
    return NULL;
}

/* On one client, and on a client each. */
START_TEST(threads_never_overlap_and_tokens_rise)
{
    lf_client *shared = open_client();
    pthread_t threads[COUNTERS];
    for (size_t i = 0; i < COUNTERS; i++) {
        threads[i] = start_thread(count_under, new_lock(_i ? open_client() : shared, "count"));
    }
    for (size_t i = 0; i < COUNTERS; i++) {
        pthread_join(threads[i], NULL);
    }
    ck_assert_int_eq(counted, (intmax_t)COUNTERS * COUNTS_EACH);
}
END_TEST

/* The waiter loses its lease, or only its key. */
START_TEST(a_dead_waiter_does_not_win_and_queues_again_at_the_back)
{
    lf_lock *first = hold(open_client(), "job");
    struct contender *dead = waiter_on(open_client(), "job");
    struct contender *third = waiter_on(open_client(), "job");
    const struct stored_key *key = &queue_of("job").at[1];
    ck_assert(_i ? cluster_revoke(etcd, key->lease) : cluster_delete(etcd, key->key));
    ck_assert_ok(lf_lock_release(first));
    ck_assert_ok(outcome(third));
    WAIT_UNTIL(queue_of("job").count == 2);
    ck_assert(still_waits(dead));
    ck_assert_ok(release(third));
    ck_assert_ok(outcome(dead));
    ck_assert_int_gt(lf_lock_token(dead->lock), lf_lock_token(third->lock));
}
END_TEST

START_TEST(nested_names_are_independent)
{
    lf_client *client = open_client();
    for (int i = 0; i < 100; i++) {
        hold(client, format_text("a/b%d", i));
    }
    hold(client, "a/b");
    lf_client *other = open_client();
    ck_assert_ok(lf_lock_acquire(new_lock(other, "a"), 0));
    ck_assert_ok(lf_lock_acquire(new_lock(other, "ab"), 0));
    ck_assert_ok(lf_lock_acquire(new_lock(other, "a/"), 0));
    ck_assert_code(lf_lock_acquire(new_lock(client, "a"), 0), LF_EBUSY);
    ck_assert_code(lf_lock_acquire(new_lock(other, "a/b"), 0), LF_EBUSY);
}
END_TEST

START_TEST(any_text_is_a_name)
{
    lf_client *client = open_client();
    lf_client *other = open_client();
    for (const char *const *name = ARGV(" ", "/", "%s%n", "\"\\\n", "\xff\xfe", "zámek"); *name;
         name++) {
        const int64_t token = lf_lock_token(hold(client, *name));
        ck_assert_int_eq(queue_of(*name).at[0].create_revision, token);
        ck_assert_code(lf_lock_acquire(new_lock(other, *name), 0), LF_EBUSY);
    }
}
END_TEST

START_TEST(a_name_is_refused_rather_than_shortened)
{
    lf_client *client = open_client();
    lf_lock *lock = NULL;
    ck_assert_code(lf_lock_new(client, "", &lock), LF_EINVAL);
    ck_assert_contains(lf_last_error(), "empty");
    char name[LF_NAME_MAX + 2] = {0};
    memset(name, 'n', LF_NAME_MAX + 1);
    ck_assert_code(lf_lock_new(client, name, &lock), LF_EINVAL);
    ck_assert_contains(lf_last_error(), "1024");
    ck_assert_ptr_null(lock);

    name[LF_NAME_MAX] = '\0';
    hold(client, name);
    name[LF_NAME_MAX - 1] = 'm';
    ck_assert_ok(lf_lock_acquire(new_lock(client, name), 0));
    ck_assert_uint_eq(queue_of(name).count, 1);
}
END_TEST

START_TEST(calls_in_the_wrong_state_change_nothing)
{
    lf_client *client = open_client();
    lf_lock *lock = new_lock(client, "job");
    ck_assert_code(lf_lock_release(lock), LF_EINVAL);
    ck_assert_ok(lf_lock_acquire(lock, 0));
    ck_assert_code(lf_lock_acquire(lock, 0), LF_EINVAL);
    ck_assert_code(lf_lock_acquire_async(lock), LF_EINVAL);
    struct contender *waiter = waiter_on(client, "job");
    ck_assert_code(lf_lock_acquire(waiter->lock, 0), LF_EINVAL);
    ck_assert_code(lf_lock_release(waiter->lock), LF_EINVAL);
    ck_assert_ok(lf_lock_release(lock));
    ck_assert_code(lf_lock_release(lock), LF_EINVAL);
    ck_assert_ok(outcome(waiter));

    ck_assert_code(lf_lock_new(NULL, "job", &lock), LF_EINVAL);
    ck_assert_code(lf_lock_new(client, NULL, &lock), LF_EINVAL);
    ck_assert_code(lf_lock_acquire(NULL, 0), LF_EINVAL);
    ck_assert(!lf_lock_held(NULL));
}
END_TEST

int main(void)
{
    TCase *waits = test_case_on_etcd("waits");
    tcase_add_test(waits, the_token_is_the_create_revision_of_a_key_on_the_lease);
    tcase_add_loop_test(waits, failed_tries_leave_one_key, 0, STYLE_COUNT);
    tcase_add_loop_test(waits, a_timed_wait_lasts_its_time_and_leaves_the_queue, 0, STYLE_COUNT);
    tcase_add_loop_test(waits, waiters_are_served_in_order_of_arrival, 0, STYLE_COUNT);
    tcase_add_loop_test(waits, threads_never_overlap_and_tokens_rise, 0, 2);
    tcase_add_loop_test(waits, a_dead_waiter_does_not_win_and_queues_again_at_the_back, 0, 2);
    tcase_add_test(waits, calls_in_the_wrong_state_change_nothing);

    TCase *cancels = test_case_on_etcd("cancels");
    tcase_add_loop_test(cancels, a_cancelled_waiter_lets_nobody_overtake_the_holder, 0,
                        STYLE_COUNT);
    tcase_add_test(cancels, a_cancel_without_a_wait_ends_the_next_one_and_no_hold);
    tcase_add_test(cancels, a_thousand_cancels_leave_no_key);

    TCase *names = test_case_on_etcd("names");
    tcase_add_test(names, nested_names_are_independent);
    tcase_add_test(names, any_text_is_a_name);
    tcase_add_test(names, a_name_is_refused_rather_than_shortened);
    return test_run();
}
