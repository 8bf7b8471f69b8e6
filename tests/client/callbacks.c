/* The async calls, the pollable descriptor, and what a callback may do. */
#include "fixture.h"

#include <poll.h>

static bool readable(const lf_client *client, int timeout_ms)
{
    struct pollfd due = {.fd = lf_client_fd(client), .events = POLLIN};
    return poll(&due, 1, timeout_ms) == 1;
}

START_TEST(callbacks_wait_behind_the_descriptor_for_a_dispatch)
{
    lf_client *client = open_client();
    struct contender *job = contender_on(client, "job");
    ck_assert(!readable(client, 0));
    ck_assert_ok(lf_lock_acquire_async(job->lock));
    ck_assert(readable(client, PATIENCE_MS));
    ck_assert(lf_lock_held(job->lock));
    ck_assert_uint_eq(job->journal->count, 0);

    ck_assert_ok(lf_client_dispatch(client, 0));
    ck_assert_uint_eq(job->journal->count, 1);
    ck_assert_int_eq(expect(job->journal, LF_EVENT_ACQUIRED)->token, lf_lock_token(job->lock));
    ck_assert(!readable(client, 0));

    const int64_t began = now_ms();
    ck_assert_ok(lf_client_dispatch(client, 100));
    ck_assert_int_ge(now_ms() - began, 100);
}
END_TEST

START_TEST(an_async_release_ends_the_hold_before_etcd_answers)
{
    const struct remote remote = open_remote(NULL);
    struct contender *job = holder_on(remote.client, "job");
    const int64_t token = lf_lock_token(job->lock);
    proxy_hold(remote.link, PROXY_REQUESTS);
    ck_assert_ok(lf_lock_release_async(job->lock));
    ck_assert(!lf_lock_held(job->lock));
    ck_assert_uint_eq(queue_of("job").count, 1);
    ck_assert_uint_eq(journal_count(job->journal, LF_EVENT_RELEASED), 0);

    proxy_heal(remote.link);
    const struct record *released = expect(job->journal, LF_EVENT_RELEASED);
    ck_assert_ok(released->code);
    ck_assert_int_eq(released->token, token);
    ck_assert_uint_eq(queue_of("job").count, 0);
}
END_TEST

START_TEST(a_handle_acquires_again_while_its_release_is_under_way)
{
    struct contender *job = holder_on(open_client(), "job");
    for (int i = 0; i < 50; i++) {
        const int64_t token = lf_lock_token(job->lock);
        ck_assert_ok(lf_lock_release_async(job->lock));
        ck_assert_ok(lf_lock_acquire(job->lock, 0));
        ck_assert_int_gt(lf_lock_token(job->lock), token);
        ck_assert_int_eq(expect(job->journal, LF_EVENT_RELEASED)->token, token);
    }
    ck_assert_uint_eq(queue_of("job").count, 1);
}
END_TEST

START_TEST(events_keep_their_order_however_late_the_dispatch)
{
    lf_lock *first = hold(open_client(), "job");
    struct contender *job = contender_on(open_client(), "job");
    ck_assert_ok(lf_lock_acquire_async(job->lock));
    ck_assert(readable(job->client, PATIENCE_MS));
    ck_assert_ok(lf_lock_release(first));
    WAIT_UNTIL(lf_lock_held(job->lock));
    cluster_delete(etcd, queue_of("job").at[0].key);
    WAIT_UNTIL(lf_lock_loss(job->lock) == LF_LOSS_KEY_DELETED);

    ck_assert_ok(lf_client_dispatch(job->client, 0));
    ck_assert_uint_eq(job->journal->count, 3);
    ck_assert_int_eq(job->journal->records[0].type, LF_EVENT_WAITING);
    ck_assert_int_eq(job->journal->records[1].type, LF_EVENT_ACQUIRED);
    ck_assert_int_eq(job->journal->records[2].type, LF_EVENT_LOST);
}
END_TEST

struct scene {
    lf_client *client;
    lf_lock *lock;
    void (*act)(struct scene *scene);
    pthread_t dispatcher;
    int calls;
};

