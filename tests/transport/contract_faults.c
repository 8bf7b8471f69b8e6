/* A failure says truthfully whether a write may have happened, and the next call starts afresh. */
#include "driver.h"

static struct cluster *cluster;

static void start_cluster(void)
{
    cluster = cluster_start(NULL);
}

static struct transport_driver *open_warm(const struct proxy *proxy)
{
    struct transport_driver *driver = driver_open(proxy_endpoint(proxy));
    ck_assert_outcome(driver_run(driver, get_op("warm")), ETCD_OK);
    return driver;
}

static struct etcd_request guarded_put(const char *key)
{
    struct etcd_compare *absent = harness_alloc(sizeof *absent);
    absent->key = bytes_of(key);
    struct etcd_request request = lone_request(put_op(key, "value"));
    request.compares = absent;
    request.compare_count = 1;
    return request;
}

START_TEST(a_refused_connection_is_unreached)
{
    struct transport_driver *driver =
        driver_open(format_text("http://127.0.0.1:%d", port_reserve()));
    for (int i = 0; i < 3; i++) {
        const struct etcd_reply reply = driver_run(driver, put_op("key", ""));
        ck_assert_str_eq(ck_assert_outcome(reply, ETCD_UNREACHED).error,
                         "cannot connect: Connection refused");
    }
    ck_assert_int_eq(driver_watch(driver, "key")->outcome, ETCD_UNREACHED);
    driver_close(driver);
}
END_TEST

START_TEST(a_write_on_a_connection_that_dies_is_never_sent_again)
{
    const bool arrives = _i;
    const char *key = format_text("once/%d", _i);
    struct proxy *proxy = proxy_start(cluster->members[0].port);
    struct transport_driver *driver = open_warm(proxy);
    proxy_set_trap(proxy,
                   (struct proxy_trap){.action = arrives ? PROXY_CUT_REPLY : PROXY_CUT_REQUEST,
                                       .rpc = PROXY_RPC_TXN});
    ck_assert_outcome(driver_call(driver, guarded_put(key)), ETCD_UNKNOWN);
    const struct etcd_reply read = ck_assert_outcome(driver_run(driver, get_op(key)), ETCD_OK);
    ck_assert_uint_eq(read.results[0].kv_count, arrives);
    ck_assert_int_eq(proxy_counts(proxy).requests[PROXY_RPC_TXN], 1);
    driver_close(driver);
}
END_TEST

/* As when a firewall forgets its idle connections: all are dead, and new ones work. */
START_TEST(one_timeout_is_enough_to_leave_silent_connections)
{
    struct proxy *proxy = proxy_start(cluster->members[0].port);
    struct transport_driver *driver = driver_open(proxy_endpoint(proxy));
    struct answer *answers[4];
    for (size_t i = 0; i < 4; i++) {
        answers[i] = driver_send(driver, lone_request(get_op("warm")));
    }
    DRIVE_UNTIL(driver,
                answers[0]->done && answers[1]->done && answers[2]->done && answers[3]->done);
    const int accepted = proxy_counts(proxy).accepted;

    proxy_set_trap(proxy, (struct proxy_trap){.action = PROXY_DROP_REQUEST});
    driver->route.timeout_ms = SHORT_TIMEOUT_MS;
    const int64_t sent_ms = now_ms();
    const struct etcd_reply reply = driver_run(driver, put_op("silent", ""));
    ck_assert_contains(ck_assert_outcome(reply, ETCD_UNKNOWN).error, "no reply within 300 ms");
    ck_assert_int_ge(now_ms() - sent_ms, SHORT_TIMEOUT_MS - 1);

    driver->route.timeout_ms = PATIENCE_MS / 2;
    ck_assert_outcome(driver_run(driver, put_op("silent", "")), ETCD_OK);
    ck_assert_int_eq(proxy_counts(proxy).accepted, accepted + 1);
    driver_close(driver);
}
END_TEST

START_TEST(a_timeout_in_the_handshake_is_unreached)
{
    const struct proxy *mute = proxy_start(0);
    struct transport_driver *driver =
        driver_open(format_text("https://127.0.0.1:%d", proxy_port(mute)));
    driver->route.timeout_ms = SHORT_TIMEOUT_MS;
    const struct etcd_reply reply = driver_run(driver, put_op("key", ""));
    ck_assert_str_eq(ck_assert_outcome(reply, ETCD_UNREACHED).error, "timed out while connecting");
    if (test_on_grpc()) {
        ck_assert_str_eq(driver_watch(driver, "key")->error, "timed out while connecting");
    }
    driver_close(driver);
}
END_TEST

