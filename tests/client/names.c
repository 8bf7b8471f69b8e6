/* Locks on several names at once, on the blocking and the async API. */
#include "fixture.h"

static struct contender *wanting(int style, const char *const *names)
{
    struct contender *contender = new_contender(style, *names);
    while (*++names) {
        ck_assert_ok(lf_lock_add_name(contender->lock, *names));
    }
    return contender;
}

START_TEST(one_token_covers_every_name)
{
    struct contender *all = wanting(_i, ARGV("b", "a", "b", "a/c"));
    ck_assert_ok(try_acquire(all));
    const int64_t token = lf_lock_token(all->lock);
    const struct stored_keys keys = cluster_list(etcd, "");
    ck_assert_uint_eq(keys.count, 3);
    for (size_t i = 0; i < keys.count; i++) {
        ck_assert_int_eq(keys.at[i].create_revision, token);
    }
    for (const char *const *name = ARGV("a", "b", "a/c"); *name; name++) {
        ck_assert_ok(lf_kv_put(all->client, *name, token, "data", "x", 1));
        ck_assert_code(try_acquire(new_contender(_i, *name)), LF_EBUSY);
    }
    ck_assert_ok(release(all));
    WAIT_UNTIL(cluster_count(etcd, "") == 1);
}
END_TEST

START_TEST(a_request_that_fails_keeps_no_name)
{
    struct contender *both = wanting(_i, ARGV("a", "b"));
    ck_assert_ok(try_acquire(new_contender(_i, "b")));
    ck_assert_code(try_acquire(both), LF_EBUSY);
    start_acquire(both, 100);
    ck_assert_code(outcome(both), LF_ETIMEDOUT);
    WAIT_UNTIL(cluster_count(etcd, "") == 1);
    ck_assert_ok(try_acquire(new_contender(_i, "a")));
}
END_TEST

START_TEST(it_waits_for_the_last_name_and_keeps_its_place_in_the_others)
{
    struct contender *holders[] = {new_contender(_i, "a"), new_contender(_i, "b")};
    ck_assert_ok(try_acquire(holders[0]));
    ck_assert_ok(try_acquire(holders[1]));
    struct contender *both = wanting(_i, ARGV("a", "b"));
    join_queue(both);
    struct contender *later = new_contender(_i, "a");
    join_queue(later);
    ck_assert_ok(release(holders[0]));
    ck_assert(still_waits(both) && still_waits(later));
    ck_assert_ok(release(holders[1]));
    ck_assert_ok(outcome(both));
    ck_assert_ok(release(both));
    ck_assert_ok(outcome(later));
}
END_TEST

static bool rejoined_after(int64_t revision)
{
    const struct stored_keys a = queue_of("a");
    const struct stored_keys b = queue_of("b");
    return a.count == 1 && b.count == 2 && a.at[0].create_revision > revision &&
           a.at[0].create_revision == b.at[1].create_revision;
}

START_TEST(a_waiter_that_loses_one_key_rejoins_every_queue)
{
    struct contender *holder = new_contender(_i, "b");
    ck_assert_ok(try_acquire(holder));
    struct contender *both = wanting(_i, ARGV("a", "b"));
    join_queue(both);
    const struct stored_key first = queue_of("a").at[0];
    ck_assert(cluster_delete(etcd, first.key));
    WAIT_UNTIL(rejoined_after(first.create_revision));
    ck_assert(still_waits(both));
    ck_assert_ok(release(holder));
    ck_assert_ok(outcome(both));
    ck_assert_int_eq(lf_lock_token(both->lock), queue_of("a").at[0].create_revision);
}
END_TEST

START_TEST(a_holder_that_loses_one_key_loses_every_name)
{
    struct contender *all = wanting(_i, ARGV("a", "b", "c"));
    ck_assert_ok(try_acquire(all));
    struct contender *next = new_contender(_i, "a");
    join_queue(next);
    ck_assert(cluster_delete(etcd, queue_of("c").at[0].key));
    ck_assert_ok(outcome(next));
    ck_assert(!lf_lock_held(all->lock));
    const struct journal_record *lost = expect(all->journal, LF_EVENT_LOST);
    ck_assert_int_eq(lost->loss, LF_LOSS_KEY_DELETED);
    ck_assert_int_eq(lost->token, lf_lock_token(all->lock));
    WAIT_UNTIL(cluster_count(etcd, "") == 1);
    ck_assert_code(release(all), LF_ELOST);
    ck_assert_uint_eq(journal_count(all->journal, LF_EVENT_LOST), 1);
}
END_TEST

