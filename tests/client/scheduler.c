/* The daemon in examples/scheduler. */
#include "fixture.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define JOBS_PER_ROUND 40

struct daemon_process {
    pid_t pid;
    const char *log;
    struct proxy *link;
};

static struct daemon_process start_daemon(const char *ttl)
{
    struct proxy *link = proxy_start(etcd->members[0].port);
    const struct process_options options = {
        .output = format_text("%s/log", scratch_dir()),
        .environment = ARGV(format_text("LEASEFENCE_ENDPOINTS=%s", proxy_endpoint(link)),
                            format_text("LEASEFENCE_TRANSPORT=%s", test_transport()),
                            format_text("LEASEFENCE_TTL=%s", ttl), "LEASEFENCE_DISCOVER=false"),
    };
    const pid_t pid =
        process_start(ARGV(TEST_BUILD_DIR "/examples/scheduler/scheduler", "host"), &options);
    return (struct daemon_process){pid, options.output, link};
}

static bool has_said(struct daemon_process daemon, const char *words)
{
    return strstr(file_text(daemon.log), words) != NULL;
}

static void terminate(struct daemon_process daemon)
{
    ck_assert_int_eq(kill(daemon.pid, SIGTERM), 0);
    ck_assert_msg(process_wait(daemon.pid) == 0, "%s", file_text(daemon.log));
    ck_assert(has_said(daemon, "resigned"));
}

static int job_count;

static void add_jobs(void)
{
    for (int i = 0; i < JOBS_PER_ROUND; i++) {
        cluster_put(etcd, format_text("work/jobs/%d", job_count++), "hello", 0);
    }
}

static void await_results(void)
{
    WAIT_UNTIL(cluster_count(etcd, "work/jobs/") == 0);
}

/* Returns once the daemon has sent a result that the link treats so, and has more to send. */
static void trap_a_result(struct daemon_process daemon, enum proxy_action action)
{
    proxy_set_trap(daemon.link, (struct proxy_trap){action, PROXY_RPC_TXN, "work/results", 1});
    add_jobs();
    WAIT_UNTIL(proxy_counts(daemon.link).trapped == 1);
}

static void assert_each_job_has_one_result(void)
{
    const struct stored_keys results = cluster_list(etcd, "work/results/");
    ck_assert_int_eq((int)results.count, job_count);
    for (size_t i = 0; i < results.count; i++) {
        ck_assert_str_eq(results.at[i].value, "5 bytes");
        ck_assert_int_eq(results.at[i].mod_revision, results.at[i].create_revision);
    }
}

enum leader_failure {
    KILLED,
    FROZEN,
    CUT_OFF,
    FAULT_COUNT
};

/* The old leader's write reaches etcd only after its successor has done the same jobs. */
START_TEST(no_result_is_lost_or_recorded_twice_when_the_leader_fails)
{
    job_count = 0;
    add_jobs();
    const struct daemon_process first = start_daemon(SHORT_TTL);
    await_results();
    const struct daemon_process second = start_daemon("60s");
    WAIT_UNTIL(has_said(second, "standing by"));
    trap_a_result(first, PROXY_HOLD_REQUEST);
    proxy_hold(first.link, PROXY_BOTH);
    if (_i == KILLED) {
        process_kill(first.pid);
    } else if (_i == FROZEN) {
        process_freeze(first.pid);
    }
    await_results();
    proxy_heal(first.link);
    if (_i == FROZEN) {
        process_thaw(first.pid);
    }
    WAIT_UNTIL(_i == KILLED || (has_said(first, "lost: ") && has_said(first, "standing by")));
    add_jobs();
    await_results();
    terminate(second);
    if (_i != KILLED) {
        add_jobs();
        await_results();
        terminate(first);
    }
    assert_each_job_has_one_result();
}
END_TEST

START_TEST(a_result_of_unknown_outcome_is_settled_in_the_same_term)
{
    job_count = 0;
    const struct daemon_process daemon = start_daemon("60s");
    trap_a_result(daemon, _i ? PROXY_CUT_REPLY : PROXY_STEAL_REQUEST);
    await_results();
    proxy_heal(daemon.link);
    add_jobs();
    await_results();
    ck_assert(!has_said(daemon, "lost: "));
    terminate(daemon);
    assert_each_job_has_one_result();
}
END_TEST

START_TEST(a_daemon_that_cannot_stand_says_why_and_fails)
{
    const struct daemon_process daemon = start_daemon("soon");
    ck_assert_int_eq(process_wait(daemon.pid), EXIT_FAILURE);
    ck_assert(has_said(daemon, "soon"));
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("scheduler");
    tcase_add_loop_test(tests, no_result_is_lost_or_recorded_twice_when_the_leader_fails, 0,
                        FAULT_COUNT);
    tcase_add_loop_test(tests, a_result_of_unknown_outcome_is_settled_in_the_same_term, 0, 2);
    tcase_add_test(tests, a_daemon_that_cannot_stand_says_why_and_fails);
    return test_run();
}
