/* Listing requests, and stray keys. */
#include "fixture.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ODD_LEASE ((INT64_C(1) << 53) + 1)

/* Appends "name position/length" and a star for a holder, or a stray key. */
static int summarize(const lf_request *request, void *summary)
{
    const char **text = summary;
    *text = format_text("%s%s%s %zu/%zu%s", *text, **text ? ", " : "", lf_request_name(request),
                        lf_request_position(request), lf_request_queue_length(request),
                        lf_request_holds(request)   ? "*"
                        : lf_request_stray(request) ? lf_request_key(request, NULL)
                                                    : "");
    return 0;
}

static const char *list(lf_client *client, const char *prefix)
{
    const char *summary = "";
    ck_assert_ok(lf_list(client, prefix, summarize, &summary));
    return summary;
}

static const char *list_lock(lf_client *client, const char *name)
{
    const char *summary = "";
    ck_assert_ok(lf_list_lock(client, name, summarize, &summary));
    return summary;
}

/* Stores a request as another client would, and gives its revision. */
static int64_t put_request(const char *name, int64_t lease, const char *suffix)
{
    if (cluster_lease_ttl(etcd, lease) < 0) {
        cluster_grant(etcd, lease, 600);
    }
    return cluster_put(etcd, format_text("%s/%" PRIx64 "%s", name, lease, suffix), "v", lease);
}

/* Writes `count` keys, from the prefix followed by 0, in txns of 128. */
static void put_many_keys(const char *prefix, const char *suffix, int count, int64_t lease)
{
    for (int first = 0; first < count; first += 128) {
        char *body = NULL;
        size_t size = 0;
        FILE *stream = open_memstream(&body, &size);
        fputs("{\"success\":[", stream);
        for (int i = first; i < first + 128 && i < count; i++) {
            char key[128];
            const int length = snprintf(key, sizeof key, "%s%d%s", prefix, i, suffix);
            fprintf(stream, "%s{\"request_put\":{\"key\":\"%s\",\"lease\":\"%" PRId64 "\"}}",
                    i > first ? "," : "", base64_text(key, (size_t)length), lease);
        }
        fputs("]}", stream);
        fclose(stream);
        ck_assert_contains(cluster_post(etcd, "/v3/kv/txn", body), "succeeded");
        free(body);
    }
}

static int check_details(const lf_request *request, void *lock)
{
    size_t size = 0;
    const char *value = lf_request_value(request, &size);
    const int64_t remaining_s = lf_request_lease_remaining_s(request);
    if (lf_request_position(request) == 0) {
        char host[256];
        ck_assert_int_eq(gethostname(host, sizeof host), 0);
        ck_assert_str_eq(lf_request_host(request), host);
        ck_assert_int_eq(lf_request_pid(request), getpid());
        ck_assert_str_eq(lf_request_label(request), "night \"shift\"\033");
        ck_assert_int_le(llabs(lf_request_since_unix_ms(request) / 1000 - time(NULL)), 120);
        ck_assert_int_eq(lf_request_revision(request), lf_lock_token(lock));
        ck_assert_int_eq(lf_request_mode(request), LF_MODE_EXCLUSIVE);
        ck_assert(remaining_s > 20 && remaining_s <= 60);
        return 0;
    }
    ck_assert(!lf_request_host(request) && !lf_request_label(request) && !lf_request_pid(request));
    ck_assert(size == 1 && strcmp(value, "v") == 0);
    ck_assert_int_eq(lf_request_lease(request), ODD_LEASE);
    ck_assert_int_eq(lf_request_mode(request), LF_MODE_COUNTED);
    ck_assert_int_eq(lf_request_permits(request), 7);
    ck_assert_int_gt(remaining_s, 60);
    return 42;
}

START_TEST(a_request_tells_who_asks_and_the_visitor_can_stop)
{
    lf_client *client = open_client_at(etcd->endpoints, ARGV("label", "night \"shift\"\033"));
    lf_lock *lock = hold(client, "job");
    put_request("job", ODD_LEASE, "-1-c7");
    put_request("job", ODD_LEASE, "-2-s");
    ck_assert_int_eq(lf_list(client, NULL, check_details, lock), 42);
}
END_TEST

