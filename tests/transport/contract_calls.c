/* Every field of every call has its effect: the gateway ignores a misspelt one in silence. */
#include "driver.h"

static struct cluster *cluster;
static struct transport_driver *driver;

static void start_cluster(void)
{
    cluster = cluster_start(NULL);
}

static void open_driver(void)
{
    driver = driver_open(cluster->endpoints);
}

static void close_driver(void)
{
    driver_close(driver);
}

static struct etcd_op_result result_of(struct etcd_op op)
{
    const struct etcd_reply reply = ck_assert_outcome(driver_run(driver, op), ETCD_OK);
    ck_assert(reply.succeeded);
    ck_assert_uint_eq(reply.result_count, 1);
    return reply.results[0];
}

static struct bytes filler(size_t size)
{
    return (struct bytes){memset(harness_alloc(size), 'x', size), size};
}

START_TEST(any_bytes_survive_in_keys_and_values)
{
    char all[256];
    for (size_t i = 0; i < sizeof all; i++) {
        all[i] = (char)i;
    }
    for (size_t size = sizeof all - 2; size <= sizeof all; size++) {
        struct etcd_op op = {.kind = ETCD_OP_PUT, .key = {all, size}, .value = {all, size}};
        const struct etcd_header put = ck_assert_outcome(driver_run(driver, op), ETCD_OK).header;
        ck_assert(put.cluster_id && put.member_id && put.raft_term);
        ck_assert_int_eq(put.revision, cluster_revision(cluster));

        op.kind = ETCD_OP_RANGE;
        const struct etcd_op_result found = result_of(op);
        ck_assert_uint_eq(found.kv_count, 1);
        ck_assert(bytes_equal(found.kvs[0].key, op.key));
        ck_assert(bytes_equal(found.kvs[0].value, op.value));
        ck_assert_int_eq(found.kvs[0].create_revision, put.revision);

        op.kind = ETCD_OP_DELETE;
        ck_assert_int_eq(result_of(op).deleted, 1);
        ck_assert_int_eq(result_of(op).deleted, 0);
    }
}
END_TEST

START_TEST(a_range_obeys_each_option)
{
    const int64_t first = cluster_put(cluster, "range/b", "old", 0);
    cluster_put(cluster, "range/c", "2", 0);
    const int64_t third = cluster_put(cluster, "range/a", "3", 0);
    const int64_t changed = cluster_put(cluster, "range/b", "new", 0);
    struct etcd_op all = get_op("range/");
    all.range_end = bytes_of("range0");

    struct etcd_op_result found = result_of(all);
    ck_assert_uint_eq(found.kv_count, 3);
    ck_assert(!found.more);
    ck_assert_str_eq(found.kvs[1].value.data, "new");
    ck_assert_int_eq(found.kvs[1].create_revision, first);
    ck_assert_int_eq(found.kvs[1].mod_revision, changed);

    struct etcd_op op = all;
    op.limit = 2;
    op.newest_first = op.keys_only = true;
    found = result_of(op);
    ck_assert_uint_eq(found.kv_count, 2);
    ck_assert(found.more);
    ck_assert_str_eq(found.kvs[0].key.data, "range/a");
    ck_assert_str_eq(found.kvs[1].key.data, "range/c");
    ck_assert_uint_eq(found.kvs[0].value.size, 0);

    op = all;
    op.revision = first;
    found = result_of(op);
    ck_assert_uint_eq(found.kv_count, 1);
    ck_assert_str_eq(found.kvs[0].value.data, "old");

    op = all;
    op.min_create_revision = third;
    found = result_of(op);
    ck_assert_uint_eq(found.kv_count, 1);
    ck_assert_str_eq(found.kvs[0].key.data, "range/a");

    op = all;
    op.max_create_revision = first;
    found = result_of(op);
    ck_assert_uint_eq(found.kv_count, 1);
    ck_assert_int_eq(found.kvs[0].create_revision, first);
}
END_TEST

