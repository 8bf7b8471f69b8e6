/* The setting lease-file, and lf_reap. */
#include "fixture.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *new_path(void)
{
    return format_text("%s/lease", scratch_dir());
}

static int reap_at(const char *endpoints, const char *path)
{
    lf_config *config = make_config(endpoints, ARGV("lease-file", path));
    const int code = lf_reap(config, path, false);
    lf_config_free(config);
    return code;
}

static int reap(const char *path)
{
    return reap_at(etcd->endpoints, path);
}

/* Gives a frozen process that holds "job". Its child, if any, lives until `child_pipe` closes. */
static pid_t start_holder(const char *path, const int *child_pipe)
{
    const pid_t holder = process_fork();
    if (holder == 0) {
        hold(open_client_at(etcd->endpoints, ARGV("lease-file", path)), "job");
        if (child_pipe && fork() == 0) {
            close(child_pipe[1]);
            _exit((int)read(child_pipe[0], &(char){0}, 1));
        }
        raise(SIGSTOP);
        _exit(1);
    }
    int status = 0;
    ck_assert_int_eq(waitpid(holder, &status, WUNTRACED), holder);
    ck_assert(WIFSTOPPED(status));
    return holder;
}

static const char *file_of_dead_holder(void)
{
    const char *path = new_path();
    process_kill(start_holder(path, NULL));
    return path;
}

START_TEST(a_holder_is_reaped_only_once_it_and_its_child_are_dead)
{
    const char *path = new_path();
    int child_pipe[2];
    ck_assert_int_eq(pipe(child_pipe), 0);
    const pid_t holder = start_holder(path, child_pipe);
    ck_assert_code(reap(path), LF_EBUSY);
    ck_assert_contains(open_failure(etcd->endpoints, ARGV("lease-file", path), LF_EBUSY), "in use");
    process_kill(holder);
    ck_assert_code(reap(path), LF_EBUSY);
    ck_assert_uint_eq(queue_of("job").count, 1);

    close(child_pipe[1]);
    WAIT_UNTIL(reap(path) == 0);
    ck_assert_uint_eq(queue_of("job").count, 0);
    ck_assert_ok(reap(path));
}
END_TEST

START_TEST(the_next_client_with_the_file_reaps)
{
    close_client(open_client_at(etcd->endpoints, ARGV("lease-file", file_of_dead_holder())));
    ck_assert_uint_eq(queue_of("job").count, 0);
}
END_TEST

START_TEST(the_record_outlasts_a_client_and_a_reaper_that_cannot_reach_etcd)
{
    const char *path = file_of_dead_holder();
    lf_config *config = make_config(format_text("127.0.0.1:%d", port_reserve()),
                                    ARGV("lease-file", path, "connect-timeout", "100ms"));
    lf_client *client = NULL;
    ck_assert_code(lf_client_open(config, &client), LF_EUNAVAILABLE);
    ck_assert_code(lf_reap(config, path, false), LF_EUNAVAILABLE);
    lf_config_free(config);
    ck_assert_ok(reap(path));
    ck_assert_uint_eq(queue_of("job").count, 0);
}
END_TEST

START_TEST(a_copy_revokes_nothing)
{
    const char *path = new_path();
    lf_lock *lock = hold(open_client_at(etcd->endpoints, ARGV("lease-file", path)), "job");
    const char *copy = new_path();
    file_set_text(copy, file_text(path));
    ck_assert_code(reap(copy), LF_ECONFLICT);
    close_client(open_client_at(etcd->endpoints, ARGV("lease-file", copy)));
    ck_assert_ok(lf_lock_release(lock));
}
END_TEST

static void overwrite(const char *path, const char *text, size_t size)
{
    FILE *file = fopen(path, "we");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(text, 1, size, file), size);
    ck_assert_int_eq(fclose(file), 0);
}

START_TEST(a_record_with_any_byte_changed_or_missing_revokes_nothing)
{
    const char *path = file_of_dead_holder();
    const char *record = file_text(path);
    const size_t size = strlen(record);
    char *changed = harness_alloc(size + 1);
    for (size_t i = 0; i < size; i++) {
        memcpy(changed, record, size + 1);
        changed[i] = record[i] == '1' ? '2' : '1';
        overwrite(path, changed, size);
        const int code = reap(path);
        ck_assert_msg(code == LF_ECORRUPT || code == LF_ECONFLICT, "%d for %s", code, changed);
        overwrite(path, record, i);
        ck_assert_code(reap(path), i == 0 ? 0 : LF_ECORRUPT);
    }
    close_client(open_client_at(etcd->endpoints, ARGV("lease-file", path)));
    ck_assert_uint_eq(queue_of("job").count, 1);
    overwrite(path, record, size);
    ck_assert_ok(reap(path));
    ck_assert_uint_eq(queue_of("job").count, 0);
}
END_TEST

