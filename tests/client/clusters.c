/* Clusters that start late, change, are slow, or are two. */
#include "fixture.h"

#define MEMBERS 3
#define CLIENTS 12

/* Just longer than the client waits for any sign of life, so its checks meet the end of a sync. */
#define SYNC_DELAY_MS 2050

static void reconfigure(lf_client *client, const char *endpoints, const char *const *settings)
{
    lf_config *config = make_config(endpoints, settings);
    ck_assert_ok(lf_client_reconfigure(client, config));
    lf_config_free(config);
}

static void assert_kept(const struct cluster *cluster, const struct contender *holder)
{
    await_renewals(holder->client, 2);
    const struct stored_keys queue = cluster_list(cluster, "job/");
    ck_assert_uint_gt(queue.count, 0);
    ck_assert(lf_lock_holds(holder->lock, queue.at[0].create_revision));
}

START_TEST(a_client_starts_before_etcd_and_its_waits_cover_that)
{
    struct cluster *cluster = cluster_start(NULL);
    cluster_kill(cluster, 0);
    lf_config *config = make_config(cluster->endpoints, ARGV("connect-timeout", "1s"));
    lf_client *client;
    ck_assert_ok(lf_client_start(config, &client));
    lf_config_free(config);
    struct contender *waiter = contender_on(client, "job");
    start_acquire(waiter, -1);
    struct event_journal *observer = observe(client, "chief");

    /* This also lets connect-timeout pass. */
    ck_assert_code(lf_lock_acquire(new_lock(client, "other"), 1500), LF_EUNAVAILABLE);
    ck_assert(is_waiting(waiter));
    cluster_restart(cluster, 0);
    ck_assert_ok(outcome(waiter));
    ck_assert_int_eq(expect(observer, LF_EVENT_LEADER)->token, 0);
    lf_client_close(client);
}
END_TEST

START_TEST(new_endpoints_keep_the_lease_the_hold_and_the_place)
{
    struct cluster *cluster = cluster_start(NULL);
    struct proxy *old = proxy_start(cluster->members[0].port);
    lf_client *client = open_client_at(proxy_endpoint(old), ARGV("ttl", SHORT_TTL));
    struct contender *holder = holder_on(client, "job");
    struct contender *ahead = holder_on(open_client_at(cluster->endpoints, NULL), "next");
    struct contender *waiter = waiter_on(client, "next");
    const int64_t lease = lf_client_lease(client);
    const int64_t revision = cluster_revision(cluster);

    reconfigure(client, cluster->endpoints, NULL);
    proxy_black_hole(old);
    assert_kept(cluster, holder);
    ck_assert_int_eq(lf_client_lease(client), lease);
    ck_assert_ok(release(ahead));
    ck_assert_ok(outcome(waiter));
    ck_assert_int_eq(lf_lock_token(waiter->lock), revision);
}
END_TEST

/* In the end, neither the given member nor any that it first listed is left. */
START_TEST(with_discover_a_hold_outlives_its_endpoint_and_follows_new_members)
{
    struct cluster *cluster = cluster_start(&(struct cluster_options){.members = MEMBERS});
    lf_client *client =
        open_client_at(cluster->members[0].endpoint, ARGV("ttl", "6s", "discover", "true"));
    struct contender *holder = holder_on(client, "job");
    await_renewals(client, 1);
    for (int i = 0; i < 2; i++) {
        cluster_replace(cluster, i);
        assert_kept(cluster, holder);
    }
    cluster_kill(cluster, 2);
    assert_kept(cluster, holder);
    ck_assert_ok(release(holder));
}
END_TEST

