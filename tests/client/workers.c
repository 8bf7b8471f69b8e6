/* What a forked worker learns of its parent's hold. */
#include "fixture.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* A worker's latest answer about the term with `token`. */
struct answers {
    _Atomic int64_t token;
    _Atomic int64_t rounds;
    atomic_bool leads;
    _Atomic int64_t remaining_ms;
};

static struct answers *new_answers(void)
{
    struct answers *answers =
        mmap(NULL, sizeof *answers, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(answers, MAP_FAILED);
    return answers;
}

/* The worker outlives its parent, but not the test. */
static void start_worker(const lf_election *election, struct answers *answers, pid_t test)
{
    if (fork() != 0) {
        return;
    }
    while (kill(test, 0) == 0) {
        answers->remaining_ms = lf_election_remaining_ms(election, answers->token);
        answers->leads = lf_election_leads(election, answers->token);
        answers->rounds++;
        sleep_ms(1);
    }
    _exit(0);
}

/* The answer to a question that the worker asks after this call has begun. */
static bool worker_leads(const struct answers *answers)
{
    const int64_t rounds = answers->rounds;
    WAIT_UNTIL(answers->rounds >= rounds + 2);
    ck_assert(answers->leads || answers->remaining_ms == 0);
    return answers->leads;
}

static lf_election *new_election(lf_client *client, const char *name)
{
    lf_election *election = NULL;
    ck_assert_ok(lf_election_new(client, name, &election));
    return election;
}

static int64_t lead(lf_election *election)
{
    int64_t token = 0;
    ck_assert_ok(lf_election_campaign(election, "", 0));
    ck_assert_ok(lf_election_wait(election, -1, &token));
    return token;
}

START_TEST(a_worker_follows_each_term_until_the_handle_is_freed)
{
    lf_client *client = open_client();
    lf_election *election = new_election(client, "job");
    struct answers *answers = new_answers();
    start_worker(election, answers, getpid());
    ck_assert(!worker_leads(answers));
    answers->token = lead(election);
    ck_assert(worker_leads(answers));
    ck_assert_int_gt(answers->remaining_ms, 0);
    ck_assert_ok(lf_election_resign(election));
    ck_assert(!worker_leads(answers));

    const int64_t second = lead(election);
    ck_assert(!worker_leads(answers));
    answers->token = second;
    ck_assert(worker_leads(answers));
    lf_election_free(election);
    ck_assert(!worker_leads(answers));

    election = new_election(client, "other");
    answers->token = lead(election);
    ck_assert(!worker_leads(answers));
    lf_election_free(election);
}
END_TEST

START_TEST(a_worker_sees_a_loss_and_a_close)
{
    lf_client *client = open_client();
    lf_election *election = new_election(client, "job");
    struct answers *answers = new_answers();
    answers->token = lead(election);
    start_worker(election, answers, getpid());
    ck_assert(cluster_revoke(etcd, lf_client_lease(client)));
    WAIT_UNTIL(!lf_election_leads(election, answers->token));
    int64_t token = 0;
    ck_assert_ok(lf_election_wait(election, -1, &token));
    ck_assert(!worker_leads(answers));

    answers->token = token;
    ck_assert(worker_leads(answers));
    close_client(client);
    ck_assert(!worker_leads(answers));
    lf_election_free(election);
    ck_assert(!worker_leads(answers));
}
END_TEST

static pid_t start_master(struct answers *answers, const char *const *settings)
{
    const pid_t test = getpid();
    const pid_t master = process_fork();
    if (master == 0) {
        lf_election *election = new_election(open_client_at(etcd->endpoints, settings), "job");
        answers->token = lead(election);
        start_worker(election, answers, test);
        for (;;) {
            pause();
        }
    }
    ck_assert(worker_leads(answers));
    return master;
}

START_TEST(a_worker_sees_renewals_and_stops_before_a_frozen_parents_successor_begins)
{
    struct answers *answers = new_answers();
    const pid_t master = start_master(answers, ARGV("ttl", SHORT_TTL));
    const int64_t first_deadline = now_ms() + answers->remaining_ms;
    WAIT_UNTIL(now_ms() + answers->remaining_ms > first_deadline + SHORT_TTL_MS / 5);
    process_freeze(master);
    ck_assert(worker_leads(answers));
    hold(open_client(), "job");
    ck_assert(!worker_leads(answers));
}
END_TEST

START_TEST(a_worker_stops_as_soon_as_its_parent_is_dead)
{
    struct answers *answers = new_answers();
    process_kill(start_master(answers, NULL));
    ck_assert(!worker_leads(answers));
    ck_assert_uint_eq(queue_of("job").count, 1);
}
END_TEST

START_TEST(a_worker_sees_a_locks_hold_limit)
{
    lf_lock *lock = new_lock(open_client(), "job");
    ck_assert_ok(lf_lock_set_shared(lock, true));
    ck_assert_ok(lf_lock_acquire(lock, -1));
    ck_assert_ok(lf_lock_extend(lock, 20000));
    const pid_t worker = process_fork();
    if (worker == 0) {
        const int64_t left = lf_lock_remaining_ms(lock);
        _exit(lf_lock_holds(lock, 0) && !lf_lock_holds(lock, 1) && left > 0 && left <= 20000 ? 0
                                                                                             : 1);
    }
    ck_assert_int_eq(process_wait(worker), 0);
}
END_TEST

/* The client's thread is busiest while it connects. A plain fork then hangs some children under
 * AddressSanitizer, whose allocator is one of the locks that they inherit. */
START_TEST(a_worker_writes_with_its_parents_token_through_a_client_of_its_own)
{
    lf_config *config = make_config(etcd->endpoints, NULL);
    for (int round = 0; round < 10; round++) {
        lf_client *client = NULL;
        ck_assert_ok(lf_client_start(config, &client));
        lf_election *election = new_election(client, "job");
        struct answers *answers = new_answers();
        const int worker = lf_client_fork(client);
        if (worker == 0) {
            alarm(PATIENCE_MS / 1000);
            lf_client *own = NULL;
            const int code = lf_client_open(config, &own);
            WAIT_UNTIL(lf_election_leads(election, answers->token));
            _exit(code != 0 || lf_client_fork(client) != LF_EFORKED ||
                  lf_kv_put(own, "job", answers->token, "result", "", 0) != 0);
        }
        ck_assert_int_gt(worker, 0);
        answers->token = lead(election);
        ck_assert_int_eq(process_wait(worker), 0);
        ck_assert(cluster_delete(etcd, "result"));
        lf_election_free(election);
        lf_client_close(client);
    }
    lf_config_free(config);
}
END_TEST

static void *fork_until_renewed(void *client)
{
    while (statistic(client, LF_STAT_RENEWALS) < 2) {
        const int child = lf_client_fork(client);
        if (child == 0) {
            _exit(0);
        }
        ck_assert_int_gt(child, 0);
        ck_assert_int_eq(waitpid(child, NULL, 0), child);
    }
    return NULL;
}

START_TEST(a_hold_is_renewed_while_threads_fork_without_a_break)
{
    lf_client *client = open_client_at(etcd->endpoints, ARGV("ttl", SHORT_TTL));
    const lf_lock *lock = hold(client, "job");
    const pthread_t other = start_thread(fork_until_renewed, client);
    fork_until_renewed(client);
    pthread_join(other, NULL);
    ck_assert(lf_lock_held(lock));
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("workers");
    tcase_add_test(tests, a_worker_follows_each_term_until_the_handle_is_freed);
    tcase_add_test(tests, a_worker_sees_a_loss_and_a_close);
    tcase_add_test(tests,
                   a_worker_sees_renewals_and_stops_before_a_frozen_parents_successor_begins);
    tcase_add_test(tests, a_worker_stops_as_soon_as_its_parent_is_dead);
    tcase_add_test(tests, a_worker_sees_a_locks_hold_limit);
    tcase_add_test(tests, a_hold_is_renewed_while_threads_fork_without_a_break);

    tests = test_case_on_etcd("a client in a worker");
    tcase_set_tags(tests, "threads-after-fork");
    tcase_add_test(tests, a_worker_writes_with_its_parents_token_through_a_client_of_its_own);
    return test_run();
}