START_TEST(the_most_names_can_be_taken_and_no_more)
{
    lf_lock *lock = new_lock(open_client(), format_text("%*d", LF_NAME_MAX, 0));
    for (int i = 1; i < LF_NAMES_MAX; i++) {
        ck_assert_ok(lf_lock_add_name(lock, format_text("%*d", LF_NAME_MAX, i)));
    }
    ck_assert_ok(lf_lock_add_name(lock, format_text("%*d", LF_NAME_MAX, 1)));
    ck_assert_code(lf_lock_add_name(lock, "one more"), LF_ELIMIT);
    ck_assert_code(lf_lock_add_name(lock, ""), LF_EINVAL);
    ck_assert_ok(lf_lock_acquire(lock, 0));
    ck_assert_int_eq(cluster_count(etcd, ""), LF_NAMES_MAX);
}
END_TEST

#define ACCOUNTS 3
#define WORKERS 6

static atomic_int users[ACCOUNTS];
static _Atomic int64_t last_token[ACCOUNTS];
static atomic_int faults;

struct account_pair {
    lf_lock *lock;
    int accounts[2];
};

static void *transfer_often(void *argument)
{
    const struct account_pair *transfer = argument;
    for (int round = 0; round < 15 && faults == 0; round++) {
        faults += lf_lock_acquire(transfer->lock, PATIENCE_MS) != 0;
        const int64_t token = lf_lock_token(transfer->lock);
        for (int i = 0; i < 2; i++) {
            faults += users[transfer->accounts[i]]++ != 0;
            faults += atomic_exchange(&last_token[transfer->accounts[i]], token) >= token;
        }
        sleep_ms(1);
        users[transfer->accounts[0]]--;
        users[transfer->accounts[1]]--;
        faults += lf_lock_release(transfer->lock) != 0;
    }
    return NULL;
}

START_TEST(opposite_orders_neither_deadlock_nor_overlap)
{
    lf_client *clients[] = {open_client(), open_client()};
    struct account_pair transfers[WORKERS];
    pthread_t threads[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        const int from = i % ACCOUNTS;
        const int to = (from + 1 + i / ACCOUNTS) % ACCOUNTS;
        transfers[i] = (struct account_pair){
            new_lock(clients[i % 2], format_text("account%d", from)), {from, to}};
        ck_assert_ok(lf_lock_add_name(transfers[i].lock, format_text("account%d", to)));
        ck_assert_int_eq(pthread_create(&threads[i], NULL, transfer_often, &transfers[i]), 0);
    }
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(threads[i], NULL);
    }
    ck_assert_int_eq(faults, 0);
    ck_assert_int_eq(cluster_count(etcd, ""), 0);
}
END_TEST

START_TEST(several_names_can_be_shared_or_counted)
{
    struct contender *pairs[] = {wanting(_i, ARGV("a", "b")), wanting(_i, ARGV("b", "c"))};
    for (int counted = 0; counted < 2; counted++) {
        for (int i = 0; i < 2; i++) {
            ck_assert_ok(lf_lock_set_shared(pairs[i]->lock, !counted));
            ck_assert_ok(lf_lock_set_permits(pairs[i]->lock, counted ? 2 : 0));
            ck_assert_ok(try_acquire(pairs[i]));
            ck_assert_int_eq(lf_lock_token(pairs[i]->lock), 0);
        }
        struct contender *writer = wanting(_i, ARGV("c", "a"));
        join_queue(writer);
        ck_assert_ok(release(pairs[0]));
        ck_assert(still_waits(writer));
        ck_assert_ok(release(pairs[1]));
        ck_assert_ok(outcome(writer));
        ck_assert_ok(release(writer));
    }
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("names");
    tcase_add_loop_test(tests, one_token_covers_every_name, 0, STYLE_COUNT);
    tcase_add_loop_test(tests, a_request_that_fails_keeps_no_name, 0, STYLE_COUNT);
    tcase_add_loop_test(tests, it_waits_for_the_last_name_and_keeps_its_place_in_the_others, 0,
                        STYLE_COUNT);
    tcase_add_loop_test(tests, a_waiter_that_loses_one_key_rejoins_every_queue, 0, 2);
    tcase_add_loop_test(tests, a_holder_that_loses_one_key_loses_every_name, 0, STYLE_COUNT);
    tcase_add_test(tests, the_most_names_can_be_taken_and_no_more);
    tcase_add_test(tests, opposite_orders_neither_deadlock_nor_overlap);
    tcase_add_loop_test(tests, several_names_can_be_shared_or_counted, 0, STYLE_COUNT);
    return test_run();
}
