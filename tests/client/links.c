/* Requests and replies that are lost, late or refused on the way to one healthy member. */
#include "fixture.h"

#include <time.h>

static const enum proxy_action message_losses[] = {PROXY_CUT_REQUEST, PROXY_DROP_REQUEST,
                                                   PROXY_CUT_REPLY, PROXY_DROP_REPLY};
#define MESSAGE_LOSS_COUNT (sizeof message_losses / sizeof *message_losses)

/* Requests time out after a second, and a lost connection is far from costing the lease. */
static struct remote open_remote_with_short_timeouts(void)
{
    return open_remote(ARGV("ttl", "5s"));
}

static void trap_txn(const struct remote *remote, enum proxy_action action, const char *pattern)
{
    proxy_set_trap(remote->link, (struct proxy_trap){action, PROXY_RPC_TXN, pattern, 1});
}

static void assert_trapped_once(const struct remote *remote)
{
    ck_assert_int_eq(proxy_counts(remote->link).trapped, 1);
}

START_TEST(an_acquire_in_doubt_ends_with_the_callers_key_alone)
{
    const struct remote remote = open_remote_with_short_timeouts();
    trap_txn(&remote, message_losses[_i], "doubt/");
    lf_lock *lock = hold(remote.client, "doubt");
    assert_trapped_once(&remote);
    const struct stored_keys queue = queue_of("doubt");
    ck_assert_uint_eq(queue.count, 1);
    ck_assert_int_eq(queue.at[0].create_revision, lf_lock_token(lock));
}
END_TEST

START_TEST(a_release_in_doubt_is_repeated_and_is_no_loss)
{
    const struct remote remote = open_remote(NULL);
    lf_lock *lock = hold(remote.client, "doubt");
    trap_txn(&remote, message_losses[_i], "doubt/");
    ck_assert_ok(lf_lock_release(lock));
    assert_trapped_once(&remote);
    ck_assert_uint_eq(queue_of("doubt").count, 0);
}
END_TEST

START_TEST(a_grant_in_doubt_is_repeated)
{
    const struct remote remote = open_remote_with_short_timeouts();
    proxy_set_trap(remote.link, (struct proxy_trap){message_losses[_i], PROXY_RPC_GRANT, NULL, 1});
    hold(remote.client, "job");
    assert_trapped_once(&remote);
    ck_assert_int_eq(queue_of("job").at[0].lease, lf_client_lease(remote.client));
}
END_TEST

START_TEST(a_key_that_lands_after_its_clean_up_is_swept_while_the_client_lives)
{
    const struct remote remote = open_remote_with_short_timeouts();
    lf_lock *kept = hold(remote.client, "kept");
    trap_txn(&remote, PROXY_STEAL_REQUEST, "doubt/");
    assert_usable(remote.client, "doubt");
    assert_trapped_once(&remote);
    const int64_t revision = cluster_revision(etcd);
    proxy_heal(remote.link);
    /* The late put, and its sweep. */
    WAIT_UNTIL(cluster_revision(etcd) == revision + 2);
    ck_assert_uint_eq(queue_of("doubt").count, 0);
    ck_assert(lf_lock_held(kept));
}
END_TEST

START_TEST(a_release_that_lands_late_does_not_end_the_next_hold)
{
    const struct remote remote = open_remote(NULL);
    lf_lock *lock = hold(remote.client, "doubt");
    trap_txn(&remote, PROXY_STEAL_REQUEST, "doubt/");
    ck_assert_ok(lf_lock_release(lock));
    assert_trapped_once(&remote);
    ck_assert_ok(lf_lock_acquire(lock, PATIENCE_MS));
    const int64_t applied = cluster_applied_index(etcd);
    proxy_heal(remote.link);
    WAIT_UNTIL(cluster_applied_index(etcd) > applied);
    ck_assert_ok(lf_lock_release(lock));
}
END_TEST

START_TEST(a_wait_that_ends_while_its_put_is_in_doubt_leaves_no_key)
{
    const struct remote remote = open_remote_with_short_timeouts();
    lf_lock *kept = hold(remote.client, "kept");
    trap_txn(&remote, PROXY_DROP_REPLY, "doubt/");
    struct contender *job = contender_on(remote.client, "doubt");
    start_acquire(job, -1);
    WAIT_UNTIL(proxy_counts(remote.link).trapped == 1);
    lf_lock_cancel(job->lock);
    ck_assert_code(outcome(job), LF_ECANCELED);
    WAIT_UNTIL(cluster_revision(etcd) >= lf_lock_token(kept) + 2);
    ck_assert_uint_eq(queue_of("doubt").count, 0);
    ck_assert(lf_lock_held(kept));
}
END_TEST

#define GAPS 8
#define REREAD_MS 2000