START_TEST(the_same_lease_of_another_cluster_is_not_revoked)
{
    const char *path = file_of_dead_holder();
    const struct cluster *other = cluster_start(NULL);
    const int64_t lease = cluster_grant(other, queue_of("job").at[0].lease, 600);
    ck_assert_code(reap_at(other->endpoints, path), LF_ECONFLICT);
    close_client(open_client_at(other->endpoints, ARGV("lease-file", path)));
    ck_assert_int_gt(cluster_lease_ttl(other, lease), 0);
}
END_TEST

START_TEST(a_file_of_another_kind_is_refused_and_left_alone)
{
    const char *path = new_path();
    ck_assert_code(reap(path), LF_ENOTFOUND);
    file_set_text(path, "1234\n");
    ck_assert_contains(open_failure(etcd->endpoints, ARGV("lease-file", path), LF_EINVAL), path);
    ck_assert_code(reap(path), LF_ECORRUPT);
    ck_assert_str_eq(file_text(path), "1234\n");

    const char *fifo = new_path();
    ck_assert_int_eq(mkfifo(fifo, 0600), 0);
    ck_assert_code(reap(fifo), LF_EINVAL);
    open_failure(etcd->endpoints, ARGV("lease-file", fifo), LF_EINVAL);
    open_failure(etcd->endpoints, ARGV("lease-file", format_text("%s/a/b", scratch_dir())), LF_EIO);
}
END_TEST

START_TEST(each_lease_is_on_record_before_its_first_key_is_sent)
{
    const char *path = new_path();
    const struct remote remote = open_remote(ARGV("lease-file", path));
    struct contender *holder = contender_on(remote.client, "job");
    for (int round = 0; round < 2; round++) {
        proxy_set_trap(remote.link,
                       (struct proxy_trap){PROXY_HOLD_REQUEST, PROXY_RPC_TXN, "job/", 1});
        start_acquire(holder, -1);
        WAIT_UNTIL(proxy_counts(remote.link).trapped == 1);
        const int64_t lease = lf_client_lease(remote.client);
        ck_assert_contains(file_text(path), format_text("lease %016llx ", (long long)lease));
        proxy_heal(remote.link);
        ck_assert_ok(outcome(holder));
        ck_assert(cluster_revoke(etcd, lease));
        expect(holder->journal, LF_EVENT_LOST);
    }
}
END_TEST

START_TEST(a_lease_that_cannot_be_recorded_gets_no_key)
{
    lf_lock *lock =
        new_lock(open_client_at(etcd->endpoints, ARGV("lease-file", new_path())), "job");
    const int64_t revision = cluster_revision(etcd);
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &limit), 0);
    /* Check writes to a file, so nothing is asserted under the limit. */
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, limit.rlim_max});
    const int code = lf_lock_acquire(lock, -1);
    setrlimit(RLIMIT_FSIZE, &limit);
    ck_assert_code(code, LF_EIO);
    ck_assert_contains(lf_last_error(), "lease-file: cannot write");
    ck_assert_int_eq(cluster_revision(etcd), revision);
    ck_assert_ok(lf_lock_acquire(lock, -1));
}
END_TEST

START_TEST(a_close_frees_the_file_although_a_child_lives)
{
    const char *path = new_path();
    lf_client *client = open_client_at(etcd->endpoints, ARGV("lease-file", path));
    if (process_fork() == 0) {
        pause();
        _exit(0);
    }
    ck_assert_int_ge(lf_client_lease_file_fd(client), 0);
    close_client(client);
    open_client_at(etcd->endpoints, ARGV("lease-file", path));
    ck_assert_code(lf_client_lease_file_fd(open_client()), LF_ENOTFOUND);
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("reaping");
    tcase_add_test(tests, a_holder_is_reaped_only_once_it_and_its_child_are_dead);
    tcase_add_test(tests, the_next_client_with_the_file_reaps);
    tcase_add_test(tests, the_record_outlasts_a_client_and_a_reaper_that_cannot_reach_etcd);
    tcase_add_test(tests, a_copy_revokes_nothing);
    tcase_add_test(tests, a_record_with_any_byte_changed_or_missing_revokes_nothing);
    tcase_add_test(tests, the_same_lease_of_another_cluster_is_not_revoked);
    tcase_add_test(tests, a_file_of_another_kind_is_refused_and_left_alone);
    tcase_add_test(tests, each_lease_is_on_record_before_its_first_key_is_sent);
    tcase_add_test(tests, a_lease_that_cannot_be_recorded_gets_no_key);
    tcase_add_test(tests, a_close_frees_the_file_although_a_child_lives);
    return test_run();
}
