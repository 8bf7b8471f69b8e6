/* Close, free and fork, also while other threads wait or run callbacks; and sharing a process. */
#include "fixture.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define RACERS 6
#define ROUNDS 30

START_TEST(a_close_revokes_the_lease_and_leaves_handles_that_answer)
{
    struct contender *holder = new_contender(STYLE_BLOCKING, "job");
    struct contender *waiter = new_contender(STYLE_SAME_CLIENT, "job");
    ck_assert_ok(try_acquire(holder));
    join_queue(waiter);
    const int64_t lease = lf_client_lease(holder->client);
    close_client(holder->client);
    ck_assert_int_eq(cluster_lease_ttl(etcd, lease), -1);
    ck_assert_uint_eq(queue_of("job").count, 0);

    pthread_join(waiter->thread, NULL);
    ck_assert_code(waiter->code, LF_ECANCELED);
    ck_assert(!lf_lock_held(holder->lock));
    ck_assert_code(lf_lock_acquire(waiter->lock, -1), LF_ECANCELED);
    ck_assert_int_gt(lf_lock_token(holder->lock), 0);
}
END_TEST

START_TEST(a_free_gives_up_a_hold_and_ends_a_wait_on_another_thread)
{
    lf_client *client = open_client();
    lf_lock *held = NULL;
    ck_assert_ok(lf_lock_new(client, "job", &held));
    ck_assert_ok(lf_lock_acquire(held, 0));
    struct contender waiter = {.client = client};
    ck_assert_ok(lf_lock_new(client, "job", &waiter.lock));
    join_queue(&waiter);
    lf_lock_free(waiter.lock);
    pthread_join(waiter.thread, NULL);
    ck_assert_code(waiter.code, LF_ECANCELED);
    lf_lock_free(held);
    WAIT_UNTIL_WITHIN(PROMPT_MS, queue_of("job").count == 0);
}
END_TEST

static void *acquire_until_closed(void *lock)
{
    int code;
    while ((code = lf_lock_acquire(lock, -1)) == 0) {
        lf_lock_release(lock);
    }
    ck_assert_code(code, LF_ECANCELED);
    lf_lock_free(lock);
    return NULL;
}

START_TEST(a_close_races_with_acquires_releases_and_frees)
{
    for (int round = 0; round < ROUNDS; round++) {
        lf_client *client = open_client();
        pthread_t threads[RACERS];
        for (int i = 0; i < RACERS; i++) {
            lf_lock *lock = NULL;
            ck_assert_ok(lf_lock_new(client, i % 2 ? "odd" : "even", &lock));
            threads[i] = start_thread(acquire_until_closed, lock);
        }
        sleep_ms(round);
        close_client(client);
        for (int i = 0; i < RACERS; i++) {
            pthread_join(threads[i], NULL);
        }
        ck_assert_int_eq(cluster_count(etcd, ""), 0);
    }
}
END_TEST

struct call_in_progress {
    lf_client *client;
    int kind;
    int code;
};

static int ignore_request(const lf_request *request, void *user)
{
    (void)request;
    (void)user;
    return 0;
}

static void *make_call(void *argument)
{
    struct call_in_progress *call = argument;
    lf_client *client = call->client;
    char *value = NULL;
    lf_server *server = NULL;
    call->code = call->kind == 0   ? lf_list(client, "", ignore_request, NULL)
                 : call->kind == 1 ? lf_kv_get(client, "job", 1, "data", &value, NULL)
                 : call->kind == 2 ? lf_kv_put(client, "job", 1, "data", "", 0)
                 : call->kind == 3 ? lf_break(client, "job", 1)
                 : call->kind == 4 ? lf_leader_get(client, "job", NULL, NULL, NULL)
                                   : lf_server_inspect(client, &server);
    return NULL;
}

/* The client has no handles, so only the call keeps its memory. */
START_TEST(a_close_cancels_a_call_in_progress)
{
    const struct remote remote = open_remote(ARGV("connect-timeout", "1m"));
    struct call_in_progress call = {.client = remote.client, .kind = _i};
    proxy_set_trap(remote.link, (struct proxy_trap){PROXY_HOLD_REQUEST, PROXY_RPC_ANY, NULL, 1});
    const pthread_t thread = start_thread(make_call, &call);
    WAIT_UNTIL(proxy_counts(remote.link).trapped == 1);
    close_client(remote.client);
    pthread_join(thread, NULL);
    ck_assert_code(call.code, LF_ECANCELED);
}
END_TEST

