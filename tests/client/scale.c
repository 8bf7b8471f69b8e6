/* One client with thousands of locks needs few connections and no further threads. */
#include "fixture.h"

#define HOLDS 10000
#define WAITS 1000
#define CONNECTIONS_MAX 64

struct lock_array {
    lf_lock **at;
    int count;
};

static struct lock_array request_all(lf_client *client, int count)
{
    const struct lock_array locks = {harness_alloc((size_t)count * sizeof(lf_lock *)), count};
    for (int i = 0; i < count; i++) {
        ck_assert_ok(lf_lock_new(client, format_text("job%d", i), &locks.at[i]));
        ck_assert_ok(lf_lock_acquire_async(locks.at[i]));
    }
    return locks;
}

static int count_held(struct lock_array locks)
{
    int held = 0;
    for (int i = 0; i < locks.count; i++) {
        held += lf_lock_held(locks.at[i]);
    }
    return held;
}

static void free_all(struct lock_array locks)
{
    for (int i = 0; i < locks.count; i++) {
        lf_lock_free(locks.at[i]);
    }
}

static int count_threads(void)
{
    return count_entries("/proc/self/task");
}

static void assert_few_connections_and_threads(const struct remote *remote, int threads_before)
{
    ck_assert_int_le(proxy_counts(remote->link).most_open, CONNECTIONS_MAX);
    ck_assert_int_le(count_threads(), threads_before);
}

START_TEST(ten_thousand_holds_are_kept_and_a_deleted_one_is_noticed)
{
    const struct remote remote = open_remote(NULL); /* so only a watch can tell in time */
    const int threads = count_threads();
    const struct lock_array locks = request_all(remote.client, HOLDS);
    WAIT_FOR_COUNT(count_held(locks), HOLDS);
    ck_assert_int_eq(cluster_count(etcd, "job"), HOLDS);

    cluster_delete(etcd, queue_of("job7777").at[0].key);
    WAIT_UNTIL(lf_lock_loss(locks.at[7777]) == LF_LOSS_KEY_DELETED);
    ck_assert_int_eq(count_held(locks), HOLDS - 1);
    assert_few_connections_and_threads(&remote, threads);
    free_all(locks);
    WAIT_FOR_COUNT(cluster_count(etcd, "job"), 0);
}
END_TEST

START_TEST(a_thousand_waits_all_get_their_turn)
{
    const struct lock_array taken = request_all(open_client(), WAITS);
    WAIT_FOR_COUNT(count_held(taken), WAITS);
    const struct remote remote = open_remote(NULL);
    const int threads = count_threads();
    const struct lock_array wanted = request_all(remote.client, WAITS);
    WAIT_FOR_COUNT(statistic(remote.client, LF_STAT_WAITS), WAITS);
    ck_assert_int_eq(count_held(wanted), 0);
    assert_few_connections_and_threads(&remote, threads);

    free_all(taken);
    WAIT_FOR_COUNT(count_held(wanted), WAITS);
    assert_few_connections_and_threads(&remote, threads);
    free_all(wanted);
}
END_TEST

START_TEST(a_request_past_the_limit_is_refused_without_asking_etcd)
{
    const struct remote remote = open_remote(NULL);
    lf_lock *held = new_lock(remote.client, "held");
    ck_assert_ok(lf_lock_acquire(held, -1));
    proxy_cut(remote.link);
    const struct lock_array locks = request_all(remote.client, LF_KEYS_MAX - 1);
    lf_lock *extra = new_lock(remote.client, "extra");
    ck_assert_code(lf_lock_acquire(extra, -1), LF_ELIMIT);
    ck_assert_contains(lf_last_error(), "20000");

    /* What is given up makes room at once, though etcd has not heard of it. */
    ck_assert_ok(lf_lock_release_async(held));
    ck_assert_ok(lf_lock_acquire_async(extra));
    free_all(locks);
    proxy_heal(remote.link);
    WAIT_UNTIL(lf_lock_held(extra));
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("scale");
    tcase_add_test(tests, ten_thousand_holds_are_kept_and_a_deleted_one_is_noticed);
    tcase_add_test(tests, a_thousand_waits_all_get_their_turn);
    tcase_add_test(tests, a_request_past_the_limit_is_refused_without_asking_etcd);
    return test_run();
}
