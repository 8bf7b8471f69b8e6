/* Shared and counted locks, on the blocking and the async API. */
#include "fixture.h"

#include <inttypes.h>

static struct contender *writer(int style)
{
    return new_contender(style, "table");
}

static struct contender *reader(int style)
{
    struct contender *contender = writer(style);
    ck_assert_ok(lf_lock_set_shared(contender->lock, true));
    return contender;
}

static struct contender *counted(int style, int permits)
{
    struct contender *contender = writer(style);
    ck_assert_ok(lf_lock_set_permits(contender->lock, permits));
    return contender;
}

static struct contender *queued(struct contender *contender)
{
    join_queue(contender);
    return contender;
}

static struct contender *holding(struct contender *contender)
{
    ck_assert_ok(try_acquire(contender));
    return contender;
}

START_TEST(readers_hold_together_without_a_token)
{
    struct contender *first = holding(reader(_i));
    struct contender *second = holding(reader(_i));
    ck_assert(lf_lock_held(first->lock) && lf_lock_held(second->lock));
    ck_assert_int_eq(lf_lock_token(first->lock), 0);
    struct contender *exclusive = writer(_i);
    ck_assert_code(try_acquire(exclusive), LF_EBUSY);
    ck_assert_ok(release(first));
    ck_assert_ok(release(second));
    ck_assert_ok(try_acquire(exclusive));
    ck_assert_int_gt(lf_lock_token(exclusive->lock), 0);
    ck_assert_code(try_acquire(first), LF_EBUSY);
}
END_TEST

START_TEST(readers_and_writers_are_served_in_arrival_order)
{
    struct contender *early[] = {holding(reader(_i)), holding(reader(_i))};
    struct contender *first_writer = queued(writer(_i));
    struct contender *late[] = {queued(reader(_i)), queued(reader(_i))};
    struct contender *last_writer = queued(writer(_i));
    ck_assert_code(try_acquire(reader(_i)), LF_EBUSY);

    ck_assert_ok(release(early[1]));
    ck_assert(still_waits(first_writer) && still_waits(late[0]));
    ck_assert_ok(release(early[0]));
    ck_assert_ok(outcome(first_writer));
    ck_assert(still_waits(late[0]) && still_waits(late[1]));
    ck_assert_ok(release(first_writer));
    ck_assert_ok(outcome(late[0]));
    ck_assert_ok(outcome(late[1]));
    ck_assert_ok(release(late[0]));
    ck_assert(still_waits(last_writer));
    ck_assert_ok(release(late[1]));
    ck_assert_ok(outcome(last_writer));
}
END_TEST

START_TEST(a_writer_that_gives_up_lets_the_readers_behind_it_in)
{
    struct contender *first = holding(reader(_i));
    struct contender *exclusive = queued(writer(_i));
    struct contender *second = queued(reader(_i));
    ck_assert(still_waits(second));
    ck_assert_ok(lf_lock_cancel(exclusive->lock));
    ck_assert_code(outcome(exclusive), LF_ECANCELED);
    ck_assert_ok(outcome(second));
    ck_assert(lf_lock_held(first->lock));
}
END_TEST

START_TEST(a_waiter_gets_the_permit_of_whichever_holder_leaves)
{
    for (int leaver = 0; leaver < 3; leaver++) {
        struct contender *holders[3];
        for (int i = 0; i < 3; i++) {
            holders[i] = holding(counted(_i, 3));
            ck_assert_int_eq(lf_lock_token(holders[i]->lock), 0);
        }
        struct contender *next = counted(_i, 3);
        ck_assert_code(try_acquire(next), LF_EBUSY);
        join_queue(next);
        struct contender *last = queued(counted(_i, 3));
        ck_assert(still_waits(next));
        ck_assert_ok(release(holders[leaver]));
        ck_assert_ok(outcome(next));
        ck_assert(still_waits(last));
        ck_assert_ok(release(holders[(leaver + 2) % 3]));
        ck_assert_ok(outcome(last));
        close_all();
        WAIT_UNTIL(queue_of("table").count == 0);
    }
}
END_TEST

START_TEST(requests_that_disagree_on_the_permits_are_told_so)
{
    struct contender *first = holding(counted(_i, 2));
    struct contender *other = counted(_i, 5);
    ck_assert_code(try_acquire(other), LF_ECONFLICT);
    start_acquire(other, -1);
    ck_assert_code(outcome(other), LF_ECONFLICT);
    for (const char *const *part = ARGV("table", "2", "5"); *part; part++) {
        ck_assert_contains(other->error, *part);
    }
    WAIT_UNTIL(queue_of("table").count == 1);
    ck_assert_ok(release(first));
    ck_assert_ok(try_acquire(other));
}
END_TEST

START_TEST(permits_mix_with_neither_readers_nor_writers)
{
    struct contender *permit = holding(counted(_i, 2));
    struct contender *shared = queued(reader(_i));
    struct contender *exclusive = queued(writer(_i));
    struct contender *late_permit = queued(counted(_i, 2));
    struct contender *order[] = {permit, shared, exclusive, late_permit};
    for (int i = 1; i < 4; i++) {
        ck_assert(still_waits(order[i]) && still_waits(late_permit));
        ck_assert_ok(release(order[i - 1]));
        ck_assert_ok(outcome(order[i]));
    }
}
END_TEST

