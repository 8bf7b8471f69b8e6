/* An endpoint whose name has several addresses. */
#include "driver.h"

#include "harness/resolver.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#define FIRST "127.0.0.2"
#define SECOND "127.0.0.3"
#define ETCD "127.0.0.1"

/* Long enough to look up a name and dial on a busy machine, though libcurl gives an address only
 * half of it. */
#define PING_TIMEOUT_MS 2000

static struct cluster *cluster;

static void start_cluster(void)
{
    cluster = cluster_start(NULL);
}

static struct transport_driver *open_name(const char *const *addresses)
{
    resolver_set_addresses(addresses);
    return driver_open(format_text("http://etcd.test:%d", cluster->members[0].port));
}

static struct proxy *proxy_at(const char *address)
{
    return proxy_start_at(address, cluster->members[0].port, cluster->members[0].port);
}

/* The kernel drops SYNs for a listener whose queue is full. */
static void drop_syns_at(const char *address)
{
    const struct sockaddr_in own = {.sin_family = AF_INET,
                                    .sin_port = htons((uint16_t)cluster->members[0].port),
                                    .sin_addr = {inet_addr(address)}};
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    const int filler = socket(AF_INET, SOCK_STREAM, 0);
    const int yes = 1;
    ck_assert(listener >= 0 && filler >= 0);
    ck_assert_int_eq(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes), 0);
    ck_assert_int_eq(bind(listener, (const struct sockaddr *)&own, sizeof own), 0);
    ck_assert_int_eq(listen(listener, 0), 0);
    ck_assert_int_eq(connect(filler, (const struct sockaddr *)&own, sizeof own), 0);
}

static enum etcd_outcome get_within(struct transport_driver *driver, int timeout_ms)
{
    driver->route.timeout_ms = timeout_ms;
    return driver_run(driver, get_op("key")).outcome;
}

static struct answer *send_patient_call(struct transport_driver *driver)
{
    driver->route.timeout_ms = 3600 * 1000;
    return driver_send(driver, lone_request(get_op("key")));
}

/* The first address is silent from the start, or falls silent in use. */
START_TEST(a_timeout_moves_new_calls_to_the_next_address_while_an_old_call_waits)
{
    struct proxy *first = proxy_at(FIRST);
    struct transport_driver *driver = open_name(ARGV(FIRST, ETCD));
    if (_i) {
        ck_assert_int_eq(get_within(driver, PATIENCE_MS), ETCD_OK);
    }
    proxy_hold(first, PROXY_BOTH);
    const struct answer *old = send_patient_call(driver);
    ck_assert_int_ne(get_within(driver, PING_TIMEOUT_MS), ETCD_OK);
    ck_assert_int_eq(get_within(driver, PATIENCE_MS), ETCD_OK);
    ck_assert_int_eq(driver_watch(driver, "key")->times_created, 1);

    ck_assert(!old->done);
    proxy_heal(first);
    DRIVE_UNTIL(driver, old->done);
    ck_assert_outcome(old->reply, ETCD_OK);
    driver_close(driver);
}
END_TEST

START_TEST(an_address_that_drops_syns_costs_at_most_one_timeout)
{
    drop_syns_at(FIRST);
    struct transport_driver *driver = open_name(ARGV(FIRST, ETCD));
    const struct answer *old = send_patient_call(driver);
    const enum etcd_outcome outcome = get_within(driver, PING_TIMEOUT_MS);
    /* Without a timeout, nothing tells the caller to send the old call again. */
    if (outcome == ETCD_OK) {
        DRIVE_UNTIL(driver, old->done);
        ck_assert_outcome(old->reply, ETCD_OK);
    }
    ck_assert_int_eq(driver_watch(driver, "key")->times_created, 1);
    ck_assert_int_eq(get_within(driver, PATIENCE_MS), ETCD_OK);
    driver_close(driver);
}
END_TEST

START_TEST(each_address_has_its_turn_and_then_the_first_has_another)
{
    struct proxy *proxies[] = {proxy_at(FIRST), proxy_at(SECOND)};
    /* Nothing listens on the address in the middle. */
    struct transport_driver *driver = open_name(ARGV(FIRST, "127.0.0.4", SECOND));
    for (size_t i = 0; i < 2; i++) {
        proxy_black_hole(proxies[i]);
        ck_assert_int_ne(get_within(driver, PING_TIMEOUT_MS), ETCD_OK);
        WAIT_UNTIL(proxy_counts(proxies[i]).accepted == 1);
    }
    proxy_heal(proxies[0]);
    ck_assert_int_eq(get_within(driver, PATIENCE_MS), ETCD_OK);
    driver_close(driver);
}
END_TEST

START_TEST(addresses_are_tried_again_after_one_of_them_dropped_syns)
{
    drop_syns_at(FIRST);
    struct proxy *second = proxy_at(SECOND);
    proxy_black_hole(second);
    struct transport_driver *driver = open_name(ARGV(FIRST, SECOND));
    WAIT_UNTIL(get_within(driver, PING_TIMEOUT_MS) != ETCD_OK && proxy_counts(second).accepted > 0);
    proxy_heal(second);
    WAIT_UNTIL(get_within(driver, PING_TIMEOUT_MS) == ETCD_OK);
    driver_close(driver);
}
END_TEST

/* The first address hangs up, or is a member without a leader. */
START_TEST(an_address_that_cannot_serve_is_left)
{
    struct proxy *first = proxy_at(FIRST);
    if (_i) {
        proxy_answer_error(first, 14, "etcdserver: no leader");
    } else {
        proxy_cut(first);
    }
    struct transport_driver *driver = open_name(ARGV(FIRST, ETCD));
    get_within(driver, PATIENCE_MS);
    ck_assert_int_eq(get_within(driver, PATIENCE_MS), ETCD_OK);
    ck_assert_int_gt(proxy_counts(first).accepted, 0);
    driver_close(driver);
}
END_TEST

START_TEST(the_name_is_resolved_again_after_a_failure)
{
    struct transport_driver *driver = open_name(ARGV(FIRST));
    ck_assert_int_eq(get_within(driver, PATIENCE_MS), ETCD_UNREACHED);
    resolver_set_addresses(ARGV(ETCD));
    const int lookups = resolver_lookups_begun();
    ck_assert_int_eq(get_within(driver, PATIENCE_MS), ETCD_OK);
    ck_assert_int_eq(resolver_lookups_begun(), lookups + 1);
    driver_close(driver);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("addresses");
    tcase_add_checked_fixture(tests, start_cluster, NULL);
    tcase_add_loop_test(
        tests, a_timeout_moves_new_calls_to_the_next_address_while_an_old_call_waits, 0, 2);
    tcase_add_test(tests, an_address_that_drops_syns_costs_at_most_one_timeout);
    tcase_add_test(tests, each_address_has_its_turn_and_then_the_first_has_another);
    tcase_add_test(tests, addresses_are_tried_again_after_one_of_them_dropped_syns);
    tcase_add_loop_test(tests, an_address_that_cannot_serve_is_left, 0, 2);
    tcase_add_test(tests, the_name_is_resolved_again_after_a_failure);
    return test_run();
}
