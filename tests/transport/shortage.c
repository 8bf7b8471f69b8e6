/* A process that is short of descriptors or threads, lacks a trust store, or whose name lookups
 * hang. */
#include "driver.h"

#include "harness/resolver.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define DESCRIPTORS_MAX 128

static struct cluster *cluster;

static bool hides_certificates;

/* Takes the place of libc's, for OpenSSL. Its name in C differs from that in the program, because
 * some builds turn fopen into this very function. */
FILE *open_unless_hidden(const char *path, const char *mode) __asm__("fopen64");
FILE *open_unless_hidden(const char *path, const char *mode)
{
    const union {
        void *symbol;
        __typeof__(fopen) *function;
    } real = {dlsym(RTLD_NEXT, "fopen64")};
    if (!real.function || (hides_certificates && strstr(path, "cert"))) {
        errno = ENOENT;
        return NULL;
    }
    return real.function(path, mode);
}

static void start_cluster(void)
{
    cluster = cluster_start(NULL);
}

static struct transport_driver *open_at(const char *host)
{
    return driver_open(format_text("http://%s:%d", host, cluster->members[0].port));
}

/* Descriptors come back one at a time, until the write goes through. */
START_TEST(a_lack_of_descriptors_is_named_and_passes)
{
    struct transport_driver *driver = open_at(_i ? "etcd.test" : "127.0.0.1");
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = DESCRIPTORS_MAX;
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
    int taken[DESCRIPTORS_MAX];
    size_t count = 0;
    while ((taken[count] = dup(STDERR_FILENO)) >= 0) {
        count++;
    }
    const enum etcd_outcome of_watch = driver_watch(driver, "key")->outcome;
    struct etcd_reply reply;
    int failures = 0;
    while ((reply = driver_run(driver, put_op("key", ""))).outcome == ETCD_NO_RESOURCES &&
           strcmp(reply.error, "out of file descriptors") == 0 && count > 0) {
        failures++;
        close(taken[--count]);
    }
    while (count > 0) {
        close(taken[--count]);
    }
    ck_assert_outcome(reply, ETCD_OK);
    ck_assert_int_eq(of_watch, ETCD_NO_RESOURCES);
    ck_assert_int_eq(failures, _i ? 3 : 1);
    driver_close(driver);
}
END_TEST

START_TEST(a_lack_of_threads_is_named_and_passes)
{
    struct transport_driver *driver = open_at("etcd.test");
    pthread_attr_t usual;
    pthread_attr_t impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, SIZE_MAX / 4);
    ck_assert_int_eq(pthread_setattr_default_np(&impossible), 0);
    const struct etcd_reply reply = driver_run(driver, put_op("key", ""));
    pthread_setattr_default_np(&usual);
    ck_assert_contains(ck_assert_outcome(reply, ETCD_NO_RESOURCES).error, "out of threads");
    ck_assert_outcome(driver_run(driver, put_op("key", "")), ETCD_OK);
    driver_close(driver);
}
END_TEST

START_TEST(a_lookup_that_hangs_holds_up_no_other_call_and_no_close)
{
    struct transport_driver *driver = driver_new(cluster->endpoints, NULL, (struct certificate){0});
    char by_name[32];
    snprintf(by_name, sizeof by_name, "etcd.test:%d", cluster->members[0].port);
    const struct endpoint endpoints[] = {{.address = by_name}, driver->endpoint};
    driver->options.endpoints = endpoints;
    driver->options.endpoint_count = COUNT_OF(endpoints);
    ck_assert_int_eq(driver_try_open(driver), 0);

    resolver_set_hanging(true);
    driver->route.timeout_ms = SHORT_TIMEOUT_MS;
    ck_assert_outcome(driver_run(driver, put_op("key", "")), ETCD_UNREACHED);
    driver->route.timeout_ms = PATIENCE_MS;
    const struct answer *stuck = driver_send(driver, lone_request(get_op("key")));
    driver->route.member = 1;
    ck_assert_outcome(driver_run(driver, get_op("key")), ETCD_OK);
    DRIVE_UNTIL(driver, resolver_lookups_begun() > 0);
    driver_close(driver);
    ck_assert(!stuck->done);
}
END_TEST

START_TEST(a_missing_trust_store_is_named)
{
    const struct cluster *secure = cluster_start(&(struct cluster_options){.tls = true});
    struct transport_driver *driver = driver_open(secure->endpoints);
    hides_certificates = true;
    ck_assert_contains(ck_assert_outcome(driver_run(driver, get_op("key")), ETCD_TLS_FAILED).error,
                       "the system's trust store is missing");
    driver_close(driver);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("shortage");
    tcase_add_unchecked_fixture(tests, start_cluster, NULL);
    tcase_add_loop_test(tests, a_lack_of_descriptors_is_named_and_passes, 0, 2);
    tcase_add_test(tests, a_lack_of_threads_is_named_and_passes);
    tcase_add_test(tests, a_lookup_that_hangs_holds_up_no_other_call_and_no_close);
    tcase_add_test(tests, a_missing_trust_store_is_named);
    return test_run();
}