static int close_in_visit(const lf_request *request, void *client)
{
    if (lf_request_lease_remaining_s(request) >= 0) {
        close_client(client);
    }
    return 0;
}

START_TEST(a_close_between_two_pages_cancels_a_listing)
{
    lf_client *other = open_client();
    const int64_t token = lf_lock_token(hold(other, "a"));
    for (int page = 0; page < 17; page++) {
        lf_txn *txn = NULL;
        ck_assert_ok(lf_txn_new(&txn));
        for (int i = 0; i < LF_TXN_WRITES_MAX; i++) {
            ck_assert_ok(lf_txn_put(txn, format_text("data/%d-%d", page, i), "", 0));
        }
        ck_assert_ok(lf_txn_commit(txn, other, "a", token));
        lf_txn_free(txn);
    }
    lf_client *client = open_client();
    ck_assert_code(lf_list(client, "", close_in_visit, client), LF_ECANCELED);
}
END_TEST

/* A lock whose callback releases and acquires it again. It is on the heap, so that a sanitizer
 * reports a callback that runs after the free. */
struct cycler {
    lf_lock *lock;
    pthread_mutex_t mutex; /* no call on the lock may begin once its free has */
    bool stopped;
    atomic_int calls;
    atomic_bool running;
};

static void release_and_acquire(const lf_event *event, void *user)
{
    struct cycler *cycler = user;
    cycler->running = true;
    cycler->calls++;
    pthread_mutex_lock(&cycler->mutex);
    if (!cycler->stopped && lf_event_get_type(event) == LF_EVENT_ACQUIRED) {
        lf_lock_release_async(cycler->lock);
        lf_lock_acquire_async(cycler->lock);
    }
    pthread_mutex_unlock(&cycler->mutex);
    sleep_ms(1);
    cycler->running = false;
}

static struct cycler *start_cycler(lf_client *client, const char *name)
{
    struct cycler *cycler = calloc(1, sizeof *cycler);
    ck_assert_ptr_nonnull(cycler);
    pthread_mutex_init(&cycler->mutex, NULL);
    ck_assert_ok(lf_lock_new(client, name, &cycler->lock));
    ck_assert_ok(lf_lock_set_callback(cycler->lock, release_and_acquire, cycler));
    ck_assert_ok(lf_lock_acquire_async(cycler->lock));
    return cycler;
}

static void free_cycler(struct cycler *cycler)
{
    pthread_mutex_lock(&cycler->mutex);
    cycler->stopped = true;
    pthread_mutex_unlock(&cycler->mutex);
    lf_lock_free(cycler->lock);
    ck_assert(!cycler->running);
    pthread_mutex_destroy(&cycler->mutex);
    free(cycler);
}

static atomic_bool finished;

static void *dispatch_until_finished(void *client)
{
    while (!finished) {
        ck_assert_ok(lf_client_dispatch(client, 10));
    }
    return NULL;
}

START_TEST(a_free_races_with_callbacks_on_two_dispatching_threads)
{
    lf_client *client = open_client();
    const pthread_t one = start_thread(dispatch_until_finished, client);
    const pthread_t other = start_thread(dispatch_until_finished, client);
    for (int round = 0; round < 3 * ROUNDS; round++) {
        struct cycler *cycler = start_cycler(client, "job");
        WAIT_UNTIL(cycler->calls >= round % 4);
        free_cycler(cycler);
    }
    finished = true;
    pthread_join(one, NULL);
    pthread_join(other, NULL);
    WAIT_UNTIL_WITHIN(PROMPT_MS, queue_of("job").count == 0);
}
END_TEST

static void wait_inside_callback(const lf_event *event, void *user)
{
    (void)event;
    struct contender *blocked = user;
    blocked->code = lf_lock_acquire(blocked->lock, -1);
    blocked->done = true;
}

static void *dispatch_once(void *client)
{
    ck_assert_code(lf_client_dispatch(client, -1), LF_ECANCELED);
    return NULL;
}