START_TEST(a_cut_ends_every_watch_once)
{
    struct proxy *proxy = proxy_start(cluster->members[0].port);
    struct transport_driver *driver = open_warm(proxy);
    const struct watcher *first = driver_watch(driver, "cut/1");
    const struct watcher *second = driver_watch(driver, "cut/2");
    proxy_cut(proxy);
    DRIVE_UNTIL(driver, first->error && second->error);
    ck_assert_int_eq(first->outcome, ETCD_UNKNOWN);
    proxy_heal(proxy);
    ck_assert_int_eq(driver_watch(driver, "cut/1")->times_created, 1);
    driver_close(driver);
}
END_TEST

START_TEST(a_reply_that_is_not_from_etcd_is_refused_in_printable_words)
{
    static const char junk[] = "\x1b[2J\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\r\n\r\n";
    struct proxy *fake = proxy_start(0);
    struct transport_driver *driver = driver_open(proxy_endpoint(fake));
    proxy_answer_body(fake, junk, _i ? sizeof junk : 0);
    const struct etcd_request renewal = {ETCD_LEASE_KEEPALIVE, .lease = 7};
    ck_assert_contains(ck_assert_outcome(driver_call(driver, renewal), ETCD_BAD_REPLY).error,
                       "malformed");
    ck_assert_int_ne(driver_watch(driver, "key")->outcome, ETCD_OK);

    proxy_answer_garbage(fake, junk, sizeof junk);
    const struct etcd_reply reply = driver_call(driver, renewal);
    ck_assert_int_ne(reply.outcome, ETCD_OK);
    for (const char *at = reply.error; *at; at++) {
        ck_assert(*at >= ' ' && *at <= '~');
    }
    driver_close(driver);
}
END_TEST

START_TEST(an_oversized_reply_is_named)
{
    const size_t size = (size_t)33 << 20;
    struct proxy *fake = proxy_start(0);
    if (test_on_grpc()) {
        proxy_answer_body(fake, memset(harness_alloc(size), ' ', size), size);
    } else {
        /* The gateway does not wait for the body. */
        const char *head = format_text("HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", size);
        proxy_answer_garbage(fake, head, strlen(head));
    }
    struct transport_driver *driver = driver_open(proxy_endpoint(fake));
    driver->route.timeout_ms = PATIENCE_MS;
    const struct etcd_reply reply = driver_run(driver, get_op("key"));
    ck_assert_contains(ck_assert_outcome(reply, ETCD_BAD_REPLY).error, "too large");
    driver_close(driver);
}
END_TEST

START_TEST(destroy_does_not_wait_for_a_silent_member)
{
    struct proxy *proxy = proxy_start(cluster->members[0].port);
    struct transport_driver *driver = _i ? open_warm(proxy) : driver_open(proxy_endpoint(proxy));
    proxy_hold(proxy, PROXY_BOTH);
    driver->route.timeout_ms = 10 * PATIENCE_MS;
    const struct answer *answer = driver_send(driver, lone_request(get_op("key")));
    const struct watcher *watcher =
        driver_add_watch(driver, (struct etcd_watch_request){.key = bytes_of("key")});
    DRIVE_UNTIL(driver, proxy_counts(proxy).held_bytes);
    const int64_t began_ms = now_ms();
    driver_close(driver);
    ck_assert_int_lt(now_ms() - began_ms, 5000);
    ck_assert(!answer->done && !watcher->error);
    WAIT_UNTIL_WITHIN(10000, proxy_counts(proxy).open == 0);
}
END_TEST

/* For less than a gRPC handshake may take, and for more. */
START_TEST(a_member_that_thaws_during_a_handshake_leaves_no_socket)
{
    const int sockets_before = count_sockets();
    struct transport_driver *driver = driver_open(cluster->endpoints);
    cluster_freeze(cluster, 0);
    driver->route.timeout_ms = SHORT_TIMEOUT_MS;
    for (const int64_t thaw_ms = now_ms() + (_i ? 4000 : 500); now_ms() < thaw_ms;) {
        ck_assert_contains(driver_run(driver, get_op("key")).error, "timed out");
        driver->transport->wait(driver->transport, 50);
    }
    cluster_thaw(cluster, 0);
    DRIVE_UNTIL(driver, driver_run(driver, get_op("key")).outcome == ETCD_OK);
    driver_close(driver);
    WAIT_UNTIL_WITHIN(10000, count_sockets() <= sockets_before);
}
END_TEST