START_TEST(a_release_before_the_watch_stands_is_seen_without_the_periodic_read)
{
    lf_client *client = open_client();
    int64_t waited_ms = 0;
    for (int i = 0; i < GAPS; i++) {
        const char *name = format_text("job%d", i);
        lf_lock *first = hold(client, name);
        const struct remote remote = open_remote(NULL);
        proxy_set_trap(remote.link,
                       (struct proxy_trap){PROXY_HOLD_REQUEST, PROXY_RPC_WATCH, NULL, 1});
        struct contender *second = waiter_on(remote.client, name);
        WAIT_UNTIL(proxy_counts(remote.link).trapped == 1);
        ck_assert_ok(lf_lock_release(first));
        const int64_t began = now_ms();
        proxy_heal(remote.link);
        ck_assert_ok(outcome(second));
        waited_ms += now_ms() - began;
    }
    ck_assert_int_lt(waited_ms / GAPS, REREAD_MS / 2);
}
END_TEST

/* The compaction is at the release's revision, or past it. */
START_TEST(a_waiter_holds_after_the_release_was_compacted_away)
{
    lf_lock *first = hold(open_client(), "job");
    const struct remote remote = open_remote(NULL);
    struct contender *second = waiter_on(remote.client, "job");
    WAIT_UNTIL(proxy_counts(remote.link).requests[PROXY_RPC_WATCH] > 0);
    const int64_t queued_at = queue_of("job").at[1].create_revision;
    proxy_cut(remote.link);
    ck_assert_ok(lf_lock_release(first));
    cluster_compact(etcd, _i ? cluster_put(etcd, "other", "", 0) : cluster_revision(etcd));
    proxy_heal(remote.link);
    ck_assert_ok(outcome(second));
    ck_assert_int_eq(lf_lock_token(second->lock), queued_at);
}
END_TEST

START_TEST(a_waiter_that_missed_its_own_deletion_does_not_win)
{
    lf_lock *first = hold(open_client(), "job");
    const struct remote remote = open_remote(NULL);
    struct contender *second = waiter_on(remote.client, "job");
    struct contender *third = waiter_on(open_client(), "job");
    proxy_cut(remote.link);
    cluster_delete(etcd, queue_of("job").at[1].key);
    ck_assert_ok(lf_lock_release(first));
    ck_assert_ok(outcome(third));
    proxy_heal(remote.link);
    WAIT_UNTIL(queue_of("job").count == 2);
    ck_assert(still_waits(second));
}
END_TEST

START_TEST(a_deletion_while_the_link_was_cut_is_noticed_when_it_returns)
{
    const struct remote remote = open_remote(NULL);
    struct contender *holder = holder_on(remote.client, "job");
    WAIT_UNTIL(proxy_counts(remote.link).requests[PROXY_RPC_WATCH] > 0);
    proxy_cut(remote.link);
    cluster_delete(etcd, queue_of("job").at[0].key);
    proxy_heal(remote.link);
    WAIT_UNTIL_WITHIN(PROMPT_MS, !lf_lock_held(holder->lock));
    expect_loss(holder, LF_LOSS_KEY_DELETED);
}
END_TEST

#define WAITERS 200

static void *wait_until_cancelled(void *lock)
{
    ck_assert_code(lf_lock_acquire(lock, -1), LF_ECANCELED);
    return NULL;
}

START_TEST(many_waiters_and_a_dropped_renewal_cost_no_lock)
{
    hold(open_client(), "busy");
    const struct remote remote = open_remote_with_short_timeouts();
    lf_lock *kept = hold(remote.client, "kept");
    pthread_t threads[WAITERS];
    for (size_t i = 0; i < WAITERS; i++) {
        threads[i] = start_thread(wait_until_cancelled, new_lock(remote.client, "busy"));
    }
    WAIT_UNTIL(cluster_count(etcd, "busy/") == WAITERS + 1);
    proxy_set_trap(remote.link,
                   (struct proxy_trap){PROXY_DROP_REQUEST, PROXY_RPC_KEEPALIVE, NULL, 1});
    WAIT_UNTIL(proxy_counts(remote.link).trapped == 1);
    await_renewals(remote.client, 2);
    ck_assert(lf_lock_held(kept));
    close_client(remote.client);
    for (size_t i = 0; i < WAITERS; i++) {
        pthread_join(threads[i], NULL);
    }
}
END_TEST

static void answer_unavailable(struct proxy *link)
{
    proxy_answer_error(link, 14, "etcdserver: request timed out");
}

static void answer_unknown(struct proxy *link)
{
    proxy_answer_error(link, 2, "context deadline exceeded");
}

static void answer_nonsense(struct proxy *link)
{
    proxy_answer_body(link, "\xff{", 2);
}

static void answer_with_nothing_inside(struct proxy *link)
{
    proxy_answer_body(link, "", 0);
}

static void (*const member_faults[])(struct proxy *) = {answer_unavailable, answer_unknown,
                                                        answer_nonsense, answer_with_nothing_inside,
                                                        proxy_black_hole};

