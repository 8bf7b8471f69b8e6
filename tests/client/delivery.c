/* What the caller's loop, callbacks and log hook may do without harming the delivery of events. */
#include "fixture.h"

#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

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
    /* It takes the mutex, which the client's thread keeps until it has posted the event. */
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
    struct journal *journal = new_journal(client);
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
    struct journal *journal = new_journal(client);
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
    TCase *tests = test_case_on_etcd("delivery");
    tcase_add_test(tests, an_edge_triggered_loop_hears_of_events_that_came_during_a_dispatch);
    tcase_add_test(tests, a_child_that_returns_from_a_callback_leaves_the_events_to_its_parent);
    tcase_add_test(tests, a_cancelled_dispatcher_finishes_its_callback_and_lets_go_of_the_client);
    tcase_add_test(tests, a_close_does_not_wait_for_a_slow_hooks_backlog);
    return test_run();
}