START_TEST(a_close_ends_a_callback_that_waits_and_starts_no_other)
{
    hold(open_client(), "busy");
    lf_client *client = open_client();
    struct contender *blocked = contender_on(client, "busy");
    lf_lock *trigger = new_lock(client, "trigger");
    ck_assert_ok(lf_lock_set_callback(trigger, wait_inside_callback, blocked));
    ck_assert_ok(lf_lock_acquire_async(trigger));
    WAIT_UNTIL(lf_lock_held(trigger));
    struct contender *next = contender_on(client, "next");
    start_acquire(next, -1);
    WAIT_UNTIL(lf_lock_held(next->lock));

    const pthread_t dispatcher = start_thread(dispatch_once, client);
    WAIT_UNTIL(queue_of("busy").count == 2);
    close_client(client);
    ck_assert(blocked->done);
    ck_assert_code(blocked->code, LF_ECANCELED);
    pthread_join(dispatcher, NULL);
    ck_assert_uint_eq(next->journal->count, 0);
}
END_TEST

START_TEST(a_forked_child_cannot_use_or_end_the_parents_hold)
{
    lf_client *client = open_client_at(etcd->endpoints, ARGV("ttl", SHORT_TTL));
    lf_lock *lock = hold(client, "job");
    const pid_t child = process_fork();
    if (child == 0) {
        lf_lock *fresh = NULL;
        ck_assert_code(lf_lock_release(lock), LF_EFORKED);
        ck_assert_code(lf_lock_acquire(lock, 0), LF_EFORKED);
        ck_assert_code(lf_lock_new(client, "other", &fresh), LF_EFORKED);
        ck_assert_code(lf_client_dispatch(client, 0), LF_EFORKED);
        const bool held = lf_lock_held(lock);
        close_all();
        _exit(held);
    }
    ck_assert_int_eq(process_wait(child), 0);
    await_renewals(client, 1);
    ck_assert(lf_lock_holds(lock, queue_of("job").at[0].create_revision));
    ck_assert_ok(lf_lock_release(lock));
}
END_TEST

static lf_client *open_busy_client(void)
{
    lf_client *client = open_client_at(etcd->endpoints, NULL);
    lf_lock *first = hold(client, "job");
    struct contender *second = waiter_on(client, "job");
    ck_assert_ok(lf_lock_release(first));
    ck_assert_ok(outcome(second));
    return client;
}

START_TEST(no_descriptor_reaches_a_program_that_the_host_starts)
{
    const int before = count_inheritable_descriptors();
    open_busy_client();
    ck_assert_int_eq(count_inheritable_descriptors(), before);
}
END_TEST

START_TEST(closed_clients_leave_no_descriptors_or_threads)
{
    open_busy_client();
    close_all();
    const int descriptors = count_entries("/proc/self/fd");
    const int threads = count_entries("/proc/self/task");
    for (int round = 0; round < ROUNDS; round++) {
        open_busy_client();
        close_all();
    }
    WAIT_UNTIL(count_entries("/proc/self/fd") <= descriptors);
    WAIT_UNTIL(count_entries("/proc/self/task") <= threads);
}
END_TEST

/* Any thread that had not blocked the signal would take it, and so end the process. */
START_TEST(the_librarys_threads_take_no_signals)
{
    lf_client *client = open_busy_client();
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
    kill(getpid(), SIGUSR2);
    assert_usable(client, "other");
    ck_assert_int_eq(sigtimedwait(&only, NULL, &(struct timespec){0}), SIGUSR2);
}
END_TEST

int main(void)
{
    TCase *races = test_case_on_etcd("races");
    tcase_add_test(races, a_close_revokes_the_lease_and_leaves_handles_that_answer);
    tcase_add_test(races, a_free_gives_up_a_hold_and_ends_a_wait_on_another_thread);
    tcase_add_test(races, a_close_races_with_acquires_releases_and_frees);
    tcase_add_loop_test(races, a_close_cancels_a_call_in_progress, 0, 6);
    tcase_add_test(races, a_close_between_two_pages_cancels_a_listing);
    tcase_add_test(races, a_free_races_with_callbacks_on_two_dispatching_threads);
    tcase_add_test(races, a_close_ends_a_callback_that_waits_and_starts_no_other);

    TCase *host = test_case_on_etcd("host");
    tcase_add_test(host, a_forked_child_cannot_use_or_end_the_parents_hold);
    tcase_add_test(host, no_descriptor_reaches_a_program_that_the_host_starts);
    tcase_add_test(host, closed_clients_leave_no_descriptors_or_threads);
    tcase_add_test(host, the_librarys_threads_take_no_signals);
    return test_run();
}
