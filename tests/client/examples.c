/* The daemons in examples/election. */
#include "fixture.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const programs[] = {
    "poll-daemon",
#ifdef HAVE_UV_DAEMON
    "uv-daemon",
#endif
};
#define PROGRAM_COUNT ((int)(sizeof programs / sizeof *programs))

struct daemon_process {
    pid_t pid;
    const char *log;
};

static struct daemon_process start_daemon(const char *program, const char *name, const char *value)
{
    const struct process_options options = {
        .output = format_text("%s/log", scratch_dir()),
        .environment =
            ARGV(format_text("LEASEFENCE_ENDPOINTS=%s", etcd->endpoints),
                 format_text("LEASEFENCE_TRANSPORT=%s", test_transport()), "LEASEFENCE_TTL=60s"),
    };
    const char *path = format_text(TEST_BUILD_DIR "/examples/election/%s", program);
    return (struct daemon_process){process_start(ARGV(path, name, value), &options),
                                   options.output};
}

static int times_said(struct daemon_process daemon, const char *words)
{
    int count = 0;
    for (const char *at = file_text(daemon.log); (at = strstr(at, words)); at++) {
        count++;
    }
    return count;
}

static void terminate(struct daemon_process daemon)
{
    ck_assert_int_eq(kill(daemon.pid, SIGTERM), 0);
    ck_assert_msg(process_wait(daemon.pid) == 0, "%s", file_text(daemon.log));
    ck_assert_int_eq(times_said(daemon, "resigned"), 1);
}

START_TEST(one_daemon_counts_at_a_time_and_no_count_is_lost)
{
    const struct daemon_process first = start_daemon(programs[_i], "counter", "one");
    WAIT_UNTIL(times_said(first, "counted") > 0);
    const struct daemon_process second = start_daemon(programs[_i], "counter", "two");
    WAIT_UNTIL(times_said(second, "standing by") == 1);
    ck_assert_int_eq(times_said(second, "counted"), 0);

    process_freeze(first.pid);
    ck_assert(cluster_revoke(etcd, queue_of("counter").at[0].lease));
    WAIT_UNTIL(times_said(second, "counted") > 0);
    process_thaw(first.pid);
    WAIT_UNTIL(times_said(first, "lost: ") == 1 && times_said(first, "standing by") == 1);

    const int counted = times_said(first, "counted");
    terminate(second);
    WAIT_UNTIL(times_said(first, "counted") > counted);
    terminate(first);
    ck_assert_int_eq(times_said(first, "elected"), 2);
    ck_assert_int_eq(cluster_count(etcd, "counter/"), 1);
    /* The freeze can leave the outcome of one write unknown to its daemon. */
    const long unsaid = strtol(cluster_get(etcd, "counter/data/count")->value, NULL, 10) -
                        times_said(first, "counted") - times_said(second, "counted");
    ck_assert_int_ge(unsaid, 0);
    ck_assert_int_le(unsaid, times_said(first, "cannot count"));
}
END_TEST

START_TEST(a_value_that_is_no_count_is_left_alone)
{
    cluster_put(etcd, "damaged/data/count", "12 apples", 0);
    const struct daemon_process daemon = start_daemon(programs[0], "damaged", "one");
    WAIT_UNTIL(times_said(daemon, "something other than a count") > 0);
    terminate(daemon);
    ck_assert_str_eq(cluster_get(etcd, "damaged/data/count")->value, "12 apples");
}
END_TEST

START_TEST(a_daemon_that_cannot_stand_says_why_and_fails)
{
    const struct daemon_process daemon = start_daemon(programs[_i], "", "one");
    ck_assert_int_eq(process_wait(daemon.pid), EXIT_FAILURE);
    ck_assert_contains(file_text(daemon.log), "empty");
}
END_TEST

static bool is_variable(const char *name)
{
    size_t index = 0;
    while (lf_setting_variable(index) && strcmp(lf_setting_variable(index), name) != 0) {
        index++;
    }
    return lf_setting_variable(index) != NULL;
}

START_TEST(the_unit_has_valid_settings_and_a_command_that_runs)
{
    const char *unit = file_text(TEST_SOURCE_DIR "/examples/election/counter.service");
    char name[64];
    char value[256];
    int variables = 0;
    for (const char *at = unit; (at = strstr(at, "LEASEFENCE_")); at++, variables++) {
        ck_assert_int_eq(sscanf(at, "%63[A-Z_]=%255s", name, value), 2);
        ck_assert_msg(is_variable(name), "%s is no setting", name);
        ck_assert_int_eq(setenv(name, value, 1), 0);
    }
    ck_assert_int_gt(variables, 0);
    lf_config *config = NULL;
    ck_assert_ok(lf_config_new(&config));
    ck_assert_ok(lf_config_load_env(config));
    lf_config_free(config);
    environment_scrub();

    char program[64];
    ck_assert_contains(unit, "\nExecStart=");
    ck_assert_int_eq(sscanf(strstr(unit, "\nExecStart="),
                            " ExecStart=/usr/local/bin/%63s %63s %255s", program, name, value),
                     3);
    const struct daemon_process daemon = start_daemon(program, name, value);
    WAIT_UNTIL(times_said(daemon, "counted") > 0);
    terminate(daemon);
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("examples");
    tcase_add_loop_test(tests, one_daemon_counts_at_a_time_and_no_count_is_lost, 0, PROGRAM_COUNT);
    tcase_add_loop_test(tests, a_daemon_that_cannot_stand_says_why_and_fails, 0, PROGRAM_COUNT);
    tcase_add_test(tests, a_value_that_is_no_count_is_left_alone);
    tcase_add_test(tests, the_unit_has_valid_settings_and_a_command_that_runs);
    return test_run();
}
