/* Listing and watching the keys under a prefix. */
#include "fixture.h"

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

int main(void)
{
    TCase *tests = test_case_on_etcd("prefix");
    tcase_add_test(tests, a_listing_shows_one_revision);
    tcase_add_test(tests, a_listing_gets_past_values_that_no_reply_could_carry);
    return test_run();
}
