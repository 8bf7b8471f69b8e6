/* Breaking holds, and removing waiters. */
#include "fixture.h"

#include <inttypes.h>

struct breaker {
    lf_client *client;
    int64_t token;
    pthread_t thread;
    atomic_bool done;
    int code;
};

static void *break_job(void *argument)
{
    struct breaker *breaker = argument;
    breaker->code = lf_break(breaker->client, "job", breaker->token);
    breaker->done = true;
    return NULL;
}

static struct breaker *start_break(int64_t token)
{
    struct breaker *breaker = harness_alloc(sizeof *breaker);
    breaker->client = open_client();
    breaker->token = token;
    breaker->thread = start_thread(break_job, breaker);
    return breaker;
}

static int result_of(struct breaker *breaker)
{
    WAIT_UNTIL(breaker->done);
    pthread_join(breaker->thread, NULL);
    return breaker->code;
}

START_TEST(the_successor_waits_until_a_broken_holder_has_stopped)
{
    struct contender *holder = holder_on(open_client(), "job");
    struct contender *next = waiter_on(open_client(), "job");
    struct breaker *first = start_break(lf_lock_token(holder->lock));
    ck_assert_int_eq(expect(holder->journal, LF_EVENT_LOST)->loss, LF_LOSS_KEY_DELETED);
    ck_assert(!lf_lock_held(holder->lock));
    struct breaker *second = start_break(first->token);
    ck_assert(still_waits(next));
    ck_assert(!first->done && !second->done);

    ck_assert_code(lf_lock_release(holder->lock), LF_ELOST);
    ck_assert_ok(outcome(next));
    ck_assert_ok(result_of(first));
    const int late = result_of(second);
    ck_assert(late == 0 || late == LF_ESTALE);
}
END_TEST

START_TEST(a_broken_leader_stops_by_resigning)
{
    const struct journaled_candidate leader = stand(open_client(), "job", "a");
    struct breaker *breaker = start_break(expect(leader.journal, LF_EVENT_ELECTED)->token);
    expect(leader.journal, LF_EVENT_LOST);
    struct contender *next = waiter_on(open_client(), "job");
    ck_assert(still_waits(next));
    ck_assert_ok(lf_election_resign(leader.election));
    ck_assert_ok(outcome(next));
    ck_assert_ok(result_of(breaker));
}
END_TEST

/* Once with the breaker there to the end, and once with it gone. */
START_TEST(the_successor_waits_out_the_deadline_of_a_holder_that_hears_nothing)
{
    const struct remote remote = open_remote(ARGV("ttl", SHORT_TTL));
    lf_lock *lock = hold(remote.client, "job");
    struct contender *next = waiter_on(open_client(), "job");
    const int64_t lease = lf_client_lease(remote.client);
    proxy_cut(remote.link);
    struct breaker *breaker = start_break(lf_lock_token(lock));
    if (_i) {
        WAIT_UNTIL(queue_of("job").at[0].lease != lease);
        close_client(breaker->client);
    }
    ck_assert_ok(outcome(next));
    ck_assert(!lf_lock_held(lock));
    const int code = result_of(breaker);
    ck_assert(code == 0 || (_i && code == LF_ECANCELED));
}
END_TEST

START_TEST(a_waiter_is_removed_at_once)
{
    lf_client *admin = open_client();
    lf_lock *lock = hold(admin, "job");
    const struct remote remote = open_remote(NULL);
    waiter_on(remote.client, "job");
    proxy_cut(remote.link);
    ck_assert_ok(lf_break(admin, "job", queue_of("job").at[1].create_revision));
    ck_assert_uint_eq(queue_of("job").count, 1);
    ck_assert(lf_lock_held(lock));
    proxy_heal(remote.link);
}
END_TEST

START_TEST(break_now_removes_only_the_holder_with_that_token)
{
    lf_client *admin = open_client();
    ck_assert_code(lf_break_now(admin, "job", 5), LF_ENOTFOUND);
    ck_assert_code(lf_break_now(admin, "job", 0), LF_EINVAL);
    struct contender *holder = holder_on(open_client(), "job");
    const int64_t token = lf_lock_token(holder->lock);
    struct contender *next = waiter_on(open_client(), "job");
    ck_assert_code(lf_break_now(admin, "job", token + 100), LF_ESTALE);
    ck_assert_contains(lf_last_error(), format_text("token %" PRId64 " holds it", token));
    ck_assert_uint_eq(queue_of("job").count, 2);
    ck_assert_ok(lf_break_now(admin, "job", token));
    ck_assert_ok(outcome(next));
    expect_loss(holder, LF_LOSS_KEY_DELETED);
    ck_assert_code(lf_break_now(admin, "job", token), LF_ESTALE);
    ck_assert_uint_eq(queue_of("job").count, 1);
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("breaking");
    tcase_add_test(tests, the_successor_waits_until_a_broken_holder_has_stopped);
    tcase_add_test(tests, a_broken_leader_stops_by_resigning);
    tcase_add_loop_test(tests, the_successor_waits_out_the_deadline_of_a_holder_that_hears_nothing,
                        0, 2);
    tcase_add_test(tests, a_waiter_is_removed_at_once);
    tcase_add_test(tests, break_now_removes_only_the_holder_with_that_token);
    return test_run();
}