static void act_on_event(const lf_event *event, void *user)
{
    struct scene *scene = user;
    ck_assert(pthread_equal(pthread_self(), scene->dispatcher));
    ck_assert_int_eq(lf_event_get_type(event), LF_EVENT_ACQUIRED);
    scene->calls++;
    scene->act(scene);
    ck_assert_str_eq(lf_event_name(event), "job");
}

/* Takes the lock "job", and acts inside its callback. */
static void play(lf_client *client, void (*act)(struct scene *scene), int dispatch_result)
{
    struct scene scene = {.client = client, .act = act, .dispatcher = pthread_self()};
    ck_assert_ok(lf_lock_new(client, "job", &scene.lock));
    ck_assert_ok(lf_lock_set_callback(scene.lock, act_on_event, &scene));
    ck_assert_ok(lf_lock_acquire_async(scene.lock));
    ck_assert_code(lf_client_dispatch(client, PATIENCE_MS), dispatch_result);
    ck_assert_int_eq(scene.calls, 1);
    lf_lock_free(scene.lock);
}

static void block_for_three_ttls(struct scene *scene)
{
    sleep_ms(3 * SHORT_TTL_MS);
    ck_assert(lf_lock_held(scene->lock));
    ck_assert_int_eq(cluster_count(etcd, ""), 2);
}

START_TEST(a_slow_callback_delays_no_renewal)
{
    lf_client *client = open_client_at(etcd->endpoints, ARGV("ttl", SHORT_TTL));
    lf_lock *other = hold(client, "other");
    play(client, block_for_three_ttls, 0);
    ck_assert(lf_lock_held(other));
}
END_TEST

static void make_blocking_calls(struct scene *scene)
{
    assert_usable(scene->client, "other");
    ck_assert_ok(lf_lock_release(scene->lock));
    ck_assert_code(lf_client_dispatch(scene->client, 0), LF_EINVAL);
}

START_TEST(a_callback_may_block_on_the_client_but_not_dispatch)
{
    play(open_client(), make_blocking_calls, 0);
    ck_assert_int_eq(cluster_count(etcd, ""), 0);
}
END_TEST

static void free_own_handle(struct scene *scene)
{
    lf_lock_free(scene->lock);
    scene->lock = NULL;
}

START_TEST(a_callback_may_free_its_own_handle)
{
    play(open_client(), free_own_handle, 0);
    WAIT_UNTIL_WITHIN(PROMPT_MS, queue_of("job").count == 0);
}
END_TEST

static void close_own_client(struct scene *scene)
{
    close_client(scene->client);
    ck_assert(!lf_lock_held(scene->lock));
}

START_TEST(a_callback_may_close_the_client)
{
    play(open_client(), close_own_client, LF_ECANCELED);
    ck_assert_uint_eq(queue_of("job").count, 0);
}
END_TEST

START_TEST(a_free_drops_the_callbacks_that_were_due)
{
    lf_client *client = open_client();
    struct journal *journal = new_journal(client);
    lf_lock *lock = NULL;
    ck_assert_ok(lf_lock_new(client, "job", &lock));
    ck_assert_ok(lf_lock_set_callback(lock, journal_add, journal));
    ck_assert_ok(lf_lock_acquire_async(lock));
    ck_assert(readable(client, PATIENCE_MS));
    lf_lock_free(lock);
    ck_assert(!readable(client, 0));
    ck_assert_uint_eq(journal_count(journal, LF_EVENT_ACQUIRED), 0);
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("callbacks");
    tcase_add_test(tests, callbacks_wait_behind_the_descriptor_for_a_dispatch);
    tcase_add_test(tests, an_async_release_ends_the_hold_before_etcd_answers);
    tcase_add_test(tests, a_handle_acquires_again_while_its_release_is_under_way);
    tcase_add_test(tests, events_keep_their_order_however_late_the_dispatch);
    tcase_add_test(tests, a_slow_callback_delays_no_renewal);
    tcase_add_test(tests, a_callback_may_block_on_the_client_but_not_dispatch);
    tcase_add_test(tests, a_callback_may_free_its_own_handle);
    tcase_add_test(tests, a_callback_may_close_the_client);
    tcase_add_test(tests, a_free_drops_the_callbacks_that_were_due);
    return test_run();
}