START_TEST(holders_follow_the_rules_of_admission)
{
    for (const char *const *key = ARGV("-9-s", "-8-s", "-7", "-6-s"); *key; key++) {
        put_request("read", 0x11, *key);
    }
    for (const char *const *key = ARGV("-3-c2", "-2-c2", "-1-c2"); *key; key++) {
        put_request("pool", 0x11, *key);
    }
    ck_assert_str_eq(list(open_client(), ""), "pool 0/3*, pool 1/3*, pool 2/3, "
                                              "read 0/4*, read 1/4*, read 2/4, read 3/4");
}
END_TEST

START_TEST(nested_locks_amid_a_queue_do_not_split_it)
{
    lf_client *client = open_client();
    put_request("a", 0x71, "");
    put_request("a/5", 0x11, "");
    put_request("a/5/x", 0x11, "");
    put_request("a", 0x11, "");
    put_request("a/0", 0x11, "");
    put_request("a-", 0x11, "");
    put_request("ab", 0x11, "");
    put_request("\xff\xff", 0x11, "");
    ck_assert_str_eq(list(client, "a"),
                     "a- 0/1*, a/0 0/1*, a/5/x 0/1*, a/5 0/1*, a 0/2*, a 1/2, ab 0/1*");
    ck_assert_str_eq(list(client, "a/"), "a/0 0/1*, a/5/x 0/1*, a/5 0/1*");
    ck_assert_str_eq(list(client, "a/7"), "");
    ck_assert_str_eq(list(client, "\xff"), "\xff\xff 0/1*");
    put_many_keys("a/3/", "", 2500, 0);
    ck_assert_str_eq(list_lock(client, "a"), "a 0/2*, a 1/2");
    ck_assert_str_eq(list_lock(client, "missing"), "");
}
END_TEST

START_TEST(a_stray_key_blocks_but_is_named_and_can_be_broken)
{
    lf_client *client = open_client();
    put_request("job", 0x11, "");
    cluster_put(etcd, "plain", "v", 0);
    cluster_put(etcd, "users/11", "no lease", 0);
    cluster_put(etcd, "users/12", "another lease", 0x11);
    const int64_t data = cluster_put(etcd, "billing/config", "v", 0x11);
    cluster_put(etcd, "billing/alias", "v", 0);
    put_request("billing", 0x11, "");
    ck_assert_str_eq(list(client, ""), "billing 0/2billing/config, billing 1/2, job 0/1*");
    ck_assert_str_eq(list_lock(client, "users"), "users 0/2users/11, users 1/2users/12");

    const char *named = "stray key \"billing/config\"";
    ck_assert_code(lf_lock_acquire(new_lock(client, "billing"), 0), LF_EBUSY);
    ck_assert_contains(lf_last_error(), named);
    ck_assert_code(lf_leader_get(client, "billing", NULL, NULL, NULL), LF_ENOTFOUND);
    ck_assert_contains(lf_last_error(), named);
    ck_assert_code(lf_leader_get(client, "users", NULL, NULL, NULL), LF_ENOTFOUND);
    ck_assert_int_eq(expect(observe(client, "users"), LF_EVENT_LEADER)->token, 0);
    ck_assert_code(lf_kv_put(client, "billing", data, "ledger", "", 0), LF_ESTALE);
    ck_assert_code(lf_break(client, "billing", data + 3), LF_ESTALE);
    ck_assert_contains(lf_last_error(), named);
    ck_assert_ok(lf_break(client, "billing", data));
    ck_assert_ptr_null(cluster_get(etcd, "billing/config"));
}
END_TEST

/* A listing that fetched these values would pass the limit on a reply's size. */
START_TEST(large_ordinary_values_stay_in_etcd)
{
    lf_client *client = open_client();
    const int64_t token = lf_lock_token(hold(client, "loader"));
    put_large_values(client, "loader", token, "blobs/7f3a9c0b123456");
    ck_assert_str_eq(list(client, ""), "loader 0/1*");
    ck_assert_ptr_null(strchr(list_lock(client, "blobs"), '*'));
}
END_TEST

