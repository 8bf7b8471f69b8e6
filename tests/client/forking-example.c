/* The daemon in examples/forking. */
#include "fixture.h"

#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define JOBD TEST_BUILD_DIR "/examples/forking/jobd"
#define BATCH 10

struct jobd {
    pid_t pid;
    struct proxy *link;
    const char *directory;
    const char *config;
    const char *lease_file;
    const char *log;
};

static int job_count;

/* The example's own file, with lines that override it. */
static void write_config(const struct jobd *jobd, const char *endpoints, const char *ttl)
{
    file_set_text(jobd->config,
                  format_text("%sLEASEFENCE_ENDPOINTS=%s\nLEASEFENCE_TTL = %s\r\n"
                              "LEASEFENCE_TRANSPORT=%s\nLEASEFENCE_LEASE_FILE=%s",
                              file_text(TEST_SOURCE_DIR "/examples/forking/jobd.conf"), endpoints,
                              ttl, test_transport(), jobd->lease_file));
}

static struct jobd prepare(const char *ttl)
{
    const char *directory = scratch_dir();
    const struct jobd jobd = {.link = proxy_start(etcd->members[0].port),
                              .directory = directory,
                              .config = format_text("%s/config", directory),
                              .lease_file = format_text("%s/lease", directory),
                              .log = format_text("%s/log", directory)};
    write_config(&jobd, proxy_endpoint(jobd.link), ttl);
    return jobd;
}

static bool has_said(const struct jobd *jobd, const char *words)
{
    return strstr(file_text(jobd->log), words) != NULL;
}

static struct jobd start(const char *ttl)
{
    struct jobd jobd = prepare(ttl);
    jobd.pid = process_start(ARGV(JOBD, jobd.config, "jobd"),
                             &(struct process_options){.output = jobd.log});
    WAIT_UNTIL(has_said(&jobd, "elected") || has_said(&jobd, "standing by"));
    return jobd;
}

static void terminate(const struct jobd *jobd)
{
    ck_assert_int_eq(kill(jobd->pid, SIGTERM), 0);
    ck_assert_msg(process_wait(jobd->pid) == 0, "%s", file_text(jobd->log));
}

/* Job N has N bytes. */
static void add_jobs(void)
{
    for (int i = 0; i < BATCH; i++, job_count++) {
        cluster_put(etcd, format_text("jobd/jobs/%d", job_count), format_text("%*s", job_count, ""),
                    0);
    }
}

static void await_results(void)
{
    WAIT_UNTIL(cluster_count(etcd, "jobd/results/") == job_count);
}

static void assert_each_result_was_written_once(void)
{
    for (int i = 0; i < job_count; i++) {
        const struct stored_key *result = cluster_get(etcd, format_text("jobd/results/%d", i));
        ck_assert_ptr_nonnull(result);
        ck_assert_str_eq(result->value, format_text("%d bytes", i));
        ck_assert_int_eq(result->mod_revision, result->create_revision);
    }
}

/* The leader's next write of a result is in the network until the link heals. */
static void catch_a_write(const struct jobd *leader, enum proxy_action action)
{
    proxy_set_trap(leader->link, (struct proxy_trap){action, PROXY_RPC_TXN, "jobd/results/", 1});
    add_jobs();
    WAIT_UNTIL(proxy_counts(leader->link).trapped == 1);
}

START_TEST(no_result_is_lost_or_doubled_when_leaders_are_frozen_or_cut_off)
{
    const struct jobd first = start(SHORT_TTL);
    const struct jobd second = start(SHORT_TTL);
    catch_a_write(&first, PROXY_HOLD_REQUEST);
    process_freeze(first.pid);
    await_results();
    proxy_heal(first.link);
    WAIT_UNTIL(has_said(&first, "worker 0: the term is over") &&
               has_said(&first, "worker 1: the term is over"));
    process_thaw(first.pid);
    WAIT_UNTIL(has_said(&first, "standing by"));

    catch_a_write(&second, PROXY_HOLD_REPLY);
    proxy_hold(second.link, PROXY_BOTH);
    add_jobs();
    await_results();
    proxy_heal(second.link);
    terminate(&second);
    terminate(&first);
    assert_each_result_was_written_once();
}
END_TEST

