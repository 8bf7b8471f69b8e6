/* Requests that are ready together share a txn, but not each other's fate. */
#include "fixture.h"

#define GROUP 40

static int txns(const struct remote *remote)
{
    return proxy_counts(remote->link).requests[PROXY_RPC_TXN];
}

/* Until proxy_heal, requests pile up behind the few that are in flight. */
static void hold_requests(const struct remote *remote)
{
    proxy_hold(remote->link, PROXY_REQUESTS);
}

START_TEST(requests_share_txns_but_never_for_one_name)
{
    etcd = cluster_start(NULL);
    const struct remote remote = open_remote(NULL);
    assert_usable(remote.client, "warm-up");
    const int before = txns(&remote);
    hold_requests(&remote);
    struct contender *firsts[GROUP];
    struct contender *seconds[GROUP];
    for (int i = 0; i < GROUP; i++) {
        start_acquire(firsts[i] = contender_on(remote.client, format_text("job%d", i)), -1);
        start_acquire(seconds[i] = contender_on(remote.client, format_text("job%d", i)), -1);
    }
    proxy_heal(remote.link);
    WAIT_UNTIL(cluster_count(etcd, "job") == 2 * GROUP);
    ck_assert_int_lt(txns(&remote) - before, GROUP);
    for (int i = 0; i < GROUP; i++) {
        ck_assert_ok(outcome(firsts[i]));
        ck_assert(still_waits(seconds[i]));
        ck_assert_ok(release(firsts[i]));
        ck_assert_ok(outcome(seconds[i]));
        ck_assert_int_gt(lf_lock_token(seconds[i]->lock), lf_lock_token(firsts[i]->lock));
    }
}
END_TEST

static bool is_forbidden(int index)
{
    return index % 10 == 7;
}

START_TEST(a_missing_permission_fails_only_its_own_request)
{
    etcd = cluster_start(&(struct cluster_options){.auth = CLUSTER_AUTH_SIMPLE});
    cluster_add_user(etcd, "alice", "secret", "alice/");
    const struct remote remote = open_remote(ARGV("user", "alice:secret"));
    struct contender *leaving = holder_on(remote.client, "alice/old");
    hold_requests(&remote);
    struct contender *group[GROUP];
    for (int i = 0; i < GROUP; i++) {
        const char *name = format_text("%s/job%d", is_forbidden(i) ? "bob" : "alice", i);
        start_acquire(group[i] = contender_on(remote.client, name), -1);
    }
    ck_assert_ok(lf_lock_release_async(leaving->lock));
    proxy_heal(remote.link);

    ck_assert_ok(expect(leaving->journal, LF_EVENT_RELEASED)->code);
    for (int i = 0; i < GROUP; i++) {
        ck_assert_code(outcome(group[i]), is_forbidden(i) ? LF_EAUTH : 0);
    }
    ck_assert_contains(group[7]->error, "bob/job7");
    ck_assert_contains(group[7]->error, "permission denied");
    ck_assert_int_eq(cluster_count(etcd, ""), GROUP - GROUP / 10);
}
END_TEST

static void start_small_etcd(void)
{
    etcd = cluster_start(&(struct cluster_options){.flags = ARGV("--quota-backend-bytes=1000000")});
}

/* One write beyond the quota raises the alarm, and is not stored. */
static void fill_database(void)
{
    const size_t size = 1100000;
    const char *value = base64_text(harness_alloc(size), size);
    ck_assert_contains(
        cluster_post(etcd, "/v3/kv/put", format_text("{\"key\":\"AQ==\",\"value\":\"%s\"}", value)),
        "database space exceeded");
}

START_TEST(a_full_database_refuses_newcomers_but_no_release_beside_them)
{
    start_small_etcd();
    const struct remote remote = open_remote(NULL);
    struct contender *holders[GROUP];
    struct contender *newcomers[GROUP];
    for (int i = 0; i < GROUP; i++) {
        holders[i] = holder_on(remote.client, format_text("old%d", i));
    }
    fill_database();
    hold_requests(&remote);
    for (int i = 0; i < GROUP; i++) {
        start_acquire(newcomers[i] = contender_on(remote.client, format_text("new%d", i)), -1);
        ck_assert_ok(lf_lock_release_async(holders[i]->lock));
    }
    proxy_heal(remote.link);
    for (int i = 0; i < GROUP; i++) {
        ck_assert_ok(expect(holders[i]->journal, LF_EVENT_RELEASED)->code);
        ck_assert_code(outcome(newcomers[i]), LF_ENOSPACE);
    }
    ck_assert_contains(newcomers[0]->error, "compact and defragment");
    ck_assert_int_eq(cluster_count(etcd, ""), 0);
}
END_TEST

START_TEST(holders_and_waiters_carry_on_in_a_full_database)
{
    start_small_etcd();
    lf_client *client = open_client_at(etcd->endpoints, ARGV("ttl", "4s"));
    lf_lock *first = hold(client, "job");
    struct contender *second = waiter_on(open_client(), "job");
    fill_database();
    lf_lock *late = new_lock(open_client(), "other");
    ck_assert_code(lf_lock_acquire(late, -1), LF_ENOSPACE);
    await_renewals(client, 2);
    ck_assert_ok(lf_lock_release(first));
    ck_assert_ok(outcome(second));

    cluster_etcdctl(etcd, ARGV("alarm", "disarm"));
    ck_assert_ok(lf_lock_acquire(late, -1));
}
END_TEST

int main(void)
{
    TCase *tests = test_case("batching");
    tcase_add_checked_fixture(tests, NULL, close_all);
    tcase_add_test(tests, requests_share_txns_but_never_for_one_name);
    tcase_add_test(tests, a_missing_permission_fails_only_its_own_request);
    tcase_add_test(tests, a_full_database_refuses_newcomers_but_no_release_beside_them);
    tcase_add_test(tests, holders_and_waiters_carry_on_in_a_full_database);
    return test_run();
}