START_TEST(the_first_call_after_a_restart_succeeds)
{
    struct cluster *own = cluster_start(NULL);
    struct transport_driver *driver = driver_open(own->endpoints);
    const struct watcher *watcher = driver_watch(driver, "key");
    cluster_kill(own, 0);
    DRIVE_UNTIL(driver, watcher->error);
    for (int i = 0; i < 10; i++) {
        ck_assert_outcome(driver_run(driver, put_op("key", "")), ETCD_UNREACHED);
    }
    cluster_restart(own, 0);
    ck_assert_outcome(driver_run(driver, put_op("key", "")), ETCD_OK);
    driver_close(driver);
}
END_TEST

START_TEST(a_member_without_a_leader_refuses_calls_and_ends_watches)
{
    struct cluster *own =
        cluster_start(&(struct cluster_options){.members = 3, .election_ms = 250});
    struct transport_driver *driver = driver_open(own->members[0].endpoint);
    const struct watcher *watcher = driver_watch(driver, "key");
    cluster_kill(own, 1);
    cluster_kill(own, 2);
    DRIVE_UNTIL(driver, watcher->error);
    ck_assert_contains(watcher->error, "no leader");
    ck_assert_int_eq(watcher->outcome, ETCD_UNREACHED);

    ck_assert_contains(driver_watch(driver, "key")->error, "no leader");
    ck_assert_outcome(driver_run(driver, put_op("key", "")), ETCD_UNREACHED);
    const struct etcd_request renewal = {ETCD_LEASE_KEEPALIVE, .lease = 7};
    ck_assert_outcome(driver_call(driver, renewal), ETCD_UNREACHED);
    driver_close(driver);
}
END_TEST

START_TEST(a_full_database_says_so)
{
    const struct cluster *own =
        cluster_start(&(struct cluster_options){.flags = ARGV("--quota-backend-bytes=1")});
    struct transport_driver *driver = driver_open(own->endpoints);
    const struct etcd_reply reply = driver_run(driver, put_op("key", ""));
    ck_assert_contains(ck_assert_outcome(reply, ETCD_NO_SPACE).error, "defragment");
    driver_close(driver);
}
END_TEST

START_TEST(without_the_gateway_only_grpc_works)
{
    const struct cluster *own = cluster_start(&(struct cluster_options){.gateway_off = true});
    struct transport_driver *driver = driver_open(own->endpoints);
    ck_assert_outcome(driver_run(driver, get_op("key")),
                      test_on_grpc() ? ETCD_OK : ETCD_NO_GATEWAY);
    driver_close(driver);
}
END_TEST

/* The proxy never answers a keepalive whose stream is half-closed, and it goes on renewing a lease
 * by itself for as long as the stream stays open. */
START_TEST(behind_grpc_proxy_a_lease_is_renewed_only_when_asked)
{
    struct transport_driver *driver = driver_open(cluster_start_grpc_proxy(cluster));
    const struct etcd_request renewal = {ETCD_LEASE_KEEPALIVE,
                                         .lease = cluster_grant(cluster, 0, 2)};
    cluster_put(cluster, "proxied", "", renewal.lease);
    ck_assert_outcome(driver_call(driver, renewal), ETCD_OK);
    DRIVE_UNTIL(driver, !cluster_get(cluster, "proxied"));
    driver_close(driver);
}
END_TEST