START_TEST(a_killed_leader_is_reaped_long_before_its_ttl)
{
    const struct jobd first = start("1h");
    const struct jobd second = start("1h");
    add_jobs();
    WAIT_UNTIL(cluster_count(etcd, "jobd/results/") > 0);
    process_kill(first.pid);
    add_jobs();
    lf_config *config = make_config(etcd->endpoints, NULL);
    ck_assert_ok(lf_reap(config, first.lease_file, true));
    lf_config_free(config);
    await_results();
    terminate(&second);
    assert_each_result_was_written_once();
}
END_TEST

START_TEST(a_write_in_doubt_is_fenced_before_its_job_is_done_again)
{
    const struct jobd jobd = start("1h");
    catch_a_write(&jobd, PROXY_STEAL_REQUEST);
    await_results();
    ck_assert(has_said(&jobd, "a write is in doubt"));
    const int64_t applied = cluster_applied_index(etcd);
    proxy_heal(jobd.link);
    WAIT_UNTIL(cluster_applied_index(etcd) > applied);
    terminate(&jobd);
    assert_each_result_was_written_once();
}
END_TEST

START_TEST(a_reload_moves_master_and_workers_and_keeps_the_term)
{
    const struct jobd jobd = start(SHORT_TTL);
    file_set_text(jobd.config, "\nLEASEFENCE_TTL=soon\n");
    ck_assert_int_eq(kill(jobd.pid, SIGHUP), 0);
    WAIT_UNTIL(has_said(&jobd, "config:2: "));

    struct proxy *other = proxy_start(etcd->members[0].port);
    write_config(&jobd, proxy_endpoint(other), SHORT_TTL);
    ck_assert_int_eq(kill(jobd.pid, SIGHUP), 0);
    WAIT_UNTIL(has_said(&jobd, "reloaded"));
    proxy_cut(jobd.link);
    add_jobs();
    await_results();
    WAIT_UNTIL(proxy_counts(other).requests[PROXY_RPC_KEEPALIVE] > 0);
    ck_assert_int_eq(proxy_counts(other).requests[PROXY_RPC_GRANT], 0);
    ck_assert(!has_said(&jobd, "the term is over"));
    terminate(&jobd);
}
END_TEST

static pid_t background_pid;

static void kill_background_daemon(void)
{
    if (background_pid > 0) {
        kill(background_pid, SIGKILL);
    }
}

START_TEST(it_goes_into_the_background_and_drops_root)
{
    const struct jobd jobd = prepare("1h");
    const char *pid_file = format_text("%s/pid", jobd.directory);
    ck_assert_int_eq(chmod(jobd.directory, 0755), 0);
    ck_assert_int_eq(chmod(jobd.config, 0644), 0);
    const bool root = geteuid() == 0;
    const uid_t uid = root ? getpwnam("nobody")->pw_uid : geteuid();
    const char *const *argv =
        argv_join(argv_join(ARGV(JOBD, "-p", pid_file), root ? ARGV("-u", "nobody") : NULL),
                  ARGV(jobd.config, "jobd"));
    const struct process_options options = {.output = jobd.log};
    ck_assert_int_eq(process_wait(process_start(argv, &options)), 0);
    background_pid = (pid_t)strtol(file_text(pid_file), NULL, 10);
    atexit(kill_background_daemon);

    const char *status = file_text(format_text("/proc/%d/status", background_pid));
    const pid_t session = getsid(background_pid);
    add_jobs();
    await_results();
    kill(background_pid, SIGTERM);
    WAIT_UNTIL(!process_alive(background_pid));
    const pid_t pid = background_pid;
    background_pid = 0;
    ck_assert_int_eq(session, pid);
    ck_assert_contains(status, format_text("Uid:\t%u\t%u\t%u", uid, uid, uid));
    ck_assert_int_eq(cluster_count(etcd, "jobd/"), 2 * BATCH + 2);

    file_set_text(jobd.config, "ttl 5\n");
    ck_assert_int_eq(process_wait(process_start(argv, &options)), EXIT_FAILURE);
    ck_assert(has_said(&jobd, "config:1: this is no setting"));
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("jobd");
    tcase_add_test(tests, no_result_is_lost_or_doubled_when_leaders_are_frozen_or_cut_off);
    tcase_add_test(tests, a_killed_leader_is_reaped_long_before_its_ttl);
    tcase_add_test(tests, a_write_in_doubt_is_fenced_before_its_job_is_done_again);
    tcase_add_test(tests, a_reload_moves_master_and_workers_and_keeps_the_term);
    tcase_add_test(tests, it_goes_into_the_background_and_drops_root);
    return test_run();
}
