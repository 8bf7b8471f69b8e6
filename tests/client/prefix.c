/* Listing and watching the keys under a prefix. */
#include "fixture.h"

#include <poll.h>
#include <string.h>

/* Writes keys "data/<first>" and on, with five digits, in one revision. */
static void put_keys(lf_client *client, int64_t token, int first, int count)
{
    lf_txn *txn = NULL;
    ck_assert_ok(lf_txn_new(&txn));
    for (int i = first; i < first + count; i++) {
        ck_assert_ok(lf_txn_put(txn, format_text("data/%05d", i), "v", 1));
    }
    ck_assert_ok(lf_txn_commit(txn, client, "job", token));
    lf_txn_free(txn);
}

static void compact(void)
{
    cluster_etcdctl(etcd, ARGV("compact", format_text("%lld", (long long)cluster_revision(etcd))));
}

struct tour {
    void (*after_first_page)(void);
    size_t pages;
    size_t keys;
    int64_t revision;
    const char *last_key;
};

static int visit_page(const lf_result *page, void *user)
{
    struct tour *tour = user;
    ck_assert(tour->pages == 0 || tour->revision == lf_result_revision(page));
    tour->revision = lf_result_revision(page);
    for (size_t i = 0; i < lf_result_count(page); i++) {
        ck_assert(!tour->last_key || strcmp(tour->last_key, lf_result_key(page, i, NULL)) < 0);
        ck_assert_ptr_nonnull(lf_result_value(page, i, NULL));
        tour->last_key = format_text("%s", lf_result_key(page, i, NULL));
        tour->keys++;
    }
    if (tour->pages++ == 0 && tour->after_first_page) {
        tour->after_first_page();
    }
    return 0;
}

static int stop_at_once(const lf_result *page, void *user)
{
    (void)page;
    (void)user;
    return 7;
}

static void change_last_keys(void)
{
    cluster_delete(etcd, "data/00099");
    cluster_put(etcd, "data/a", "v", 0);
    cluster_put(etcd, "data/b", "v", 0);
}

static void change_and_compact(void)
{
    change_last_keys();
    compact();
}

static void break_the_lock(void)
{
    cluster_delete(etcd, queue_of("job").at[0].key);
}

START_TEST(a_listing_shows_one_revision)
{
    lf_client *client = open_client();
    const int64_t token = lf_lock_token(hold(client, "job"));
    struct tour tour = {0};
    ck_assert_ok(lf_kv_list(client, NULL, 0, "data/", visit_page, &tour));
    ck_assert(tour.pages == 1 && tour.keys == 0 && tour.revision == token);

    put_keys(client, token, 0, 100);
    cluster_put(etcd, "data0", "v", 0);
    tour = (struct tour){.after_first_page = change_last_keys};
    ck_assert_ok(lf_kv_list(client, "job", token, "data/", visit_page, &tour));
    ck_assert(tour.pages > 1 && tour.keys == 100);
    ck_assert_str_eq(tour.last_key, "data/00099");
    ck_assert_int_eq(lf_kv_list(client, NULL, 0, "", stop_at_once, NULL), 7);

    tour = (struct tour){.after_first_page = change_and_compact};
    ck_assert_code(lf_kv_list(client, NULL, 0, "data/", visit_page, &tour), LF_ECONFLICT);
    tour = (struct tour){.after_first_page = break_the_lock};
    ck_assert_code(lf_kv_list(client, "job", token, "data/", visit_page, &tour), LF_ESTALE);
}
END_TEST

/* The small keys make the next page ask for too much. */
START_TEST(a_listing_gets_past_values_that_no_reply_could_carry)
{
    lf_client *client = open_client_at(etcd->endpoints, ARGV("connect-timeout", "60s"));
    const int64_t token = lf_lock_token(hold(client, "job"));
    put_keys(client, token, 0, 20);
    put_large_values(client, "job", token, "data/large");
    struct tour tour = {0};
    ck_assert_ok(lf_kv_list(client, "job", token, "data/", visit_page, &tour));
    ck_assert_uint_eq(tour.keys, 56);
}
END_TEST

/* What a watch has reported, in words: "reset", "synced", "failed", and for other events "[" and
 * "]" around each key's "name=value", or "-name" for a deleted one. */
struct prefix_watcher {
    lf_client *client;
    lf_watch *watch;
    const char *story;
    bool counts_only;
    size_t keys;
    size_t resets;
    size_t syncs;
    int64_t revision;
    int code;
};