/* The first watches are sent together, before the transport knows what it talks to. */
START_TEST(behind_grpc_proxy_each_watch_gets_its_own_events)
{
    struct transport_driver *driver = driver_open(cluster_start_grpc_proxy(cluster));
    const char *const keys[] = {"own/a", "own/b", "own/a"};
    struct watcher *watchers[COUNT_OF(keys)];
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT_OF(keys); i++) {
            watchers[i] =
                driver_add_watch(driver, (struct etcd_watch_request){.key = bytes_of(keys[i])});
        }
        for (size_t i = 0; i < COUNT_OF(keys); i++) {
            DRIVE_UNTIL(driver, watchers[i]->times_created || watchers[i]->error);
            ck_assert_int_eq(watchers[i]->outcome, round ? ETCD_OK : ETCD_UNREACHED);
        }
    }
    cluster_put(cluster, "own/a", "", 0);
    cluster_put(cluster, "own/b", "", 0);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        DRIVE_UNTIL(driver, watchers[i]->event_count > 0);
        ck_assert_str_eq(watchers[i]->events[0].kv.key.data, keys[i]);
    }
    driver_close(driver);
}
END_TEST

START_TEST(behind_grpc_proxy_a_refusal_is_still_a_refusal)
{
    struct transport_driver *driver = driver_open(cluster_start_grpc_proxy(cluster));
    struct etcd_op put = put_op("refused", "");
    put.lease = 404;
    ck_assert_outcome(driver_run(driver, put), ETCD_NO_LEASE);
    struct etcd_op get = get_op("refused");
    get.revision = PAST_DOUBLE;
    ck_assert_outcome(driver_run(driver, get), ETCD_COMPACTED);
    driver_close(driver);
}
END_TEST

/* The codes and texts are those in the source of etcd 3.4 to 3.6. */
static const struct {
    int code;
    enum etcd_outcome outcome;
    const char *message;
} overloads[] = {
    {2, ETCD_UNREACHED, "etcdserver: too many requests"},
    {8, ETCD_UNREACHED, "etcdserver: too many requests"},
    {2, ETCD_UNREACHED, "raft proposal dropped"},
    {14, ETCD_UNREACHED, "etcdserver: not capable"},
    {9, ETCD_UNREACHED, "etcdserver: not capable"},
    {14, ETCD_UNKNOWN, "etcdserver: request timed out"},
    {2, ETCD_UNKNOWN, "context deadline exceeded"},
};

START_TEST(an_overload_is_unreached_only_if_raft_never_had_the_write)
{
    struct proxy *fake = proxy_start(0);
    proxy_answer_error(fake, overloads[_i].code, overloads[_i].message);
    struct transport_driver *driver = driver_open(proxy_endpoint(fake));
    for (int i = 0; i < 2; i++) {
        ck_assert_outcome(driver_run(driver, put_op("key", "")), overloads[_i].outcome);
    }
    ck_assert_int_eq(proxy_counts(fake).accepted, 1);
    driver_close(driver);
}
END_TEST

void add_fault_tests(void)
{
    TCase *tests = test_case("faults");
    tcase_add_unchecked_fixture(tests, start_cluster, NULL);
    tcase_add_test(tests, a_refused_connection_is_unreached);
    tcase_add_loop_test(tests, a_write_on_a_connection_that_dies_is_never_sent_again, 0, 2);
    tcase_add_test(tests, one_timeout_is_enough_to_leave_silent_connections);
    tcase_add_test(tests, a_timeout_in_the_handshake_is_unreached);
    tcase_add_test(tests, a_cut_ends_every_watch_once);
    tcase_add_loop_test(tests, a_reply_that_is_not_from_etcd_is_refused_in_printable_words, 0, 2);
    tcase_add_test(tests, an_oversized_reply_is_named);
    tcase_add_loop_test(tests, destroy_does_not_wait_for_a_silent_member, 0, 2);
    tcase_add_loop_test(tests, a_member_that_thaws_during_a_handshake_leaves_no_socket, 0, 2);
    tcase_add_test(tests, the_first_call_after_a_restart_succeeds);
    tcase_add_test(tests, a_member_without_a_leader_refuses_calls_and_ends_watches);
    tcase_add_test(tests, a_full_database_says_so);
    tcase_add_test(tests, without_the_gateway_only_grpc_works);
    tcase_add_loop_test(tests, an_overload_is_unreached_only_if_raft_never_had_the_write, 0,
                        COUNT_OF(overloads));
    if (test_on_grpc()) {
        tcase_add_test(tests, behind_grpc_proxy_each_watch_gets_its_own_events);
        tcase_add_test(tests, behind_grpc_proxy_a_refusal_is_still_a_refusal);
        tcase_add_test(tests, behind_grpc_proxy_a_lease_is_renewed_only_when_asked);
    }
}
