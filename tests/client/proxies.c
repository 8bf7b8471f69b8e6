/* One endpoint that stands for a cluster: grpc-proxy, `etcd gateway`, a TCP balancer, or a name
 * with several addresses. */
#include "fixture.h"

#include "harness/resolver.h"

#include <signal.h>
#include <unistd.h>

#define MEMBERS 3

enum front {
    FRONT_NAME,
    FRONT_BALANCER,
    FRONT_TCP_GATEWAY,
    FRONT_GRPC_PROXY, /* the last, since the gateway transport cannot use it */
    FRONT_COUNT
};

/* The first connection goes to that member, if the front leaves the choice to the test. */
static const char *start_front(enum front front, const struct cluster *cluster, int first)
{
    if (front == FRONT_GRPC_PROXY) {
        return cluster_start_grpc_proxy(cluster);
    }
    if (front == FRONT_TCP_GATEWAY) {
        return cluster_start_tcp_gateway(cluster);
    }
    if (front == FRONT_BALANCER) {
        struct proxy *balancer = proxy_start(cluster->members[first].port);
        for (int i = 1; i < cluster->size; i++) {
            proxy_add_target(balancer, cluster->members[(first + i) % cluster->size].port);
        }
        return proxy_endpoint(balancer);
    }
    const char *const *addresses = ARGV("127.0.0.2", "127.0.0.3", "127.0.0.4");
    const int port = port_reserve();
    for (int i = 0; i < cluster->size; i++) {
        proxy_start_at(addresses[i], port, cluster->members[(first + i) % cluster->size].port);
    }
    resolver_set_addresses(addresses);
    return format_text("etcd.test:%d", port);
}

static struct cluster *start_three(void)
{
    return cluster_start(&(struct cluster_options){.members = MEMBERS, .peer_proxies = true});
}

static void expect_leader(struct event_journal *journal, const char *value)
{
    ck_assert_pstr_eq(expect(journal, LF_EVENT_LEADER)->value, value);
}

START_TEST(a_hold_outlasts_two_ttls_and_observers_see_each_leader)
{
    const char *endpoint = start_front((enum front)_i, start_three(), 0);
    lf_client *first = open_client_at(endpoint, ARGV("ttl", SHORT_TTL));
    lf_client *second = open_client_at(endpoint, ARGV("ttl", "5s"));
    struct contender *holder = holder_on(first, "job");
    struct contender *waiter = waiter_on(second, "job");
    const int64_t began = now_ms();

    struct event_journal *const observers[] = {observe(first, "chief"), observe(second, "chief")};
    expect_leader(observers[0], NULL);
    expect_leader(observers[1], NULL);
    for (int term = 0; term < 5; term++) {
        const char *value = format_text("term %d", term);
        const struct journaled_candidate leader = stand(term % 2 ? first : second, "chief", value);
        expect(leader.journal, LF_EVENT_ELECTED);
        ck_assert_ok(lf_election_resign(leader.election));
        for (size_t i = 0; i < 2; i++) {
            expect_leader(observers[i], value);
            expect_leader(observers[i], NULL);
        }
    }

    while (now_ms() - began <= 2 * SHORT_TTL_MS) {
        await_renewals(first, 1);
    }
    ck_assert(lf_lock_held(holder->lock) && is_waiting(waiter));
    ck_assert_ok(release(holder));
    ck_assert_ok(outcome(waiter));
    ck_assert_ok(release(waiter));
    ck_assert_uint_eq(journal_count(holder->journal, LF_EVENT_LOST), 0);
}
END_TEST

/* Its connections stay open, and grpc-proxy renews a lease by itself while a stream asks for it. */
START_TEST(the_lease_of_a_frozen_holder_expires)
{
    const struct cluster *cluster = cluster_start(NULL);
    const char *endpoint = start_front((enum front)_i, cluster, 0);
    lf_config *config = make_config(endpoint, ARGV("ttl", SHORT_TTL));
    const pid_t holder = process_fork();
    if (holder == 0) {
        lf_client *client;
        lf_lock *lock;
        if (lf_client_open(config, &client) == 0 && lf_lock_new(client, "job", &lock) == 0 &&
            lf_lock_acquire(lock, -1) == 0) {
            int64_t renewals;
            while (lf_client_stat(client, LF_STAT_RENEWALS, &renewals) == 0 && renewals == 0) {
                sleep_ms(10);
            }
            raise(SIGSTOP);
        }
        _exit(1);
    }
    lf_config_free(config);
    WAIT_UNTIL(cluster_count(cluster, "job/") == 1);
    struct contender *waiter = waiter_on(open_client_at(endpoint, NULL), "job");
    ck_assert_ok(outcome(waiter));
    ck_assert(process_alive(holder));
}
END_TEST