static void take_keys(struct prefix_watcher *watcher, const lf_result *result)
{
    const bool synced = watcher->syncs == watcher->resets;
    ck_assert(!synced || lf_result_revision(result) > watcher->revision);
    watcher->revision = lf_result_revision(result);
    watcher->keys += lf_result_count(result);
    if (watcher->counts_only) {
        return;
    }
    const char *words = "";
    for (size_t i = 0; i < lf_result_count(result); i++) {
        const char *key = lf_result_key(result, i, NULL) + strlen("data/");
        const char *value = lf_result_value(result, i, NULL);
        words =
            value ? format_text("%s %s=%s", words, key, value) : format_text("%s -%s", words, key);
    }
    watcher->story = format_text("%s [%s ]", watcher->story, words);
}

static void on_watch_event(const lf_event *event, void *user)
{
    struct prefix_watcher *watcher = user;
    const lf_event_type type = lf_event_get_type(event);
    watcher->resets += type == LF_EVENT_RESET;
    watcher->syncs += type == LF_EVENT_SYNCED;
    watcher->code = lf_event_code(event);
    if (type == LF_EVENT_KEYS) {
        take_keys(watcher, lf_event_result(event));
    } else {
        const char *word = type == LF_EVENT_RESET    ? "reset"
                           : type == LF_EVENT_SYNCED ? "synced"
                                                     : "failed";
        watcher->story = format_text("%s %s", watcher->story, word);
    }
}

#define DISPATCH_UNTIL(watcher, condition)                                                         \
    WAIT_UNTIL(lf_client_dispatch((watcher)->client, 0) == 0 && (condition))

/* Returns once it has listed. */
static struct prefix_watcher *watch_data(lf_client *client, const char *lock, int64_t token)
{
    struct prefix_watcher *watcher = harness_alloc(sizeof *watcher);
    *watcher = (struct prefix_watcher){.client = client, .story = ""};
    ck_assert_ok(
        lf_watch_new(client, lock, token, "data/", on_watch_event, watcher, &watcher->watch));
    DISPATCH_UNTIL(watcher, watcher->syncs == 1 || watcher->code != 0);
    return watcher;
}

/* It then forgets the story. */
static void expect_story(struct prefix_watcher *watcher, const char *story)
{
    DISPATCH_UNTIL(watcher, strlen(watcher->story) > strlen(story));
    ck_assert_str_eq(watcher->story + 1, story);
    watcher->story = "";
}

START_TEST(a_watch_lists_and_then_gives_each_revision)
{
    lf_client *client = open_client();
    const int64_t token = lf_lock_token(hold(client, "job"));
    cluster_put(etcd, "data/a", "1", 0);
    struct prefix_watcher *watcher = watch_data(client, NULL, 0);
    expect_story(watcher, "reset [ a=1 ] synced");
    cluster_put(etcd, "data0", "other", 0);
    put_keys(client, token, 0, 2);
    cluster_delete(etcd, "data/a");
    cluster_put(etcd, "data/b", "", 0);
    expect_story(watcher, "[ 00000=v 00001=v ] [ -a ] [ b= ]");
    close_client(client);
    lf_watch_free(watcher->watch);
}
END_TEST

START_TEST(a_watch_misses_and_repeats_nothing_when_its_link_breaks)
{
    lf_client *writer = open_client();
    const int64_t token = lf_lock_token(hold(writer, "job"));
    struct proxy *links[] = {proxy_start(etcd->members[0].port),
                             proxy_start(etcd->members[0].port)};
    const char *both = format_text("%s,%s", proxy_endpoint(links[0]), proxy_endpoint(links[1]));
    struct prefix_watcher *watcher = watch_data(open_client_at(both, NULL), NULL, 0);
    watcher->counts_only = true;
    for (int round = 0; round < 12; round++) {
        if (round % 3 == 0) {
            proxy_hold(links[round % 2], PROXY_REPLIES);
        }
        put_keys(writer, token, round * 100, 100);
        proxy_cut(links[round % 2]);
        proxy_heal(links[1 - round % 2]);
        DISPATCH_UNTIL(watcher, round % 2 == 0 || watcher->revision == cluster_revision(etcd));
    }
    ck_assert_uint_eq(watcher->keys, 1200);
    ck_assert_uint_eq(watcher->resets, 1);
    lf_watch_free(watcher->watch);
}
END_TEST

