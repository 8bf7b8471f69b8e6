/* Credential files that change under a running client. */
#include "fixture.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static atomic_int reloads;
static atomic_int warnings;

static void count_record(const lf_log_record *record, void *user)
{
    (void)user;
    reloads += strstr(lf_log_record_message(record), "took new credentials") != NULL;
    warnings += strstr(lf_log_record_message(record), "keeping the old credentials") != NULL;
}

static lf_config *logging_config(const char *const *settings)
{
    lf_config *config = make_config(etcd->endpoints, settings);
    ck_assert_ok(lf_config_set_log(config, LF_LOG_INFO, count_record, NULL));
    return config;
}

static void copy_file(const char *from, const char *to)
{
    file_set_text(to, file_text(from));
}

/* As Kubernetes updates a secret: it fills a new directory, and swaps the link to it. */
static void publish_secret(const char *directory, const struct cluster *issuer)
{
    const char *version = scratch_dir();
    copy_file(issuer->cacert, format_text("%s/ca", version));
    copy_file(issuer->client.cert, format_text("%s/cert", version));
    copy_file(issuer->client.key, format_text("%s/key", version));
    const char *link = format_text("%s/next", directory);
    ck_assert_int_eq(symlink(version, link), 0);
    ck_assert_int_eq(rename(link, format_text("%s/data", directory)), 0);
}

START_TEST(holder_and_waiter_go_on_when_etcd_trusts_only_new_certificates)
{
    struct cluster *issuer = cluster_start(&(struct cluster_options){.tls = true});
    cluster_stop(issuer);
    etcd = cluster_start(&(struct cluster_options){.client_certs = true});
    const char *directory = scratch_dir();
    publish_secret(directory, etcd);
    ck_assert_int_eq(chdir(directory), 0);
    const char *const *files = ARGV("cacert", "data/ca", "cert", "data/cert", "key", "data/key");
    struct contender *holder = holder_on(open_config(logging_config(files)), "job");
    struct contender *waiter = waiter_on(open_config(logging_config(files)), "job");
    ck_assert_int_eq(chdir("/"), 0);

    publish_secret(directory, issuer);
    copy_file(issuer->cacert, etcd->cacert);
    copy_file(issuer->server.cert, etcd->server.cert);
    copy_file(issuer->server.key, etcd->server.key);
    copy_file(issuer->client.cert, etcd->client.cert);
    copy_file(issuer->client.key, etcd->client.key);
    cluster_restart(etcd, 0);

    assert_usable(holder->client, "other");
    ck_assert_ok(release(holder));
    ck_assert_ok(outcome(waiter));
    ck_assert_int_eq(warnings, 0);
}
END_TEST

START_TEST(files_that_are_not_ready_keep_the_old_ones_and_warn_once)
{
    etcd = cluster_start(&(struct cluster_options){.client_certs = true});
    const struct certificate next = cluster_certificate(etcd, "next");
    const char *cert = format_text("%s/cert", scratch_dir());
    const char *key = format_text("%s/key", scratch_dir());
    copy_file(etcd->client.cert, cert);
    copy_file(etcd->client.key, key);
    lf_client *client =
        open_config(logging_config(ARGV("cacert", etcd->cacert, "cert", cert, "key", key)));
    lf_lock *lock = hold(client, "job");

    file_set_text(cert, format_text("%s%.200s", file_text(cert), file_text(next.cert)));
    WAIT_UNTIL(warnings == 1);
    copy_file(next.cert, cert);
    WAIT_UNTIL(warnings == 2);
    ck_assert_int_eq(unlink(key), 0);
    WAIT_UNTIL(warnings == 3);
    /* A read of this would hang. */
    ck_assert_int_eq(mkfifo(key, 0600), 0);
    cluster_restart(etcd, 0);
    assert_usable(client, "other");
    ck_assert_int_eq(reloads, 0);

    const char *ready = format_text("%s.new", key);
    copy_file(next.key, ready);
    ck_assert_int_eq(rename(ready, key), 0);
    WAIT_UNTIL(reloads == 1);
    ck_assert_int_eq(warnings, 3);
    ck_assert_ok(lf_lock_release(lock));
}
END_TEST

START_TEST(the_password_file_of_the_latest_config_is_followed)
{
    etcd = cluster_start(&(struct cluster_options){.auth = CLUSTER_AUTH_SIMPLE});
    cluster_add_user(etcd, "app", "old", "app/");
    const char *path = format_text("%s/password", scratch_dir());
    file_set_text(path, "old\n");
    lf_client *client = open_config(logging_config(ARGV("user", "app:old")));
    lf_lock *lock = hold(client, "app/job");
    lf_config *config = logging_config(ARGV("user", "app", "password-file", path));
    ck_assert_ok(lf_client_reconfigure(client, config));
    lf_config_free(config);

    process_run(
        argv_join(ARGV("sh", "-c", "echo new | \"$@\"", "-"),
                  cluster_etcdctl_argv(etcd, ARGV("user", "passwd", "--interactive=false", "app"))),
        NULL);
    file_set_text(path, "new\n");
    assert_usable(client, "app/other");
    ck_assert_ok(lf_lock_release(lock));
    WAIT_UNTIL(reloads == 1);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("rotation");
    tcase_add_checked_fixture(tests, NULL, close_all);
    tcase_add_test(tests, holder_and_waiter_go_on_when_etcd_trusts_only_new_certificates);
    tcase_add_test(tests, files_that_are_not_ready_keep_the_old_ones_and_warn_once);
    tcase_add_test(tests, the_password_file_of_the_latest_config_is_followed);
    return test_run();
}
