/* One script for the model and for real etcd, so that the model cannot drift. */
#include "comparison.h"
#include "harness/harness.h"
#include "model.h"

#define B(text)                                                                                    \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }
#define PUT(name, ...)                                                                             \
    {                                                                                              \
        .kind = ETCD_OP_PUT, .key = B(name), .value = B("v-" name), __VA_ARGS__                    \
    }
#define DELETE(name)                                                                               \
    {                                                                                              \
        .kind = ETCD_OP_DELETE, .key = B(name)                                                     \
    }
#define GET(name, ...)                                                                             \
    {                                                                                              \
        .kind = ETCD_OP_RANGE, .key = B(name), __VA_ARGS__                                         \
    }
#define QUEUE(...) GET("a/", .range_end = B("a0"), __VA_ARGS__)

#define OPS(...)                                                                                   \
    .ops = (const struct etcd_op[]){__VA_ARGS__},                                                  \
    .op_count = sizeof((const struct etcd_op[]){__VA_ARGS__}) / sizeof(struct etcd_op)
#define IF(name, field, value)                                                                     \
    .compares = &(const struct etcd_compare){B(name), value, .target = ETCD_COMPARE_##field},      \
    .compare_count = 1
#define IF_CREATED(name, revision) IF(name, CREATE_REVISION, revision)
#define TXN(expected, ...) comparison_call((struct etcd_request){ETCD_TXN, __VA_ARGS__}, expected)

enum {
    LEASE = 0x1234,
    OTHER_LEASE = 0x5678,
    LONG_TTL_S = 600
};

static const struct etcd_watch_request whole_queue = {B("a/"), B("a0"), .deletes_only = false};

static struct etcd_reply about_lease(enum etcd_method method, int64_t lease,
                                     enum etcd_outcome expected)
{
    return comparison_call(
        (struct etcd_request){.method = method, .lease = lease, .list_keys = true}, expected);
}

static struct etcd_reply grant(int64_t lease, int64_t ttl_s, enum etcd_outcome expected)
{
    return comparison_call(
        (struct etcd_request){.method = ETCD_LEASE_GRANT, .lease = lease, .ttl_s = ttl_s},
        expected);
}

static void fill_queue(void)
{
    grant(LEASE, LONG_TTL_S, ETCD_OK);
    TXN(ETCD_OK, OPS(PUT("a/3", .lease = LEASE)));
    TXN(ETCD_OK, OPS(PUT("a/1", .lease = LEASE), PUT("b/1", .lease = LEASE)));
    TXN(ETCD_OK, OPS(PUT("a/b/1", .lease = 0), PUT("a0", .lease = 0), PUT("a", .lease = 0)));
    TXN(ETCD_OK, OPS(PUT("a/2", .lease = 0)));
}

START_TEST(txns)
{
    comparison_start(CLUSTER_AUTH_OFF);
    fill_queue();
    ck_assert(TXN(ETCD_OK, IF_CREATED("a/4", 0),
                  OPS(DELETE("a/3"), PUT("a/4", .lease = LEASE), QUEUE(.limit = 9)))
                  .succeeded);
    ck_assert(!TXN(ETCD_OK, IF_CREATED("a/4", 0), OPS(PUT("a/4", .lease = LEASE))).succeeded);
    ck_assert(!TXN(ETCD_OK, IF_CREATED("a/3", 2), OPS(PUT("c", .lease = OTHER_LEASE))).succeeded);
    ck_assert(TXN(ETCD_OK, IF_CREATED("a/1", 3), OPS(PUT("a/1", .ignore_lease = true))).succeeded);
    TXN(ETCD_OK, OPS(PUT("a/4", .lease = 0), QUEUE(.limit = 0)));
    TXN(ETCD_OK, OPS(DELETE("missing")));
    TXN(ETCD_OK, OPS(DELETE("a/2"), DELETE("a/2")));

    TXN(ETCD_NO_LEASE, OPS(DELETE("a/1"), PUT("c", .lease = OTHER_LEASE)));
    TXN(ETCD_REJECTED, OPS(PUT("c", .lease = 0), PUT("c", .lease = 0)));
    TXN(ETCD_REJECTED, OPS(DELETE("c"), PUT("c", .lease = 0)));
    TXN(ETCD_REJECTED, OPS(PUT("missing", .ignore_lease = true)));
    struct etcd_op reads[ETCD_TXN_OPS_MAX + 1];
    for (size_t i = 0; i <= ETCD_TXN_OPS_MAX; i++) {
        reads[i] = (struct etcd_op)GET("missing", .limit = 0);
    }
    TXN(ETCD_OK, .ops = reads, .op_count = ETCD_TXN_OPS_MAX);
    TXN(ETCD_REJECTED, .ops = reads, .op_count = ETCD_TXN_OPS_MAX + 1);
    TXN(ETCD_OK, OPS(QUEUE(.limit = 0)));
    comparison_stop();
}
END_TEST

START_TEST(compares_moves_and_range_deletes)
{
    comparison_start(CLUSTER_AUTH_OFF);
    fill_queue();
    grant(OTHER_LEASE, LONG_TTL_S, ETCD_OK);
    const struct etcd_op move = {B("a/1"), ETCD_OP_PUT, .ignore_value = true, .lease = OTHER_LEASE};
    for (int i = 0; i < 2; i++) {
        ck_assert(TXN(ETCD_OK, IF("a/1", LEASE, LEASE), OPS(move, QUEUE(.limit = 0))).succeeded ==
                  !i);
    }
    ck_assert(!TXN(ETCD_OK, IF("a/1", MOD_REVISION, 3), OPS(DELETE("a"))).succeeded);
    ck_assert(TXN(ETCD_OK, IF("a/1", MOD_REVISION, store.revision), OPS(DELETE("a"))).succeeded);
    ck_assert(TXN(ETCD_OK, IF("a", MOD_REVISION, 0), OPS(DELETE("a"))).succeeded);

    const struct etcd_op sweep = {B("a/"), ETCD_OP_DELETE, .range_end = B("a0")};
    const struct etcd_compare unleased[] = {{B("a/"), 0, ETCD_COMPARE_LEASE, B("a0")},
                                            {B("a/2"), 0, ETCD_COMPARE_LEASE, B("a/3")},
                                            {B("z/"), 0, ETCD_COMPARE_LEASE, B("z0")}};
    for (int i = 0; i < 3; i++) {
        ck_assert(TXN(ETCD_OK, &unleased[i], 1, OPS(DELETE("a"))).succeeded == (i > 0));
    }
    TXN(ETCD_REJECTED, OPS(sweep, PUT("a/5", .lease = 0)));
    ck_assert_int_eq(TXN(ETCD_OK, OPS(sweep)).results[0].deleted, 4);
    TXN(ETCD_REJECTED, OPS(move));
    comparison_stop();
}
END_TEST

START_TEST(ranges_and_compaction)
{
    const struct cluster *cluster = comparison_start(CLUSTER_AUTH_OFF);
    fill_queue();
    TXN(ETCD_OK, OPS(DELETE("a/3"), PUT("a/1", .lease = 0)));
    for (int64_t limit = 0; limit <= 4; limit++) {
        for (int64_t revision = 0; revision <= store.revision; revision++) {
            TXN(ETCD_OK, OPS(QUEUE(.limit = limit, .revision = revision),
                             QUEUE(.limit = limit, .min_create_revision = revision),
                             QUEUE(.limit = limit, .max_create_revision = revision),
                             GET("a/3", .revision = revision, .keys_only = true)));
        }
        TXN(ETCD_OK, OPS(QUEUE(.limit = limit, .newest_first = true, .keys_only = true)));
    }
    TXN(ETCD_OK, OPS(GET("a/1\0", .range_end = B("a0"))));
    TXN(ETCD_COMPACTED, OPS(QUEUE(.revision = store.revision + 1)));

    cluster_etcdctl(cluster, ARGV("compact", format_text("%d", (int)store.revision)));
    store_compact();
    TXN(ETCD_OK, OPS(QUEUE(.revision = store.revision)));
    TXN(ETCD_COMPACTED, OPS(DELETE("a/1"), QUEUE(.revision = store.revision - 1)));
    TXN(ETCD_OK, OPS(QUEUE(.limit = 0)));
    comparison_stop();
}
END_TEST

START_TEST(leases)
{
    comparison_start(CLUSTER_AUTH_OFF);
    fill_queue();
    grant(LEASE, LONG_TTL_S, ETCD_REJECTED);
    ck_assert_int_eq(about_lease(ETCD_LEASE_KEEPALIVE, LEASE, ETCD_OK).ttl_s, LONG_TTL_S);
    ck_assert_uint_eq(about_lease(ETCD_LEASE_TIME_TO_LIVE, LEASE, ETCD_OK).lease_key_count, 3);
    TXN(ETCD_OK, OPS(PUT("b/1", .lease = 0)));
    ck_assert_uint_eq(about_lease(ETCD_LEASE_TIME_TO_LIVE, LEASE, ETCD_OK).lease_key_count, 2);

    about_lease(ETCD_LEASE_REVOKE, LEASE, ETCD_OK);
    TXN(ETCD_OK, OPS(QUEUE(.limit = 0), GET("b/1", .limit = 0)));
    about_lease(ETCD_LEASE_REVOKE, LEASE, ETCD_NO_LEASE);
    ck_assert_int_eq(about_lease(ETCD_LEASE_KEEPALIVE, LEASE, ETCD_OK).ttl_s, 0);
    ck_assert_int_eq(about_lease(ETCD_LEASE_TIME_TO_LIVE, LEASE, ETCD_OK).ttl_s, -1);

    grant(LEASE, LONG_TTL_S, ETCD_OK);
    about_lease(ETCD_LEASE_REVOKE, LEASE, ETCD_OK);
    ck_assert_int_eq(grant(OTHER_LEASE, 0, ETCD_OK).ttl_s, 1);
    comparison_stop();
}
END_TEST

START_TEST(watches_and_expiry)
{
    comparison_start(CLUSTER_AUTH_OFF);
    comparison_watch(whole_queue, ETCD_OK);
    fill_queue();
    TXN(ETCD_OK, OPS(DELETE("a/2"), PUT("a/1", .ignore_lease = true)));
    comparison_expect_events(6);

    comparison_watch((struct etcd_watch_request){B("a/"), B("a0"), .deletes_only = true}, ETCD_OK);
    TXN(ETCD_OK, OPS(PUT("a/2", .lease = 0)));
    about_lease(ETCD_LEASE_REVOKE, LEASE, ETCD_OK);
    comparison_expect_events(2);

    comparison_watch((struct etcd_watch_request){.key = B("a/5"), .deletes_only = true}, ETCD_OK);
    grant(OTHER_LEASE, 3, ETCD_OK);
    TXN(ETCD_OK, OPS(PUT("a/5", .lease = OTHER_LEASE), PUT("a/55", .lease = OTHER_LEASE)));
    comparison_expect_events(1);
    about_lease(ETCD_LEASE_KEEPALIVE, OTHER_LEASE, ETCD_OK);
    comparison_stop();
}
END_TEST

START_TEST(watches_from_a_revision)
{
    const struct cluster *cluster = comparison_start(CLUSTER_AUTH_OFF);
    fill_queue();
    struct etcd_watch_request request = whole_queue;
    request.start_revision = 3;
    comparison_watch(request, ETCD_OK);
    TXN(ETCD_OK, OPS(DELETE("a/1"), PUT("a/4", .lease = 0)));
    comparison_expect_events(5);

    TXN(ETCD_OK, OPS(PUT("a/5", .lease = 0)));
    cluster_etcdctl(cluster, ARGV("compact", format_text("%d", (int)store.revision)));
    store_compact();
    request.start_revision = store.revision;
    comparison_watch(request, ETCD_OK);
    comparison_expect_events(1);
    request.start_revision--;
    comparison_watch(request, ETCD_COMPACTED);
    comparison_stop();
}
END_TEST

START_TEST(a_restore)
{
    struct cluster *cluster = comparison_start(CLUSTER_AUTH_OFF);
    fill_queue();
    const char *snapshot = cluster_snapshot(cluster);
    store_snapshot();
    about_lease(ETCD_LEASE_REVOKE, LEASE, ETCD_OK);
    grant(OTHER_LEASE, LONG_TTL_S, ETCD_OK);
    const int64_t revision = TXN(ETCD_OK, OPS(PUT("a/4", .lease = OTHER_LEASE))).header.revision;

    cluster_restore(cluster, snapshot, false);
    model_restore(false, 0);
    comparison_reconnect();
    ck_assert_int_lt(TXN(ETCD_OK, OPS(QUEUE(.limit = 0))).header.revision, revision);
    ck_assert_int_eq(about_lease(ETCD_LEASE_KEEPALIVE, LEASE, ETCD_OK).ttl_s, LONG_TTL_S);
    ck_assert_int_eq(about_lease(ETCD_LEASE_KEEPALIVE, OTHER_LEASE, ETCD_OK).ttl_s, 0);
    about_lease(ETCD_LEASE_TIME_TO_LIVE, LEASE, ETCD_OK);
    TXN(ETCD_OK, OPS(PUT("a/4", .lease = LEASE), QUEUE(.limit = 0)));
    comparison_stop();
}
END_TEST

static const struct etcd_request login = {
    .method = ETCD_AUTHENTICATE, .user = "user", .password = "password"};

START_TEST(logins)
{
    cluster_add_user(comparison_start(CLUSTER_AUTH_SIMPLE), login.user, login.password, "a");
    TXN(ETCD_AUTH_TOKEN_MISSING, OPS(QUEUE(.limit = 0)));
    comparison_use_token("7unknown.1");
    TXN(ETCD_AUTH_TOKEN_STALE, OPS(QUEUE(.limit = 0)));
    comparison_watch(whole_queue, ETCD_AUTH_TOKEN_STALE);
    comparison_use_token(NULL);
    comparison_call(login, ETCD_OK);
    TXN(ETCD_OK, OPS(PUT("a/1", .lease = 0)));
    TXN(ETCD_DENIED, OPS(DELETE("a/1"), GET(MODEL_FORBIDDEN_NAME, .limit = 0)));
    TXN(ETCD_OK, OPS(QUEUE(.limit = 0)));
    comparison_watch((struct etcd_watch_request){.key = B(MODEL_FORBIDDEN_NAME)}, ETCD_DENIED);
    comparison_stop();
}
END_TEST

START_TEST(a_login_that_nobody_wants)
{
    comparison_start(CLUSTER_AUTH_OFF);
    comparison_call(login, ETCD_AUTH_OFF);
    comparison_stop();
}
END_TEST

int main(void)
{
    TCase *tests = test_case("conformance");
    tcase_add_test(tests, txns);
    tcase_add_test(tests, compares_moves_and_range_deletes);
    tcase_add_test(tests, ranges_and_compaction);
    tcase_add_test(tests, leases);
    tcase_add_test(tests, watches_and_expiry);
    tcase_add_test(tests, watches_from_a_revision);
    tcase_add_test(tests, a_restore);
    tcase_add_test(tests, logins);
    tcase_add_test(tests, a_login_that_nobody_wants);
    return test_run();
}