START_TEST(the_client_leaves_a_faulty_member_and_keeps_lock_and_place)
{
    lf_lock *first = hold(open_client(), "busy");
    struct proxy *faulty = proxy_start(etcd->members[0].port);
    struct proxy *healthy = proxy_start(etcd->members[0].port);
    proxy_cut(healthy);
    lf_client *client = open_client_at(
        format_text("%s,%s", proxy_endpoint(faulty), proxy_endpoint(healthy)), ARGV("ttl", "4s"));
    lf_lock *kept = hold(client, "kept");
    struct contender *second = waiter_on(client, "busy");
    const int64_t queued_at = queue_of("busy").at[1].create_revision;
    proxy_heal(healthy);
    member_faults[_i](faulty);
    await_renewals(client, 2);
    ck_assert(lf_lock_held(kept));
    ck_assert_ok(lf_lock_release(first));
    ck_assert_ok(outcome(second));
    ck_assert_int_eq(lf_lock_token(second->lock), queued_at);
    ck_assert_ok(lf_lock_release(kept));
}
END_TEST

static int64_t processor_time_ms(void)
{
    return (int64_t)clock() * 1000 / CLOCKS_PER_SEC;
}

/* The member refuses connections, or is silent. */
START_TEST(an_outage_neither_spins_nor_hangs)
{
    struct cluster *cluster = cluster_start(NULL);
    lf_client *client = open_client_at(cluster->endpoints, ARGV("connect-timeout", "2s"));
    lf_lock *lock = hold(client, "job");
    struct contender *waiter = waiter_on(client, "job");
    (_i ? cluster_freeze : cluster_kill)(cluster, 0);

    const int64_t began = now_ms();
    const int64_t used = processor_time_ms();
    ck_assert_code(lf_lock_release(lock), LF_EUNAVAILABLE);
    ck_assert(!lf_lock_held(lock));
    ck_assert_code(lf_lock_acquire(new_lock(client, "other"), 0), LF_EUNAVAILABLE);
    ck_assert_contains(lf_last_error(), format_text(":%d", cluster->members[0].port));
    /* The two calls above have each outlasted connect-timeout. */
    ck_assert(is_waiting(waiter));
    close_client(client);
    ck_assert_int_lt(now_ms() - began, 3 * 2000 + PROMPT_MS);
    ck_assert_int_lt(processor_time_ms() - used, (now_ms() - began) / 5);
}
END_TEST

START_TEST(a_wait_outlasts_an_outage_and_its_own_lease)
{
    lf_lock *first = hold(open_client(), "job");
    const struct remote remote = open_remote(ARGV("ttl", "2s", "connect-timeout", "1500ms"));
    struct contender *second = waiter_on(remote.client, "job");
    proxy_cut(remote.link);
    WAIT_UNTIL(queue_of("job").count == 1);
    ck_assert_ok(lf_lock_release(first));
    /* This try ends only when the outage has outlasted connect-timeout. */
    ck_assert_code(lf_lock_acquire(new_lock(remote.client, "other"), 0), LF_EUNAVAILABLE);
    ck_assert(is_waiting(second));
    proxy_heal(remote.link);
    ck_assert_ok(outcome(second));
}
END_TEST

int main(void)
{
    TCase *unknown_outcomes = test_case_on_etcd("unknown-outcomes");
    tcase_add_loop_test(unknown_outcomes, an_acquire_in_doubt_ends_with_the_callers_key_alone, 0,
                        MESSAGE_LOSS_COUNT);
    tcase_add_loop_test(unknown_outcomes, a_release_in_doubt_is_repeated_and_is_no_loss, 0,
                        MESSAGE_LOSS_COUNT);
    tcase_add_loop_test(unknown_outcomes, a_grant_in_doubt_is_repeated, 0, MESSAGE_LOSS_COUNT);
    tcase_add_test(unknown_outcomes,
                   a_key_that_lands_after_its_clean_up_is_swept_while_the_client_lives);
    tcase_add_test(unknown_outcomes, a_release_that_lands_late_does_not_end_the_next_hold);
    tcase_add_test(unknown_outcomes, a_wait_that_ends_while_its_put_is_in_doubt_leaves_no_key);

    TCase *gaps = test_case_on_etcd("gaps");
    tcase_add_test(gaps, a_release_before_the_watch_stands_is_seen_without_the_periodic_read);
    tcase_add_loop_test(gaps, a_waiter_holds_after_the_release_was_compacted_away, 0, 2);
    tcase_add_test(gaps, a_waiter_that_missed_its_own_deletion_does_not_win);
    tcase_add_test(gaps, a_deletion_while_the_link_was_cut_is_noticed_when_it_returns);

    TCase *outages = test_case_on_etcd("outages");
    tcase_add_test(outages, many_waiters_and_a_dropped_renewal_cost_no_lock);
    tcase_add_loop_test(outages, the_client_leaves_a_faulty_member_and_keeps_lock_and_place, 0,
                        sizeof member_faults / sizeof *member_faults);
    tcase_add_loop_test(outages, an_outage_neither_spins_nor_hangs, 0, 2);
    tcase_add_test(outages, a_wait_outlasts_an_outage_and_its_own_lease);
    return test_run();
}
