/* The async calls, the pollable descriptor, and what a callback or a log hook may do. */
#include "fixture.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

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
    const struct journal_record *released = expect(job->journal, LF_EVENT_RELEASED);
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

struct callback_context {
    lf_client *client;
    lf_lock *lock;
    void (*action)(struct callback_context *context);
    pthread_t dispatcher;
    int calls;
};

static void run_action(const lf_event *event, void *user)
{
    struct callback_context *context = user;
    ck_assert(pthread_equal(pthread_self(), context->dispatcher));
    ck_assert_int_eq(lf_event_get_type(event), LF_EVENT_ACQUIRED);
    context->calls++;
    context->action(context);
    ck_assert_str_eq(lf_event_name(event), "job");
}

/* Takes the lock "job", and runs the action inside its callback. */
static void run_in_callback(lf_client *client, void (*action)(struct callback_context *context),
                            int dispatch_result)
{
    struct callback_context context = {
        .client = client, .action = action, .dispatcher = pthread_self()};
    ck_assert_ok(lf_lock_new(client, "job", &context.lock));
    ck_assert_ok(lf_lock_set_callback(context.lock, run_action, &context));
    ck_assert_ok(lf_lock_acquire_async(context.lock));
    ck_assert_code(lf_client_dispatch(client, PATIENCE_MS), dispatch_result);
    ck_assert_int_eq(context.calls, 1);
    lf_lock_free(context.lock);
}

static void block_for_three_ttls(struct callback_context *context)
{
    sleep_ms(3 * SHORT_TTL_MS);
    ck_assert(lf_lock_held(context->lock));
    ck_assert_int_eq(cluster_count(etcd, ""), 2);
}

START_TEST(a_slow_callback_delays_no_renewal)
{
    lf_client *client = open_client_at(etcd->endpoints, ARGV("ttl", SHORT_TTL));
    lf_lock *other = hold(client, "other");
    run_in_callback(client, block_for_three_ttls, 0);
    ck_assert(lf_lock_held(other));
}
END_TEST

static void make_blocking_calls(struct callback_context *context)
{
    assert_usable(context->client, "other");
    ck_assert_ok(lf_lock_release(context->lock));
    ck_assert_code(lf_client_dispatch(context->client, 0), LF_EINVAL);
}

START_TEST(a_callback_may_block_on_the_client_but_not_dispatch)
{
    run_in_callback(open_client(), make_blocking_calls, 0);
    ck_assert_int_eq(cluster_count(etcd, ""), 0);
}
END_TEST

static void free_own_handle(struct callback_context *context)
{
    lf_lock_free(context->lock);
    context->lock = NULL;
}

START_TEST(a_callback_may_free_its_own_handle)
{
    run_in_callback(open_client(), free_own_handle, 0);
    WAIT_UNTIL_WITHIN(PROMPT_MS, queue_of("job").count == 0);
}
END_TEST

static void close_own_client(struct callback_context *context)
{
    close_client(context->client);
    ck_assert(!lf_lock_held(context->lock));
}

START_TEST(a_callback_may_close_the_client)
{
    run_in_callback(open_client(), close_own_client, LF_ECANCELED);
    ck_assert_uint_eq(queue_of("job").count, 0);
}
END_TEST

