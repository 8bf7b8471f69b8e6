/* Revisions that go back, a cluster that is replaced, and numbers that a double cannot hold. */
#include "fixture.h"
#include "leasefence-guard.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define BEYOND_DOUBLE ((INT64_C(1) << 53) + 1)

static void start_own_etcd(void)
{
    etcd = cluster_start(NULL);
}

static void advance_revision(void)
{
    for (int i = 0; i < 20; i++) {
        cluster_put(etcd, "other", "", 0);
    }
}

START_TEST(after_a_restore_holders_lose_and_the_guard_refuses_the_lower_token)
{
    const char *path = format_text("%s/data", scratch_dir());
    const char *snapshot = cluster_snapshot(etcd);
    advance_revision();
    struct contender *holder = holder_on(open_client(), "job");
    const int64_t token = lf_lock_token(holder->lock);
    ck_assert_ok(lf_file_write(path, "job", token, "before", 6));

    cluster_restore(etcd, snapshot, false);
    ck_assert_int_eq(expect(holder->journal, LF_EVENT_LOST)->loss, LF_LOSS_CLUSTER_CHANGED);
    ck_assert_code(lf_lock_acquire(holder->lock, PATIENCE_MS), LF_ESTALE);
    ck_assert_contains(lf_last_error(), format_text("--past N\" with N at least %" PRId64, token));

    /* A new client cannot know, so the guard is what stops it. */
    const int64_t lower = lf_lock_token(hold(open_client(), "job"));
    ck_assert_int_lt(lower, token);
    ck_assert_code(lf_file_write(path, "job", lower, "after", 5), LF_ESTALE);
    ck_assert_contains(lf_guard_last_error(), "restore");
    ck_assert_str_eq(file_text(path), "before");
}
END_TEST

/* The snapshot brings the lease and the key back, so every renewal succeeds. */
START_TEST(a_holder_that_the_snapshot_contains_loses_too)
{
    struct contender *holder = holder_on(open_client(), "job");
    const char *snapshot = cluster_snapshot(etcd);
    advance_revision();
    assert_usable(holder->client, "later");
    cluster_restore(etcd, snapshot, false);
    expect_loss(holder, LF_LOSS_CLUSTER_CHANGED);
    WAIT_UNTIL(queue_of("job").count == 0);
}
END_TEST

START_TEST(another_cluster_with_the_same_content_is_a_loss_and_waiters_go_on)
{
    struct contender *holder = holder_on(open_client(), "job");
    struct contender *waiter = waiter_on(open_client(), "job");
    cluster_restore(etcd, cluster_snapshot(etcd), true);
    expect_loss(holder, LF_LOSS_CLUSTER_CHANGED);
    ck_assert_ok(outcome(waiter));
}
END_TEST

START_TEST(a_plain_restart_is_no_loss)
{
    struct contender *holder =
        holder_on(open_client_at(etcd->endpoints, ARGV("ttl", "12s")), "job");
    cluster_restart(etcd, 0);
    await_renewals(holder->client, 1);
    ck_assert(lf_lock_held(holder->lock));
    ck_assert_ok(release(holder));
}
END_TEST

/* etcd 3.4 has no way to skip revisions, so this renumbers the one write in its database. There a
 * write is filed under its revision in 8 bytes, an underscore, and its index in 8 more. */
static void jump_to_revision(int64_t revision)
{
    const uint8_t filed[17] = {[7] = (uint8_t)cluster_put(etcd, "first", "", 0), [8] = '_'};
    cluster_snapshot(etcd); /* which flushes the database */
    cluster_kill(etcd, 0);
    const int fd = open(format_text("%s/member0/member/snap/db", etcd->directory), O_RDWR);
    ck_assert_int_ge(fd, 0);
    const size_t size = (size_t)lseek(fd, 0, SEEK_END);
    uint8_t *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    ck_assert_ptr_ne(bytes, MAP_FAILED);
    for (uint8_t *at; (at = memmem(bytes, size, filed, sizeof filed));) {
        const uint64_t big_endian = htobe64((uint64_t)revision);
        memcpy(at, &big_endian, sizeof big_endian);
    }
    munmap(bytes, size);
    close(fd);
    cluster_restart(etcd, 0);
    ck_assert_int_eq(cluster_revision(etcd), revision);
}

static int note_numbers(const lf_request *request, void *user)
{
    int64_t *numbers = user;
    numbers[0] = lf_request_revision(request);
    numbers[1] = lf_request_lease(request);
    return 0;
}

START_TEST(tokens_and_leases_beyond_53_bits_are_exact)
{
    jump_to_revision(BEYOND_DOUBLE - 1);
    lf_client *client = open_client();
    lf_lock *lock = hold(client, "job");
    ck_assert_int_eq(lf_lock_token(lock), BEYOND_DOUBLE);
    ck_assert(!lf_lock_holds(lock, BEYOND_DOUBLE - 1));
    ck_assert_code(lf_kv_put(client, "job", BEYOND_DOUBLE - 1, "key", "", 0), LF_ESTALE);
    ck_assert_ok(lf_kv_put(client, "job", BEYOND_DOUBLE, "key", "", 0));

    cluster_put(etcd, "foreign/20000000000001", "", cluster_grant(etcd, BEYOND_DOUBLE, 60));
    int64_t numbers[2] = {0};
    ck_assert_ok(lf_list_lock(client, "foreign", note_numbers, numbers));
    ck_assert_int_eq(numbers[0], BEYOND_DOUBLE + 2);
    ck_assert_int_eq(numbers[1], BEYOND_DOUBLE);
    struct contender *waiter = waiter_on(client, "foreign");
    ck_assert_ok(lf_lease_revoke(client, BEYOND_DOUBLE));
    ck_assert_ok(outcome(waiter));
    ck_assert_int_eq(lf_lock_token(waiter->lock), BEYOND_DOUBLE + 3);

    const char *json = process_run(ARGV(format_text("%s/tools/leasefence", TEST_BUILD_DIR),
                                        "--endpoints", etcd->endpoints, "status", "--json", "job"),
                                   NULL);
    ck_assert_contains(json, "9007199254740993");
}
END_TEST

int main(void)
{
    TCase *tests = test_case("history");
    tcase_add_checked_fixture(tests, start_own_etcd, close_all);
    tcase_add_test(tests, after_a_restore_holders_lose_and_the_guard_refuses_the_lower_token);
    tcase_add_test(tests, a_holder_that_the_snapshot_contains_loses_too);
    tcase_add_test(tests, another_cluster_with_the_same_content_is_a_loss_and_waiters_go_on);
    tcase_add_test(tests, a_plain_restart_is_no_loss);
    tcase_add_test(tests, tokens_and_leases_beyond_53_bits_are_exact);
    return test_run();
}