START_TEST(a_txn_runs_only_if_every_compare_holds)
{
    const int64_t created = cluster_put(cluster, "txn/there", "", 0);
    cluster_put(cluster, "txn/there", "changed", 0);
    struct etcd_compare compares[] = {{.key = bytes_of("txn/there"), .operand = created + 1},
                                      {.key = bytes_of("txn/new")}};
    const struct etcd_op ops[] = {put_op("txn/new", "value"),
                                  get_op("txn/new"),
                                  {.kind = ETCD_OP_DELETE, .key = bytes_of("txn/there")}};
    const struct etcd_request request = {ETCD_TXN, compares, 2, ops, .op_count = 3};

    struct etcd_reply reply = ck_assert_outcome(driver_call(driver, request), ETCD_OK);
    ck_assert(!reply.succeeded);
    ck_assert_ptr_null(cluster_get(cluster, "txn/new"));

    compares[0].operand = created;
    reply = ck_assert_outcome(driver_call(driver, request), ETCD_OK);
    ck_assert(reply.succeeded);
    ck_assert_uint_eq(reply.result_count, 3);
    ck_assert_int_eq(reply.results[1].kvs[0].create_revision, reply.header.revision);
    ck_assert_int_eq(reply.results[2].deleted, 1);

    compares[0].operand = 0;
    ck_assert(!ck_assert_outcome(driver_call(driver, request), ETCD_OK).succeeded);
}
END_TEST

START_TEST(a_txn_takes_as_many_operations_as_etcd_does)
{
    struct etcd_op *ops = harness_alloc((ETCD_TXN_OPS_MAX + 1) * sizeof *ops);
    for (int i = 0; i <= ETCD_TXN_OPS_MAX; i++) {
        ops[i] = put_op(format_text("many/%d", i), "");
    }
    struct etcd_request request = {ETCD_TXN, .ops = ops, .op_count = ETCD_TXN_OPS_MAX + 1};
    ck_assert_contains(ck_assert_outcome(driver_call(driver, request), ETCD_REJECTED).error,
                       "too many operations");
    request.op_count--;
    ck_assert_uint_eq(driver_call(driver, request).result_count, ETCD_TXN_OPS_MAX);
    ck_assert_int_eq(cluster_count(cluster, "many/"), ETCD_TXN_OPS_MAX);
}
END_TEST

static struct etcd_reply lease_call(enum etcd_method method, enum etcd_outcome wanted)
{
    const struct etcd_request request = {method, .lease = PAST_DOUBLE, .ttl_s = 600,
                                         .list_keys = true};
    return ck_assert_outcome(driver_call(driver, request), wanted);
}

START_TEST(a_lease_with_an_id_past_2_to_the_53_lives_and_ends)
{
    ck_assert_int_eq(lease_call(ETCD_LEASE_GRANT, ETCD_OK).ttl_s, 600);
    ck_assert_contains(lease_call(ETCD_LEASE_GRANT, ETCD_REJECTED).error, "already exists");
    ck_assert_int_eq(lease_call(ETCD_LEASE_KEEPALIVE, ETCD_OK).ttl_s, 600);

    struct etcd_op put = put_op("leased", "1");
    put.lease = PAST_DOUBLE;
    result_of(put);
    struct etcd_op update = put_op("leased", "2");
    update.ignore_lease = true;
    result_of(update);
    ck_assert_int_eq(result_of(get_op("leased")).kvs[0].lease, PAST_DOUBLE);

    const struct etcd_reply life = lease_call(ETCD_LEASE_TIME_TO_LIVE, ETCD_OK);
    ck_assert_int_gt(life.ttl_s, 500);
    ck_assert_uint_eq(life.lease_key_count, 1);
    ck_assert_str_eq(life.lease_keys[0].data, "leased");

    lease_call(ETCD_LEASE_REVOKE, ETCD_OK);
    ck_assert_ptr_null(cluster_get(cluster, "leased"));
    lease_call(ETCD_LEASE_REVOKE, ETCD_NO_LEASE);
    ck_assert_int_eq(lease_call(ETCD_LEASE_KEEPALIVE, ETCD_OK).ttl_s, 0);
    ck_assert_int_eq(lease_call(ETCD_LEASE_TIME_TO_LIVE, ETCD_OK).ttl_s, -1);
    ck_assert_outcome(driver_run(driver, put), ETCD_NO_LEASE);
}
END_TEST

START_TEST(a_revision_out_of_reach_is_compacted)
{
    struct etcd_op op = get_op("compacted");
    op.revision = cluster_put(cluster, "compacted", "1", 0);
    cluster_compact(cluster, cluster_put(cluster, "compacted", "2", 0));
    ck_assert_outcome(driver_run(driver, op), ETCD_COMPACTED);
    op.revision = PAST_DOUBLE;
    ck_assert_outcome(driver_run(driver, op), ETCD_COMPACTED);
}
END_TEST

