/* The deadline, and each way to lose a hold. */
#include "fixture.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* The holds of one client that have a watch of their own. */
#define WATCHED_HOLDS 64

START_TEST(each_of_many_holders_notices_its_deleted_key_without_a_renewal)
{
    lf_client *client = open_client();
    struct contender *holders[WATCHED_HOLDS];
    for (int i = 0; i < WATCHED_HOLDS; i++) {
        holders[i] = holder_on(client, format_text("job%d", i));
    }
    const int64_t lease = lf_client_lease(client);
    for (int i = WATCHED_HOLDS - 1; i >= 0; i--) {
        ck_assert(lf_lock_held(holders[i]->lock));
        cluster_delete(etcd, queue_of(format_text("job%d", i)).at[0].key);
        WAIT_UNTIL_WITHIN(PROMPT_MS, !lf_lock_held(holders[i]->lock));
        expect_loss(holders[i], LF_LOSS_KEY_DELETED);
    }
    ck_assert_int_eq(lf_client_lease(client), lease);
}
END_TEST

START_TEST(a_release_tells_of_a_deletion_that_went_unnoticed)
{
    lf_lock *lock = hold(open_client(), "job");
    cluster_delete(etcd, queue_of("job").at[0].key);
    ck_assert_code(lf_lock_release(lock), LF_ELOST);
}
END_TEST

START_TEST(a_revoke_ends_every_hold_and_the_client_takes_a_new_lease)
{
    lf_client *client = open_client();
    struct contender *first = holder_on(client, "first");
    struct contender *second = holder_on(client, "second");
    const int64_t lease = lf_client_lease(client);
    const int64_t token = lf_lock_token(first->lock);
    ck_assert(cluster_revoke(etcd, lease));
    WAIT_UNTIL_WITHIN(PROMPT_MS, !lf_lock_held(first->lock));
    expect_loss(first, LF_LOSS_LEASE_GONE);
    expect_loss(second, LF_LOSS_LEASE_GONE);

    ck_assert_ok(lf_lock_acquire(first->lock, 0));
    ck_assert_int_ne(lf_client_lease(client), lease);
    ck_assert(!lf_lock_holds(first->lock, token));
}
END_TEST

/* etcd answers such a renewal with success, and no TTL. */
START_TEST(the_renewal_of_a_dead_lease_is_not_taken_for_success)
{
    lf_client *client = open_client_at(etcd->endpoints, ARGV("ttl", SHORT_TTL));
    assert_usable(client, "job");
    await_renewals(client, 1);
    const int64_t lease = lf_client_lease(client);
    ck_assert(cluster_revoke(etcd, lease));
    WAIT_UNTIL(lf_client_lease(client) != lease);
    assert_usable(client, "job");
}
END_TEST

#define ROUNDING_MS 2

/* The delayed reply to a renewal comes before the hold has ended, or after. */
START_TEST(a_late_good_reply_revives_nothing)
{
    const struct remote remote = open_remote(ARGV("ttl", "6s"));
    struct contender *holder = holder_on(remote.client, "job");
    proxy_set_trap(remote.link,
                   (struct proxy_trap){PROXY_HOLD_REPLY, PROXY_RPC_KEEPALIVE, NULL, -1});
    WAIT_UNTIL(proxy_counts(remote.link).trapped > 0 && proxy_counts(remote.link).held_bytes > 0);
    ck_assert(cluster_revoke(etcd, lf_client_lease(remote.client)));
    const int64_t remaining_ms = lf_lock_remaining_ms(holder->lock);
    const int64_t limit = now_ms() + remaining_ms + ROUNDING_MS;
    if (_i) {
        await_end_by(holder->lock, limit);
    }
    proxy_heal(remote.link);
    await_end_by(holder->lock, limit);
    WAIT_UNTIL(lf_client_lease(remote.client) == 0);
    assert_usable(remote.client, "other");
    ck_assert(!lf_lock_held(holder->lock));
    ck_assert_uint_eq(journal_count(holder->journal, LF_EVENT_LOST), 1);
}
END_TEST

static void delay_replies_by_most_of_a_ttl(struct proxy *link)
{
    proxy_delay(link, PROXY_REPLIES, SHORT_TTL_MS * 4 / 5);
}

static void (*const link_faults[])(struct proxy *) = {proxy_cut, proxy_black_hole,
                                                      delay_replies_by_most_of_a_ttl};

START_TEST(a_holder_without_news_is_warned_and_stops_before_its_rival_starts)
{
    const struct remote remote = open_remote(ARGV("ttl", SHORT_TTL));
    struct contender *holder = holder_on(remote.client, "job");
    struct contender *rival = waiter_on(open_client(), "job");
    link_faults[_i](remote.link);
    ck_assert_int_le(expect(holder->journal, LF_EVENT_AT_RISK)->remaining_ms, SHORT_TTL_MS / 2);
    ck_assert_ok(outcome(rival));
    ck_assert(!lf_lock_held(holder->lock));

    proxy_heal(remote.link);
    assert_usable(remote.client, "other");
    expect_loss(holder, LF_LOSS_DEADLINE);
}
END_TEST

