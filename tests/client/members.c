/* Three members, of which some freeze, die, restart or are cut off. */
#include "fixture.h"

#include <inttypes.h>
#include <string.h>

#define MEMBERS 3

static const char *endpoints_from(const struct cluster *cluster, int first)
{
    return format_text("%s,%s,%s", cluster->members[first].endpoint,
                       cluster->members[(first + 1) % MEMBERS].endpoint,
                       cluster->members[(first + 2) % MEMBERS].endpoint);
}

static void assert_untouched(const struct cluster *cluster, const struct contender *holder,
                             const char *name)
{
    const struct stored_keys queue = cluster_list(cluster, format_text("%s/", name));
    ck_assert_uint_gt(queue.count, 0);
    ck_assert(lf_lock_holds(holder->lock, queue.at[0].create_revision));
}

/* The leader or a follower is frozen or killed. Each member has a client that holds and waits. */
START_TEST(the_failure_of_one_member_costs_no_lock_and_no_place)
{
    struct cluster *cluster = cluster_start(&(struct cluster_options){.members = MEMBERS});
    struct contender *holders[MEMBERS];
    struct contender *waiters[MEMBERS];
    for (int i = 0; i < MEMBERS; i++) {
        lf_client *client = open_client_at(endpoints_from(cluster, i), ARGV("ttl", "5s"));
        holders[i] = holder_on(client, format_text("job%d", i));
    }
    for (int i = 0; i < MEMBERS; i++) {
        waiters[i] = waiter_on(holders[(i + 1) % MEMBERS]->client, format_text("job%d", i));
    }
    const int victim = (cluster_leader(cluster) + _i % 2) % MEMBERS;
    const int64_t revision = cluster_revision(cluster);
    (_i < 2 ? cluster_freeze : cluster_kill)(cluster, victim);

    /* A client that had stopped renewing would lose its locks within this TTL. */
    sleep_ms(5000);
    for (int i = 0; i < MEMBERS; i++) {
        assert_untouched(cluster, holders[i], format_text("job%d", i));
        ck_assert(!lf_lock_held(waiters[i]->lock));
        ck_assert_ok(release(holders[i]));
        ck_assert_ok(outcome(waiters[i]));
        ck_assert_int_le(lf_lock_token(waiters[i]->lock), revision);
    }
}
END_TEST

START_TEST(a_rolling_restart_keeps_the_token)
{
    struct cluster *cluster = cluster_start(&(struct cluster_options){.members = MEMBERS});
    const char *dead_first = format_text("127.0.0.1:%d,%s", port_reserve(), cluster->endpoints);
    struct contender *holder = holder_on(open_client_at(dead_first, ARGV("ttl", "6s")), "job");
    struct contender *waiter = waiter_on(open_client_at(dead_first, ARGV("ttl", "6s")), "job");
    const int64_t revision = cluster_revision(cluster);
    for (int i = 0; i < MEMBERS; i++) {
        cluster_restart(cluster, i);
        await_renewals(holder->client, 1);
        assert_untouched(cluster, holder, "job");
    }
    ck_assert_ok(release(holder));
    ck_assert_ok(outcome(waiter));
    ck_assert_int_eq(lf_lock_token(waiter->lock), revision);
}
END_TEST

/* The isolated member is the leader, or a follower. */
START_TEST(a_waiter_on_a_cut_off_member_learns_of_the_release)
{
    struct cluster *cluster =
        cluster_start(&(struct cluster_options){.members = MEMBERS, .peer_proxies = true});
    const int isolated = (cluster_leader(cluster) + _i) % MEMBERS;
    lf_client *client = open_client_at(cluster->members[(isolated + 1) % MEMBERS].endpoint, NULL);
    lf_lock *first = hold(client, "job");
    struct contender *second =
        waiter_on(open_client_at(endpoints_from(cluster, isolated), NULL), "job");
    const int64_t revision = cluster_revision(cluster);
    cluster_isolate(cluster, isolated);
    cluster_leader(cluster);
    ck_assert_ok(lf_lock_release(first));
    ck_assert_ok(outcome(second));
    ck_assert_int_eq(lf_lock_token(second->lock), revision);
}
END_TEST

static bool acknowledges_renewal(const struct cluster *cluster, int64_t lease)
{
    const char *request = format_text("{\"ID\":\"%" PRId64 "\"}", lease);
    return strstr(cluster_post(cluster, "/v3/lease/keepalive", request), "\"TTL\"");
}

/* etcd's leader steps down only after one or two election timeouts, and a renewal is due before
 * that. */
START_TEST(a_leader_without_a_quorum_extends_nothing)
{
    struct cluster *cluster =
        cluster_start(&(struct cluster_options){.members = MEMBERS, .election_ms = 2000});
    const int leader = cluster_leader(cluster);
    lf_client *client = open_client_at(cluster->members[leader].endpoint, ARGV("ttl", SHORT_TTL));
    struct contender *holder = holder_on(client, "job");
    cluster_freeze(cluster, (leader + 1) % MEMBERS);
    cluster_freeze(cluster, (leader + 2) % MEMBERS);
    const int64_t stalled_at = now_ms();
    ck_assert(acknowledges_renewal(cluster, lf_client_lease(client)));
    await_end_by(holder->lock, stalled_at + SHORT_TTL_MS);
    expect_loss(holder, LF_LOSS_DEADLINE);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("members");
    tcase_add_checked_fixture(tests, NULL, close_all);
    tcase_add_loop_test(tests, the_failure_of_one_member_costs_no_lock_and_no_place, 0, 4);
    tcase_add_test(tests, a_rolling_restart_keeps_the_token);
    tcase_add_loop_test(tests, a_waiter_on_a_cut_off_member_learns_of_the_release, 0, 2);
    tcase_add_test(tests, a_leader_without_a_quorum_extends_nothing);
    return test_run();
}
