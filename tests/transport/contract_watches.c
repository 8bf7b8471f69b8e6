#include "driver.h"

#define MANY_WATCHES 1000
#define CONNECTIONS_MAX 64

static struct cluster *cluster;
static struct transport_driver *driver;

static void start_cluster(void)
{
    cluster = cluster_start(NULL);
}

static void open_driver(void)
{
    driver = driver_open(cluster->endpoints);
}

static void close_driver(void)
{
    driver_close(driver);
}

START_TEST(a_watch_reports_what_follows_its_creation)
{
    const int64_t before = cluster_put(cluster, "one", "before", 0);
    const struct watcher *watcher = driver_watch(driver, "one");
    ck_assert_int_eq(watcher->created_at, before);
    cluster_put(cluster, "one-other", "", 0);
    const int64_t after = cluster_put(cluster, "one", "after", 0);
    cluster_delete(cluster, "one");

    DRIVE_UNTIL(driver, watcher->event_count == 2);
    ck_assert(!watcher->events[0].deleted);
    ck_assert_str_eq(watcher->events[0].kv.value.data, "after");
    ck_assert_int_eq(watcher->events[0].kv.create_revision, before);
    ck_assert_int_eq(watcher->events[0].kv.mod_revision, after);
    ck_assert(watcher->events[1].deleted);
    ck_assert_str_eq(watcher->events[1].kv.key.data, "one");
    ck_assert_int_eq(watcher->events[1].kv.mod_revision, after + 1);
}
END_TEST

START_TEST(a_range_of_deletes_comes_in_whole_revisions)
{
    const struct watcher *watcher =
        driver_add_watch(driver, (struct etcd_watch_request){bytes_of("gone/"), bytes_of("gone0"),
                                                             .deletes_only = true});
    DRIVE_UNTIL(driver, watcher->times_created);
    const int64_t lease = cluster_grant(cluster, 0, 600);
    cluster_put(cluster, "gone/a", "", lease);
    cluster_put(cluster, "gone/b", "", lease);
    cluster_put(cluster, "gone0", "", lease);
    cluster_revoke(cluster, lease);

    DRIVE_UNTIL(driver, watcher->event_count);
    ck_assert_uint_eq(watcher->event_count, 2);
    ck_assert(watcher->events[0].deleted && watcher->events[1].deleted);
}
END_TEST

START_TEST(a_refused_watch_leaves_the_others_alone)
{
    struct watcher *watchers[MANY_WATCHES];
    for (size_t i = 0; i < MANY_WATCHES; i++) {
        const struct etcd_watch_request request = {bytes_of("m"), bytes_of(i == 50 ? "a" : "n"),
                                                   .deletes_only = false};
        watchers[i] = driver_add_watch(driver, request);
    }
    for (size_t i = 0; i < MANY_WATCHES; i++) {
        DRIVE_UNTIL(driver, watchers[i]->times_created || watchers[i]->error);
        ck_assert_int_eq(watchers[i]->outcome, i == 50 ? ETCD_REJECTED : ETCD_OK);
    }
    ck_assert_contains(watchers[50]->error, "range is empty");
}
END_TEST

static void cancel_watch(struct watcher *watcher)
{
    driver->transport->cancel(driver->transport, watcher->exchange);
}

START_TEST(a_watch_cancelled_at_any_stage_is_silent)
{
    const struct etcd_watch_request request = {.key = bytes_of("cancelled")};
    const struct watcher *kept = driver_watch(driver, "cancelled");
    struct watcher *running = driver_watch(driver, "cancelled");
    struct watcher *in_receiver = driver_watch(driver, "cancelled");
    in_receiver->on_event = cancel_watch;

    cluster_freeze(cluster, 0);
    struct watcher *unanswered = driver_add_watch(driver, request);
    driver->transport->wait(driver->transport, 10);
    struct watcher *unsent = driver_add_watch(driver, request);
    cancel_watch(running);
    cancel_watch(unanswered);
    cancel_watch(unsent);
    cluster_thaw(cluster, 0);

    for (size_t round = 1; round <= 3; round++) {
        ck_assert_outcome(driver_run(driver, put_op("cancelled", "")), ETCD_OK);
        DRIVE_UNTIL(driver, kept->event_count == round && in_receiver->event_count);
    }
    ck_assert_uint_eq(in_receiver->event_count, 1);
    ck_assert_uint_eq(running->event_count + unanswered->event_count + unsent->event_count, 0);
    ck_assert_int_eq(unanswered->times_created + unsent->times_created, 0);
}
END_TEST

static bool all_created(struct watcher *const *watchers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!watchers[i]->times_created) {
            return false;
        }
    }
    return true;
}

/* They come all at once, or one by one, which makes the gateway merge its streams. */
START_TEST(a_thousand_watches_share_few_connections)
{
    static struct watcher *watchers[MANY_WATCHES];
    const int sockets_before = count_sockets();
    int sockets_most = 0;
    for (size_t i = 0; i < MANY_WATCHES; i++) {
        const struct etcd_watch_request request = {bytes_of(format_text("thousand/%zu", i)),
                                                   .deletes_only = true};
        watchers[i] = driver_add_watch(driver, request);
        if (_i == 1 || i == MANY_WATCHES - 1) {
            DRIVE_UNTIL(driver, all_created(watchers, i + 1));
            const int sockets = count_sockets();
            sockets_most = sockets > sockets_most ? sockets : sockets_most;
        }
    }
    ck_assert_int_le(sockets_most - sockets_before,
                     test_on_grpc() ? 1 : CONNECTIONS_MAX - TRANSPORT_CALLS_MAX);

    /* A restarted watch may miss an event, so it is offered one until it takes it. */
    for (size_t i = 1; i < MANY_WATCHES; i += 37) {
        const char *key = format_text("thousand/%zu", i);
        DRIVE_UNTIL(driver, watchers[i]->event_count || !(cluster_put(cluster, key, "", 0) &&
                                                          cluster_delete(cluster, key)));
        ck_assert_str_eq(watchers[i]->events[0].kv.key.data, key);
        ck_assert_uint_eq(watchers[i - 1]->event_count, 0);
    }
    for (size_t i = 0; i < MANY_WATCHES; i++) {
        ck_assert_int_eq(watchers[i]->outcome, ETCD_OK);
        /* Restarts grow with the logarithm of the count. */
        ck_assert_int_le(watchers[i]->times_created, 4);
    }
}
END_TEST

void add_watch_tests(void)
{
    TCase *tests = test_case("watches");
    tcase_add_unchecked_fixture(tests, start_cluster, NULL);
    tcase_add_checked_fixture(tests, open_driver, close_driver);
    tcase_add_test(tests, a_watch_reports_what_follows_its_creation);
    tcase_add_test(tests, a_range_of_deletes_comes_in_whole_revisions);
    tcase_add_test(tests, a_refused_watch_leaves_the_others_alone);
    tcase_add_test(tests, a_watch_cancelled_at_any_stage_is_silent);
    tcase_add_loop_test(tests, a_thousand_watches_share_few_connections, 0, 2);
}