START_TEST(the_deadline_counts_from_the_sending_of_a_renewal)
{
    const int delay_ms = 250;
    const struct remote remote = open_remote(ARGV("ttl", "5s"));
    lf_lock *lock = hold(remote.client, "job");
    ck_assert_int_lt(lf_lock_remaining_ms(lock), 5000);
    proxy_delay(remote.link, PROXY_REPLIES, delay_ms);
    await_renewals(remote.client, 2);
    /* One delay for the renewal, and one for the read that confirms it. */
    ck_assert_int_le(lf_lock_remaining_ms(lock), 5000 - 2 * delay_ms);
    ck_assert(lf_lock_held(lock));
}
END_TEST

START_TEST(a_renewal_without_its_confirming_read_extends_nothing)
{
    const struct remote remote = open_remote(ARGV("ttl", SHORT_TTL));
    struct contender *holder = holder_on(remote.client, "job");
    proxy_set_trap(remote.link, (struct proxy_trap){PROXY_CUT_REQUEST, PROXY_RPC_RANGE, NULL, -1});
    expect_loss(holder, LF_LOSS_DEADLINE);
    ck_assert_int_gt(proxy_counts(remote.link).requests[PROXY_RPC_KEEPALIVE], 1);
}
END_TEST

START_TEST(a_hold_at_risk_is_safe_again_when_renewals_return)
{
    const struct remote remote = open_remote(ARGV("ttl", "6s"));
    struct contender *holder = holder_on(remote.client, "job");
    proxy_cut(remote.link);
    expect(holder->journal, LF_EVENT_AT_RISK);
    ck_assert(lf_lock_held(holder->lock));
    proxy_heal(remote.link);
    ck_assert_int_eq(expect(holder->journal, LF_EVENT_SAFE)->token, lf_lock_token(holder->lock));
    ck_assert_ok(lf_lock_release(holder->lock));
}
END_TEST

static _Noreturn void hold_and_pause(void)
{
    lf_lock *lock = hold(open_client_at(etcd->endpoints, ARGV("ttl", "2s")), "job");
    raise(SIGSTOP);
    _exit(!lf_lock_held(lock) && lf_lock_loss(lock) == LF_LOSS_DEADLINE ? 0 : 1);
}

START_TEST(a_hold_has_ended_at_the_first_instruction_after_a_long_pause)
{
    const pid_t paused = process_fork();
    if (paused == 0) {
        hold_and_pause();
    }
    ck_assert_int_eq(waitpid(paused, NULL, WUNTRACED), paused);
    hold(open_client(), "job");
    process_thaw(paused);
    ck_assert_int_eq(process_wait(paused), 0);
}
END_TEST

START_TEST(the_granted_ttl_counts_and_not_the_one_asked_for)
{
    const struct cluster *slow = cluster_start(&(struct cluster_options){.election_ms = 2000});
    lf_client *client = open_client_at(slow->endpoints, ARGV("ttl", "1s"));
    lf_lock *lock = hold(client, "job");
    ck_assert_int_eq(lf_client_ttl_ms(client), 3000);
    WAIT_UNTIL(lf_lock_remaining_ms(lock) > 1000);
}
END_TEST

int main(void)
{
    TCase *reasons = test_case_on_etcd("reasons");
    tcase_add_test(reasons, each_of_many_holders_notices_its_deleted_key_without_a_renewal);
    tcase_add_test(reasons, a_release_tells_of_a_deletion_that_went_unnoticed);
    tcase_add_test(reasons, a_revoke_ends_every_hold_and_the_client_takes_a_new_lease);
    tcase_add_test(reasons, the_renewal_of_a_dead_lease_is_not_taken_for_success);
    tcase_add_loop_test(reasons, a_late_good_reply_revives_nothing, 0, 2);

    TCase *deadline = test_case_on_etcd("deadline");
    tcase_add_loop_test(deadline, a_holder_without_news_is_warned_and_stops_before_its_rival_starts,
                        0, sizeof link_faults / sizeof *link_faults);
    tcase_add_test(deadline, the_deadline_counts_from_the_sending_of_a_renewal);
    tcase_add_test(deadline, a_renewal_without_its_confirming_read_extends_nothing);
    tcase_add_test(deadline, a_hold_at_risk_is_safe_again_when_renewals_return);
    tcase_add_test(deadline, a_hold_has_ended_at_the_first_instruction_after_a_long_pause);
    tcase_add_test(deadline, the_granted_ttl_counts_and_not_the_one_asked_for);
    return test_run();
}