/* With this TTL, the first attempt gets half a second. */
START_TEST(a_slow_reply_arrives_within_the_connect_timeout)
{
    put_request("job", 0x11, "");
    struct proxy *link = proxy_start(etcd->members[0].port);
    lf_client *client = open_client_at(proxy_endpoint(link), ARGV("ttl", "2s"));
    proxy_delay(link, PROXY_REPLIES, 600);
    ck_assert_str_eq(list(client, ""), "job 0/1*");
    proxy_heal(link);
}
END_TEST

struct listing_counts {
    int requests;
    int holders;
    size_t most_heap;
    bool compacts;
};

static int count_request(const lf_request *request, void *user)
{
    struct listing_counts *counts = user;
    if (counts->requests++ % 1000 == 0) {
        const struct mallinfo2 heap = mallinfo2();
        const size_t used = heap.uordblks + heap.hblkhd;
        counts->most_heap = used > counts->most_heap ? used : counts->most_heap;
    }
    if (counts->compacts && counts->requests == 1) {
        cluster_compact(etcd, cluster_put(etcd, "unrelated", "v", 0));
    }
    counts->holders += lf_request_holds(request) && lf_request_lease_remaining_s(request) > 0;
    return 0;
}

START_TEST(a_compaction_does_not_end_a_listing)
{
    put_request("z", 0x11, "");
    put_many_keys("lock", "/11", 2200, 0x11);
    put_many_keys("queue/11-", "", 2200, 0x11);
    struct listing_counts counts = {.compacts = true};
    ck_assert_ok(lf_list(open_client(), "", count_request, &counts));
    ck_assert_int_eq(counts.requests, 4401);
    ck_assert_int_eq(counts.holders, 2202);
}
END_TEST

/* The heap is measured only without a sanitizer, whose allocator reports nothing to mallinfo2. */
START_TEST(a_hundred_thousand_keys_take_little_memory)
{
    put_request("z", 0x11, "");
    put_many_keys("lock", "/11", 20000, 0x11);
    put_many_keys("users/", "", 80000, 0);
    lf_client *client = open_client();
    const struct mallinfo2 before = mallinfo2();
    struct listing_counts counts = {0};
    ck_assert_ok(lf_list(client, "", count_request, &counts));
    ck_assert_int_eq(counts.requests, 20001);
    ck_assert_int_eq(counts.holders, 20001);
    ck_assert_uint_le(counts.most_heap, before.uordblks + before.hblkhd + ((size_t)3 << 20));
}
END_TEST

START_TEST(revoking_a_lease_frees_its_locks_and_can_be_repeated)
{
    lf_client *holder = open_client();
    lf_lock *lock = hold(holder, "job");
    const int64_t lease = lf_client_lease(holder);
    lf_client *supervisor = open_client();
    ck_assert_ok(lf_lease_revoke(supervisor, lease));
    ck_assert_uint_eq(queue_of("job").count, 0);
    ck_assert_ok(lf_lease_revoke(supervisor, lease));
    ck_assert_code(lf_lease_revoke(supervisor, 0), LF_EINVAL);
    WAIT_UNTIL(!lf_lock_held(lock));
    ck_assert_int_eq(lf_lock_loss(lock), LF_LOSS_LEASE_GONE);
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("listing");
    tcase_add_test(tests, a_request_tells_who_asks_and_the_visitor_can_stop);
    tcase_add_test(tests, holders_follow_the_rules_of_admission);
    tcase_add_test(tests, a_stray_key_blocks_but_is_named_and_can_be_broken);
    tcase_add_test(tests, revoking_a_lease_frees_its_locks_and_can_be_repeated);
    tcase_add_test(tests, nested_locks_amid_a_queue_do_not_split_it);
    tcase_add_test(tests, a_compaction_does_not_end_a_listing);
    tcase_add_test(tests, large_ordinary_values_stay_in_etcd);
    tcase_add_test(tests, a_slow_reply_arrives_within_the_connect_timeout);
    tcase_add_test(tests, a_hundred_thousand_keys_take_little_memory);
    return test_run();
}
