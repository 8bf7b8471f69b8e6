/* A transport is a guest in someone's process. */
#include "driver.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define FDS_CHECKED 256
#define WAKE_ROUNDS 2000

static struct cluster *cluster;

static void start_cluster(void)
{
    cluster = cluster_start(NULL);
}

START_TEST(proxy_variables_are_ignored)
{
    struct proxy *proxy = proxy_start(0);
    for (const char *const *name = ARGV("http_proxy", "https_proxy", "grpc_proxy", "all_proxy");
         *name; name++) {
        setenv(*name, proxy_endpoint(proxy), 1);
    }
    struct transport_driver *driver = driver_open(cluster->endpoints);
    ck_assert_outcome(driver_run(driver, get_op("key")), ETCD_OK);
    ck_assert_int_eq(proxy_counts(proxy).accepted, 0);
    driver_close(driver);
}
END_TEST

START_TEST(descriptors_close_on_exec)
{
    bool open_before[FDS_CHECKED];
    for (int fd = 0; fd < FDS_CHECKED; fd++) {
        open_before[fd] = fcntl(fd, F_GETFD) >= 0;
    }
    struct transport_driver *driver = driver_open(cluster->endpoints);
    ck_assert_int_eq(driver_watch(driver, "key")->times_created, 1);
    ck_assert_outcome(driver_run(driver, get_op("key")), ETCD_OK);
    for (int fd = 0; fd < FDS_CHECKED; fd++) {
        ck_assert_msg(open_before[fd] || fcntl(fd, F_GETFD) != 0, "%d survives exec", fd);
    }
    driver_close(driver);
    for (int fd = 0; fd < FDS_CHECKED; fd++) {
        ck_assert_msg(open_before[fd] || fcntl(fd, F_GETFD) != 0, "%d was left behind", fd);
    }
}
END_TEST

START_TEST(a_failed_handshake_prints_nothing)
{
    const struct cluster *secure = cluster_start(&(struct cluster_options){.tls = true});
    const char *path = format_text("%s/stderr", scratch_dir());
    const int saved = dup(STDERR_FILENO);
    ck_assert_int_ge(dup2(open(path, O_WRONLY | O_CREAT, 0600), STDERR_FILENO), 0);
    struct transport_driver *driver = driver_open(secure->endpoints);
    ck_assert_outcome(driver_run(driver, get_op("key")), ETCD_TLS_FAILED);
    driver_close(driver);
    dup2(saved, STDERR_FILENO);
    ck_assert_str_eq(file_text(path), "");
}
END_TEST

START_TEST(an_ipv6_address_works)
{
    const struct cluster *own = cluster_start(&(struct cluster_options){.ipv6 = true, .tls = true});
    struct transport_driver *driver =
        driver_open_tls(own->endpoints, own->cacert, (struct certificate){0});
    ck_assert_outcome(driver_run(driver, get_op("key")), ETCD_OK);
    driver_close(driver);
}
END_TEST

START_TEST(a_host_name_works)
{
    struct transport_driver *driver =
        driver_open(format_text("http://localhost:%d", cluster->members[0].port));
    ck_assert_outcome(driver_run(driver, get_op("key")), ETCD_OK);
    driver_close(driver);
}
END_TEST

struct relay {
    struct transport *transport;
    atomic_int posted;
    atomic_int seen;
};

static void *post_and_wake(void *context)
{
    struct relay *relay = context;
    for (int round = 1; round <= WAKE_ROUNDS; round++) {
        atomic_store(&relay->posted, round);
        relay->transport->wake(relay->transport);
        while (round % 2 && atomic_load(&relay->seen) < round) {
            usleep(1);
        }
    }
    return NULL;
}

/* A lost wake would leave the wait without end. */
START_TEST(no_wake_is_lost)
{
    struct transport_driver *driver = driver_open(cluster->endpoints);
    struct relay relay = {.transport = driver->transport};
    relay.transport->wake(relay.transport);
    relay.transport->wait(relay.transport, -1);

    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, post_and_wake, &relay), 0);
    while (atomic_load(&relay.seen) < WAKE_ROUNDS) {
        relay.transport->wait(relay.transport, -1);
        atomic_store(&relay.seen, atomic_load(&relay.posted));
    }
    pthread_join(thread, NULL);

    relay.transport->wait(relay.transport, 0);
    const int64_t began_ms = now_ms();
    relay.transport->wait(relay.transport, 50);
    ck_assert_int_ge(now_ms() - began_ms, 49);
    relay.transport->wake(relay.transport);
    driver_close(driver);
}
END_TEST

/* Gives 0 if a child could open a transport and read with it, or else the negated code. */
static int read_in_child(void)
{
    const pid_t child = process_fork();
    if (child == 0) {
        struct transport_driver *driver =
            driver_new(cluster->endpoints, NULL, (struct certificate){0});
        const int code = driver_try_open(driver);
        _exit(code ? -code : driver_run(driver, get_op("key")).outcome == ETCD_OK ? 0 : 100);
    }
    return process_wait(child);
}

START_TEST(a_forked_child_opens_a_transport_of_its_own)
{
    struct transport_driver *driver = driver_open(cluster->endpoints);
    ck_assert_outcome(driver_run(driver, get_op("key")), ETCD_OK);
    ck_assert_int_eq(read_in_child(), 0);
    ck_assert_outcome(driver_run(driver, get_op("key")), ETCD_OK);
    driver_close(driver);
    ck_assert_int_eq(read_in_child(), 0);
}
END_TEST

static void *open_read_and_close(void *context)
{
    atomic_int *successes = context;
    for (int round = 0; round < 10; round++) {
        struct transport_driver *driver = driver_open(cluster->endpoints);
        *successes += driver_run(driver, get_op("key")).outcome == ETCD_OK;
        driver_close(driver);
    }
    return NULL;
}

START_TEST(transports_come_and_go_on_several_threads)
{
    atomic_int successes = 0;
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, open_read_and_close, &successes), 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
    }
    ck_assert_int_eq(successes, 40);
}
END_TEST

void add_host_tests(void)
{
    TCase *tests = test_case("host");
    tcase_add_unchecked_fixture(tests, start_cluster, NULL);
    tcase_add_test(tests, proxy_variables_are_ignored);
    tcase_add_test(tests, descriptors_close_on_exec);
    tcase_add_test(tests, a_failed_handshake_prints_nothing);
    tcase_add_test(tests, an_ipv6_address_works);
    tcase_add_test(tests, a_host_name_works);
    tcase_add_test(tests, no_wake_is_lost);
    tcase_add_test(tests, a_forked_child_opens_a_transport_of_its_own);
    tcase_add_test(tests, transports_come_and_go_on_several_threads);
}