/* The delete is at the very revision of the compaction, which some releases of etcd lose. */
START_TEST(a_watch_starts_over_after_a_compaction)
{
    const struct remote remote = open_remote(NULL);
    cluster_put(etcd, "data/a", "1", 0);
    cluster_put(etcd, "data/b", "1", 0);
    struct prefix_watcher *watcher = watch_data(remote.client, NULL, 0);
    expect_story(watcher, "reset [ a=1 b=1 ] synced");
    proxy_black_hole(remote.link);
    cluster_delete(etcd, "data/a");
    compact();
    proxy_cut(remote.link);
    proxy_heal(remote.link);
    expect_story(watcher, "reset [ b=1 ] synced");
    cluster_put(etcd, "data/c", "1", 0);
    expect_story(watcher, "[ c=1 ]");
    lf_watch_free(watcher->watch);
}
END_TEST

START_TEST(a_watch_starts_over_after_a_restore)
{
    struct cluster *own = cluster_start(NULL);
    cluster_put(own, "data/a", "1", 0);
    const char *snapshot = cluster_snapshot(own);
    cluster_put(own, "data/a", "2", 0);
    struct prefix_watcher *watcher =
        watch_data(open_client_at(own->endpoints, ARGV("ttl", SHORT_TTL)), NULL, 0);
    expect_story(watcher, "reset [ a=2 ] synced");
    cluster_restore(own, snapshot, false);
    expect_story(watcher, "reset [ a=1 ] synced");
    lf_watch_free(watcher->watch);
}
END_TEST

START_TEST(a_watch_that_is_not_dispatched_pauses_and_loses_nothing)
{
    lf_client *writer = open_client_at(etcd->endpoints, ARGV("connect-timeout", "60s"));
    const int64_t token = lf_lock_token(hold(writer, "job"));
    lf_client *client = open_client_at(etcd->endpoints, ARGV("ttl", "6s"));
    const lf_lock *lock = hold(client, "other");
    struct prefix_watcher *watcher = watch_data(client, NULL, 0);
    watcher->counts_only = true;
    const size_t size = LF_WATCH_BUFFER_BYTES / 8;
    const char *value = harness_alloc(size);
    for (int i = 0; i < 24; i++) {
        ck_assert_ok(lf_kv_put(writer, "job", token, "data/large", value, size));
        /* This does not dispatch. It gives the watch the time to take what it would. */
        char *none = NULL;
        ck_assert_code(lf_kv_get(watcher->client, NULL, 0, "none", &none, NULL), LF_ENOTFOUND);
    }
    await_renewals(client, 1);
    ck_assert(lf_lock_held(lock));
    ck_assert_ok(lf_client_dispatch(watcher->client, 0));
    ck_assert_uint_lt(watcher->keys, 24);
    DISPATCH_UNTIL(watcher, watcher->revision == cluster_revision(etcd));
    ck_assert(watcher->keys == 24 && watcher->resets == 1);
    lf_watch_free(watcher->watch);
}
END_TEST

START_TEST(a_watch_ends_with_its_hold)
{
    lf_client *holder = open_client();
    lf_lock *lock = hold(holder, "job");
    const int64_t token = lf_lock_token(lock);
    lf_client *client = _i ? open_client_at(etcd->endpoints, ARGV("ttl", SHORT_TTL)) : holder;
    struct prefix_watcher *watcher = watch_data(client, "job", token);
    expect_story(watcher, "reset [ ] synced");
    cluster_put(etcd, "data/a", "1", 0);
    if (client == holder) {
        /* The change is due when the hold ends, and is dropped. */
        WAIT_UNTIL(poll(&(struct pollfd){.fd = lf_client_fd(client), .events = POLLIN}, 1, 0) == 1);
    } else {
        expect_story(watcher, "[ a=1 ]");
    }
    ck_assert_ok(lf_lock_release(lock));
    expect_story(watcher, "failed");
    ck_assert_code(watcher->code, LF_ESTALE);
    lf_watch_free(watcher->watch);

    watcher = watch_data(client, "job", token);
    expect_story(watcher, "failed");
    ck_assert_code(watcher->code, LF_ESTALE);
    lf_watch_free(watcher->watch);
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("prefix");
    tcase_add_test(tests, a_listing_shows_one_revision);
    tcase_add_test(tests, a_listing_gets_past_values_that_no_reply_could_carry);
    tcase_add_test(tests, a_watch_lists_and_then_gives_each_revision);
    tcase_add_test(tests, a_watch_misses_and_repeats_nothing_when_its_link_breaks);
    tcase_add_test(tests, a_watch_starts_over_after_a_compaction);
    tcase_add_test(tests, a_watch_starts_over_after_a_restore);
    tcase_add_test(tests, a_watch_that_is_not_dispatched_pauses_and_loses_nothing);
    tcase_add_loop_test(tests, a_watch_ends_with_its_hold, 0, 2);
    return test_run();
}
