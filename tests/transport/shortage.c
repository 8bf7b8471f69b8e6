/* A process that is short of descriptors or threads, or whose name lookups hang. */
#include "driver.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define DESCRIPTORS_MAX 128

static struct cluster *cluster;
static atomic_bool lookups_hang;
static atomic_int lookups_begun;

/* Takes the place of libc's for libcurl too. Every name is 127.0.0.1, and no server is asked. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    (void)name;
    lookups_begun++;
    while (lookups_hang) {
        usleep(1000);
    }
    /* A real lookup needs a descriptor for its files and its socket. */
    const int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return EAI_SYSTEM;
    }
    close(fd);
    const union {
        void *symbol;
        __typeof__(getaddrinfo) *function;
    } real = {dlsym(RTLD_NEXT, "getaddrinfo")};
    return real.function ? real.function("127.0.0.1", service, req, pai) : EAI_FAIL;
}

static void start_cluster(void)
{
    cluster = cluster_start(NULL);
}

static struct driver *open_at(const char *host)
{
    return driver_open(format_text("http://%s:%d", host, cluster->members[0].port));
}

/* Descriptors come back one at a time, until the write goes through. */
START_TEST(a_lack_of_descriptors_is_named_and_passes)
{
    struct driver *driver = open_at(_i ? "etcd.test" : "127.0.0.1");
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
    struct driver *driver = open_at("etcd.test");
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
    struct driver *driver = driver_new(cluster->endpoints, NULL, (struct certificate){0});
    char by_name[32];
    snprintf(by_name, sizeof by_name, "etcd.test:%d", cluster->members[0].port);
    const struct endpoint endpoints[] = {{.address = by_name}, driver->endpoint};
    driver->options.endpoints = endpoints;
    driver->options.endpoint_count = COUNT_OF(endpoints);
    ck_assert_int_eq(driver_try_open(driver), 0);

    lookups_hang = true;
    driver->route.timeout_ms = SHORT_TIMEOUT_MS;
    ck_assert_outcome(driver_run(driver, put_op("key", "")), ETCD_UNREACHED);
    driver->route.timeout_ms = PATIENCE_MS;
    const struct answer *stuck = driver_send(driver, lone_request(get_op("key")));
    driver->route.member = 1;
    ck_assert_outcome(driver_run(driver, get_op("key")), ETCD_OK);
    DRIVE_UNTIL(driver, lookups_begun > 0);
    driver_close(driver);
    ck_assert(!stuck->done);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("shortage");
    tcase_add_unchecked_fixture(tests, start_cluster, NULL);
    tcase_add_loop_test(tests, a_lack_of_descriptors_is_named_and_passes, 0, 2);
    tcase_add_test(tests, a_lack_of_threads_is_named_and_passes);
    tcase_add_test(tests, a_lookup_that_hangs_holds_up_no_other_call_and_no_close);
    return test_run();
}