/* The advertised addresses refuse connections, are silent, and lead to another cluster. */
START_TEST(advertised_addresses_that_are_wrong_do_no_harm)
{
    const struct cluster *other = cluster_start(NULL);
    struct proxy *to_other = proxy_start(other->members[0].port);
    struct proxy *silent = proxy_start(0);
    const char *urls = format_text("http://127.0.0.1:%d,%s,%s", port_reserve(),
                                   proxy_endpoint(silent), proxy_endpoint(to_other));
    const struct cluster *cluster =
        cluster_start(&(struct cluster_options){.flags = ARGV("--advertise-client-urls", urls)});
    struct proxy *given = proxy_start(cluster->members[0].port);
    lf_client *client =
        open_client_at(proxy_endpoint(given), ARGV("ttl", "6s", "discover", "true"));
    struct contender *holder = holder_on(client, "job");
    WAIT_UNTIL(proxy_counts(silent).accepted > 0 && proxy_counts(to_other).accepted > 0);

    proxy_cut(given);
    ck_assert_code(lf_lock_acquire(new_lock(client, "other"), 500), LF_EUNAVAILABLE);
    proxy_heal(given);
    assert_kept(cluster, holder);
    assert_usable(client, "other");
    const struct proxy_counts counts = proxy_counts(to_other);
    ck_assert_int_eq(counts.requests[PROXY_RPC_ANY], counts.requests[PROXY_RPC_OTHER]);
}
END_TEST

START_TEST(endpoints_of_two_clusters_are_refused_in_either_order)
{
    const struct cluster_options options = {.auth = _i ? CLUSTER_AUTH_SIMPLE : CLUSTER_AUTH_OFF};
    const char *const endpoints[] = {cluster_start(&options)->endpoints,
                                     cluster_start(&options)->endpoints};
    for (int first = 0; first < 2; first++) {
        const char *error =
            open_failure(format_text("%s,%s", endpoints[first], endpoints[!first]),
                         _i ? ARGV("user", "root:" CLUSTER_ROOT_PASSWORD) : NULL, LF_ECONFLICT);
        ck_assert_contains(error, "different clusters");
    }
}
END_TEST

/* Each of the clients' logins and writes waits for a sync. */
START_TEST(on_a_slow_disk_clients_that_start_together_send_each_request_once)
{
    struct cluster *cluster = cluster_start(&(struct cluster_options){
        .auth = CLUSTER_AUTH_SIMPLE, .election_ms = 1000, .flags = ARGV("--bcrypt-cost=4")});
    struct proxy *link = proxy_start(cluster->members[0].port);
    if (!cluster_delay_disk(cluster, 0, SYNC_DELAY_MS)) {
        harness_skip("a slow disk: strace cannot attach to etcd here");
        return;
    }
    lf_config *config =
        make_config(proxy_endpoint(link), ARGV("user", "root:" CLUSTER_ROOT_PASSWORD));
    struct contender *contenders[CLIENTS];
    const int64_t began = now_ms();
    for (int i = 0; i < CLIENTS; i++) {
        lf_client *client;
        ck_assert_ok(lf_client_start(config, &client));
        contenders[i] = contender_on(client, format_text("job%d", i));
        start_acquire(contenders[i], -1);
    }
    lf_config_free(config);
    for (int i = 0; i < CLIENTS; i++) {
        ck_assert_ok(outcome(contenders[i]));
    }
    ck_assert_int_ge(now_ms() - began, SYNC_DELAY_MS);
    const struct proxy_counts counts = proxy_counts(link);
    ck_assert_int_eq(counts.requests[PROXY_RPC_AUTHENTICATE], CLIENTS);
    ck_assert_int_eq(counts.requests[PROXY_RPC_GRANT], CLIENTS);
    ck_assert_int_eq(counts.requests[PROXY_RPC_TXN], CLIENTS);
    ck_assert_ok(release(contenders[0]));

    cluster_delay_disk(cluster, 0, 0);
    ck_assert_int_eq(cluster_count(cluster, "job0/"), 0);
    for (int i = 0; i < CLIENTS; i++) {
        lf_client_close(contenders[i]->client);
    }
}
END_TEST

int main(void)
{
    TCase *tests = test_case("clusters");
    tcase_add_checked_fixture(tests, NULL, close_all);
    tcase_add_test(tests, a_client_starts_before_etcd_and_its_waits_cover_that);
    tcase_add_test(tests, new_endpoints_keep_the_lease_the_hold_and_the_place);
    tcase_add_test(tests, with_discover_a_hold_outlives_its_endpoint_and_follows_new_members);
    tcase_add_test(tests, advertised_addresses_that_are_wrong_do_no_harm);
    tcase_add_loop_test(tests, endpoints_of_two_clusters_are_refused_in_either_order, 0, 2);
    tcase_add_test(tests, on_a_slow_disk_clients_that_start_together_send_each_request_once);
    return test_run();
}