START_TEST(status_gives_the_version_and_a_login_finds_auth_off)
{
    const struct etcd_request status = {.method = ETCD_STATUS};
    ck_assert_contains(ck_assert_outcome(driver_call(driver, status), ETCD_OK).version, "3.");
    const struct etcd_request login = {ETCD_AUTHENTICATE, .user = "ann", .password = "hidden"};
    ck_assert_outcome(driver_call(driver, login), ETCD_AUTH_OFF);
}
END_TEST

START_TEST(the_member_list_gives_the_cluster_and_the_advertised_urls)
{
    const struct etcd_reply reply = ck_assert_outcome(
        driver_call(driver, (struct etcd_request){.method = ETCD_MEMBER_LIST}), ETCD_OK);
    ck_assert_uint_eq(reply.client_url_count, 1);
    ck_assert_str_eq(reply.client_urls[0].data, cluster->endpoints);
    ck_assert_uint_ne(reply.header.cluster_id, 0);
    ck_assert_uint_eq(reply.header.cluster_id, driver_run(driver, get_op("key")).header.cluster_id);
}
END_TEST

START_TEST(a_request_past_either_size_limit_is_rejected)
{
    struct etcd_op op = put_op("too-large", "");
    op.value = filler(1600 << 10);
    ck_assert_contains(ck_assert_outcome(driver_run(driver, op), ETCD_REJECTED).error, "large");
    op.value = filler(3 << 20);
    ck_assert_contains(ck_assert_outcome(driver_run(driver, op), ETCD_REJECTED).error, "large");
}
END_TEST

START_TEST(a_large_reply_arrives_and_an_oversized_one_is_refused)
{
    struct etcd_op put = put_op("large", "");
    put.value = filler(1 << 20);
    result_of(put);
    struct etcd_op *reads = harness_alloc(33 * sizeof *reads);
    for (size_t i = 0; i < 33; i++) {
        reads[i] = get_op("large");
    }
    struct etcd_request request = {ETCD_TXN, .ops = reads, .op_count = 33};
    driver->route.timeout_ms = PATIENCE_MS;
    ck_assert_contains(ck_assert_outcome(driver_call(driver, request), ETCD_BAD_REPLY).error,
                       "32 MiB");
    request.op_count = 6;
    const struct etcd_reply reply = ck_assert_outcome(driver_call(driver, request), ETCD_OK);
    ck_assert(bytes_equal(reply.results[5].kvs[0].value, put.value));
}
END_TEST

START_TEST(concurrent_calls_get_their_own_replies_unless_cancelled)
{
    struct answer *answers[TRANSPORT_CALLS_MAX];
    for (int i = 0; i < TRANSPORT_CALLS_MAX; i++) {
        const char *key = format_text("concurrent/%d", i);
        cluster_put(cluster, key, format_text("%d", i), 0);
        answers[i] = driver_send(driver, lone_request(get_op(key)));
    }
    driver->transport->cancel(driver->transport, answers[0]->exchange);
    for (int i = 1; i < TRANSPORT_CALLS_MAX; i++) {
        DRIVE_UNTIL(driver, answers[i]->done);
        const struct etcd_reply reply = ck_assert_outcome(answers[i]->reply, ETCD_OK);
        ck_assert_str_eq(reply.results[0].kvs[0].value.data, format_text("%d", i));
    }
    ck_assert(!answers[0]->done);
}
END_TEST

void add_call_tests(void)
{
    TCase *tests = test_case("calls");
    tcase_add_unchecked_fixture(tests, start_cluster, NULL);
    tcase_add_checked_fixture(tests, open_driver, close_driver);
    tcase_add_test(tests, any_bytes_survive_in_keys_and_values);
    tcase_add_test(tests, a_range_obeys_each_option);
    tcase_add_test(tests, a_txn_runs_only_if_every_compare_holds);
    tcase_add_test(tests, a_txn_takes_as_many_operations_as_etcd_does);
    tcase_add_test(tests, a_lease_with_an_id_past_2_to_the_53_lives_and_ends);
    tcase_add_test(tests, a_revision_out_of_reach_is_compacted);
    tcase_add_test(tests, status_gives_the_version_and_a_login_finds_auth_off);
    tcase_add_test(tests, the_member_list_gives_the_cluster_and_the_advertised_urls);
    tcase_add_test(tests, a_request_past_either_size_limit_is_rejected);
    tcase_add_test(tests, a_large_reply_arrives_and_an_oversized_one_is_refused);
    tcase_add_test(tests, concurrent_calls_get_their_own_replies_unless_cancelled);
}