START_TEST(a_free_drops_the_callbacks_that_were_due)
{
    lf_client *client = open_client();
    struct event_journal *journal = new_journal(client);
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

/* ---- What must not harm the delivery of events ---- */

static lf_lock *with_callback(lf_client *client, const char *name, lf_event_fn callback, void *user)
{
    lf_lock *lock = new_lock(client, name);
    ck_assert_ok(lf_lock_set_callback(lock, callback, user));
    return lock;
}

/* Leaves one LF_EVENT_ACQUIRED due. */
static void make_event(lf_lock *lock)
{
    ck_assert_ok(lf_lock_acquire_async(lock));
    WAIT_UNTIL(lf_lock_held(lock));
    /* This call takes the mutex, which the client's thread keeps until it has posted the event. */
    ck_assert_int_eq(lf_lock_loss(lock), LF_LOSS_NONE);
}

static void make_event_on(const lf_event *event, void *lock)
{
    (void)event;
    make_event(lock);
}

START_TEST(an_edge_triggered_loop_hears_of_events_that_came_during_a_dispatch)
{
    lf_client *client = open_client();
    struct event_journal *journal = new_journal(client);
    const int loop = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event edge = {.events = EPOLLIN | EPOLLET};
    ck_assert_int_eq(epoll_ctl(loop, EPOLL_CTL_ADD, lf_client_fd(client), &edge), 0);
    lf_lock *late = with_callback(client, "late", journal_add, journal);
    make_event(with_callback(client, "first", make_event_on, late));
    make_event(with_callback(client, "second", journal_add, journal));
    while (epoll_wait(loop, &edge, 1, 0) == 1) {
        ck_assert_ok(lf_client_dispatch(client, 0));
    }
    ck_assert_uint_eq(journal->count, 2);
    close(loop);
}
END_TEST

static void fork_in_callback(const lf_event *event, void *child)
{
    (void)event;
    *(pid_t *)child = process_fork();
}

START_TEST(a_child_that_returns_from_a_callback_leaves_the_events_to_its_parent)
{
    lf_client *client = open_client();
    struct event_journal *journal = new_journal(client);
    pid_t child = -1;
    make_event(with_callback(client, "first", fork_in_callback, &child));
    make_event(with_callback(client, "second", journal_add, journal));
    const int code = lf_client_dispatch(client, 0);
    if (child == 0) {
        _exit(code == LF_EFORKED && journal->count == 0 ? 0 : 1);
    }
    ck_assert_ok(code);
    ck_assert_int_eq(process_wait(child), 0);
    ck_assert_uint_eq(journal->count, 1);
}
END_TEST

static void cancel_this_thread(const lf_event *event, void *returned)
{
    (void)event;
    pthread_cancel(pthread_self());
    pthread_testcancel();
    *(bool *)returned = true;
}

static void *dispatch_for_ever(void *client)
{
    while (lf_client_dispatch(client, -1) == 0) {
    }
    return NULL;
}

START_TEST(a_cancelled_dispatcher_finishes_its_callback_and_lets_go_of_the_client)
{
    lf_client *client = open_client();
    const int fd = lf_client_fd(client);
    bool returned = false;
    make_event(with_callback(client, "job", cancel_this_thread, &returned));
    pthread_t thread;
    void *result = NULL;
    ck_assert_int_eq(pthread_create(&thread, NULL, dispatch_for_ever, client), 0);
    ck_assert_int_eq(pthread_join(thread, &result), 0);
    ck_assert(result == PTHREAD_CANCELED);
    ck_assert(returned);
    close_all();
    ck_assert_int_eq(fcntl(fd, F_GETFD), -1);
}
END_TEST

#define CYCLES 30

struct slow_log {
    atomic_bool closing;
    int records;
    bool told_of_drop;
};

static void log_slowly(const lf_log_record *record, void *user)
{
    struct slow_log *log = user;
    WAIT_UNTIL(log->closing);
    sleep_ms(400);
    log->records++;
    log->told_of_drop = strstr(lf_log_record_message(record), "were dropped") != NULL;
}

START_TEST(a_close_does_not_wait_for_a_slow_hooks_backlog)
{
    struct slow_log log = {0};
    lf_config *config = make_config(etcd->endpoints, NULL);
    ck_assert_ok(lf_config_set_log(config, LF_LOG_INFO, log_slowly, &log));
    lf_client *client = open_config(config);
    lf_lock *lock = new_lock(client, "job");
    for (int i = 0; i < CYCLES; i++) {
        ck_assert_ok(lf_lock_acquire(lock, -1));
        ck_assert_ok(lf_lock_release(lock));
    }
    log.closing = true;
    close_client(client);
    ck_assert_int_lt(log.records, CYCLES);
    ck_assert(log.told_of_drop);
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

    TCase *delivery = test_case_on_etcd("delivery");
    tcase_add_test(delivery, an_edge_triggered_loop_hears_of_events_that_came_during_a_dispatch);
    tcase_add_test(delivery, a_child_that_returns_from_a_callback_leaves_the_events_to_its_parent);
    tcase_add_test(delivery,
                   a_cancelled_dispatcher_finishes_its_callback_and_lets_go_of_the_client);
    tcase_add_test(delivery, a_close_does_not_wait_for_a_slow_hooks_backlog);
    return test_run();
}