START_TEST(one_holder_can_be_lost_while_the_others_keep_theirs)
{
    struct contender *first = holding(counted(_i, 2));
    struct contender *second = holding(counted(_i, 2));
    struct contender *third = queued(counted(_i, 2));
    ck_assert(cluster_delete(etcd, queue_of("table").at[1].key));
    ck_assert_int_eq(expect(second->journal, LF_EVENT_LOST)->loss, LF_LOSS_KEY_DELETED);
    ck_assert_ok(outcome(third));
    ck_assert(lf_lock_held(first->lock) && !lf_lock_held(second->lock));
}
END_TEST

START_TEST(options_are_checked)
{
    lf_lock *lock = new_lock(open_client(), "table");
    ck_assert_code(lf_lock_set_permits(lock, 1), LF_EINVAL);
    ck_assert_code(lf_lock_set_permits(lock, -2), LF_EINVAL);
    ck_assert_code(lf_lock_set_permits(lock, LF_PERMITS_MAX + 1), LF_ELIMIT);
    ck_assert_ok(lf_lock_set_permits(lock, LF_PERMITS_MAX));
    ck_assert_code(lf_lock_set_shared(lock, true), LF_EINVAL);
    ck_assert_ok(lf_lock_set_permits(lock, 0));
    ck_assert_ok(lf_lock_acquire(lock, 0));
    ck_assert_int_gt(lf_lock_token(lock), 0);
    ck_assert_code(lf_lock_set_shared(lock, true), LF_EINVAL);
    ck_assert_code(lf_lock_set_permits(lock, 2), LF_EINVAL);
    ck_assert_code(lf_lock_add_name(lock, "more"), LF_EINVAL);
}
END_TEST

#define PERMITS 3
#define WORKERS 8

static atomic_int inside;
static atomic_int most_inside;
static atomic_int failures;

static void *use_permits(void *lock)
{
    for (int round = 0; round < 10; round++) {
        failures += lf_lock_acquire(lock, PATIENCE_MS) != 0;
        const int now = ++inside;
        for (int most = most_inside; now > most;) {
            atomic_compare_exchange_weak(&most_inside, &most, now);
        }
        /* The first holders stay until the semaphore has been full once. */
        WAIT_UNTIL(most_inside >= PERMITS);
        sleep_ms(2);
        inside--;
        failures += lf_lock_release(lock) != 0;
    }
    return NULL;
}

START_TEST(a_busy_semaphore_fills_and_never_overflows)
{
    lf_client *clients[] = {open_client(), open_client(), open_client()};
    pthread_t threads[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        lf_lock *lock = new_lock(clients[i % 3], "pool");
        ck_assert_ok(lf_lock_set_permits(lock, PERMITS));
        ck_assert_int_eq(pthread_create(&threads[i], NULL, use_permits, lock), 0);
    }
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(threads[i], NULL);
    }
    ck_assert_int_eq(failures, 0);
    ck_assert_int_eq(most_inside, PERMITS);
}
END_TEST

#define REQUESTS_AHEAD 20

/* Far back in a queue, a waiter watches one key instead of all. */
START_TEST(a_distant_waiter_outwaits_every_request_ahead)
{
    static const char *const kinds[] = {"", "-s", "-c2"};
    const int64_t lease = cluster_grant(etcd, 0, 600);
    const char *keys[REQUESTS_AHEAD];
    for (int i = 0; i < REQUESTS_AHEAD; i++) {
        keys[i] = format_text("table/%" PRIx64 "-%d%s", lease, i, kinds[i % 3]);
        cluster_put(etcd, keys[i], "", lease);
    }
    struct contender *waiter = queued(_i == 0   ? writer(STYLE_ASYNC)
                                      : _i == 1 ? reader(STYLE_ASYNC)
                                                : counted(STYLE_ASYNC, 2));
    for (int i = REQUESTS_AHEAD - 1; i > 0; i--) {
        ck_assert(cluster_delete(etcd, keys[i]));
    }
    ck_assert(still_waits(waiter));
    ck_assert(cluster_delete(etcd, keys[0]));
    ck_assert_ok(outcome(waiter));
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("sharing");
    tcase_add_loop_test(tests, readers_hold_together_without_a_token, 0, STYLE_COUNT);
    tcase_add_loop_test(tests, readers_and_writers_are_served_in_arrival_order, 0, STYLE_COUNT);
    tcase_add_loop_test(tests, a_writer_that_gives_up_lets_the_readers_behind_it_in, 0,
                        STYLE_COUNT);
    tcase_add_loop_test(tests, a_waiter_gets_the_permit_of_whichever_holder_leaves, 0, STYLE_COUNT);
    tcase_add_loop_test(tests, requests_that_disagree_on_the_permits_are_told_so, 0, STYLE_COUNT);
    tcase_add_loop_test(tests, permits_mix_with_neither_readers_nor_writers, 0, STYLE_COUNT);
    tcase_add_loop_test(tests, one_holder_can_be_lost_while_the_others_keep_theirs, 0, STYLE_COUNT);
    tcase_add_test(tests, options_are_checked);
    tcase_add_test(tests, a_busy_semaphore_fills_and_never_overflows);
    tcase_add_loop_test(tests, a_distant_waiter_outwaits_every_request_ahead, 0, 3);
    return test_run();
}