/* The member that the client uses is frozen or cut off from its peers. */
START_TEST(a_hold_outlives_the_member_behind_the_endpoint)
{
    struct cluster *cluster = start_three();
    const int victim = (cluster_leader(cluster) + 1) % MEMBERS;
    lf_client *client =
        open_client_at(start_front((enum front)(_i / 2), cluster, victim), ARGV("ttl", "5s"));
    struct contender *holder = holder_on(client, "job");
    struct event_journal *observer = observe(client, "chief");
    expect_leader(observer, NULL);
    (_i % 2 ? cluster_isolate : cluster_freeze)(cluster, victim);
    await_renewals(client, 3);
    ck_assert(lf_lock_held(holder->lock));
    cluster_put(cluster, "chief/1", "new", cluster_grant(cluster, 1, 60));
    expect_leader(observer, "new");
    ck_assert_ok(release(holder));
}
END_TEST

START_TEST(a_client_logs_in_although_the_first_address_is_frozen)
{
    struct cluster *cluster = cluster_start(&(struct cluster_options){.auth = CLUSTER_AUTH_SIMPLE});
    const int port = cluster->members[0].port;
    proxy_start_at("127.0.0.2", port, 0);
    resolver_set_addresses(ARGV("127.0.0.2", "127.0.0.1"));
    /* The time runs out before a login would count as lost for its age alone. */
    assert_usable(open_client_at(format_text("http://etcd.test:%d", port),
                                 ARGV("user", format_text("root:%s", CLUSTER_ROOT_PASSWORD),
                                      "connect-timeout", "15s")),
                  "job");
}
END_TEST

START_TEST(grpc_proxy_hides_neither_a_dead_cluster_nor_a_second_one)
{
    struct cluster *cluster = cluster_start(NULL);
    const char *proxy = cluster_start_grpc_proxy(cluster);
    const char *of_other = cluster_start_grpc_proxy(cluster_start(NULL));
    ck_assert_contains(open_failure(format_text("%s,%s", proxy, of_other), NULL, LF_ECONFLICT),
                       "different clusters");

    lf_client *client = open_client_at(proxy, ARGV("ttl", SHORT_TTL));
    struct contender *holder = holder_on(client, "job");
    await_renewals(client, 1);
    ck_assert_int_eq(lf_client_ttl_ms(client), 5000);
    cluster_freeze(cluster, 0);
    await_end_by(holder->lock, now_ms() + 5000);
    ck_assert_code(lf_lock_acquire(new_lock(client, "other"), 100), LF_EUNAVAILABLE);
}
END_TEST

START_TEST(the_gateway_transport_refuses_grpc_proxy_and_names_the_cure)
{
    const char *proxy = cluster_start_grpc_proxy(cluster_start(NULL));
    ck_assert_contains(open_failure(proxy, NULL, LF_EUNAVAILABLE), "grpc");
}
END_TEST

int main(void)
{
    TCase *tests = test_case("proxies");
    tcase_add_checked_fixture(tests, NULL, close_all);
    const int fronts = test_on_grpc() ? FRONT_COUNT : FRONT_GRPC_PROXY;
    tcase_add_loop_test(tests, a_hold_outlasts_two_ttls_and_observers_see_each_leader,
                        FRONT_BALANCER, fronts);
    tcase_add_loop_test(tests, the_lease_of_a_frozen_holder_expires, FRONT_TCP_GATEWAY, fronts);
    tcase_add_loop_test(tests, a_hold_outlives_the_member_behind_the_endpoint, 0,
                        2 * FRONT_TCP_GATEWAY);
    tcase_add_test(tests, a_client_logs_in_although_the_first_address_is_frozen);
    if (test_on_grpc()) {
        tcase_add_test(tests, grpc_proxy_hides_neither_a_dead_cluster_nor_a_second_one);
    } else {
        tcase_add_test(tests, the_gateway_transport_refuses_grpc_proxy_and_names_the_cure);
    }
    return test_run();
}
