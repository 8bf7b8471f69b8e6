/* Fenced reads and writes of etcd's keys. */
#include "fixture.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int put(lf_client *client, const char *lock, int64_t token, const char *key,
               const char *value)
{
    return lf_kv_put(client, lock, token, key, value, strlen(value));
}

/* The holder's own client knows the token's key; any other has to find it. */
static lf_client *writer_for(lf_client *holder, int elsewhere)
{
    return elsewhere ? open_client() : holder;
}

START_TEST(the_holders_token_reads_writes_and_deletes)
{
    lf_client *holder = open_client();
    const int64_t token = lf_lock_token(hold(holder, "job"));
    lf_client *client = writer_for(holder, _i);
    char *value = NULL;
    size_t size = 0;
    ck_assert_code(lf_kv_get(client, "job", token, "data", &value, &size), LF_ENOTFOUND);
    ck_assert_ok(lf_kv_put(client, "job", token, "data", "a\0\xff", 3));
    ck_assert_int_eq(cluster_get(etcd, "data")->lease, 0);
    ck_assert_ok(lf_kv_get(client, "job", token, "data", &value, &size));
    ck_assert_uint_eq(size, 3);
    ck_assert_mem_eq(value, "a\0\xff", 4);
    free(value);
    ck_assert_ok(lf_kv_put(client, "job", token, "data", NULL, 0));
    ck_assert_ok(lf_kv_get(client, "job", token, "data", &value, NULL));
    ck_assert_str_eq(value, "");
    free(value);
    ck_assert_ok(lf_kv_delete(client, "job", token, "data"));
    ck_assert_ok(lf_kv_delete(client, "job", token, "data"));
    ck_assert_ptr_null(cluster_get(etcd, "data"));
}
END_TEST

START_TEST(a_stale_token_is_refused_and_told_who_holds)
{
    lf_client *holder = open_client();
    lf_lock *lock = hold(holder, "job");
    const int64_t stale = lf_lock_token(lock);
    lf_client *client = writer_for(holder, _i);
    ck_assert_ok(put(client, "job", stale, "data", "kept"));
    ck_assert_ok(lf_lock_release(lock));
    ck_assert_code(put(client, "job", stale, "data", "late"), LF_ESTALE);
    ck_assert_contains(lf_last_error(), "nobody holds");

    const int64_t token =
        lf_lock_token(hold(open_client_at(etcd->endpoints, ARGV("label", "heir")), "job"));
    char *value = NULL;
    ck_assert_code(lf_kv_get(client, "job", stale, "data", &value, NULL), LF_ESTALE);
    ck_assert_code(lf_kv_delete(client, "job", stale, "data"), LF_ESTALE);
    ck_assert_code(put(client, "job", stale, "data", "late"), LF_ESTALE);
    ck_assert_contains(
        lf_last_error(),
        format_text("token %" PRId64 " does not hold lock \"job\": token %" PRId64, stale, token));
    ck_assert_contains(lf_last_error(), format_text(":%d heir)", getpid()));
    ck_assert_str_eq(cluster_get(etcd, "data")->value, "kept");
}
END_TEST

START_TEST(only_the_oldest_exclusive_request_has_a_token)
{
    lf_client *client = open_client();
    const int64_t token = lf_lock_token(hold(client, "job"));
    ck_assert_ok(lf_lock_acquire_async(new_lock(client, "job")));
    WAIT_UNTIL(queue_of("job").count == 2);
    ck_assert_code(put(client, "job", queue_of("job").at[1].create_revision, "data", "x"),
                   LF_ESTALE);
    ck_assert_code(put(client, "other", token, "data", "x"), LF_ESTALE);

    lf_lock *reader = new_lock(client, "table");
    ck_assert_ok(lf_lock_set_shared(reader, true));
    ck_assert_ok(lf_lock_acquire(reader, 0));
    ck_assert_code(put(client, "table", lf_lock_token(reader), "data", "x"), LF_EINVAL);
    ck_assert_code(put(client, "table", queue_of("table").at[0].create_revision, "data", "x"),
                   LF_ESTALE);
    ck_assert_contains(lf_last_error(), "shared");
    ck_assert_ptr_null(cluster_get(etcd, "data"));
}
END_TEST

START_TEST(nested_names_have_tokens_of_their_own)
{
    lf_client *holder = open_client();
    const int64_t inner = lf_lock_token(hold(holder, "a/b"));
    const int64_t outer = lf_lock_token(hold(holder, "a"));
    lf_client *client = writer_for(holder, _i);
    ck_assert_ok(put(client, "a", outer, "a/state/cursor", "1"));
    ck_assert_ok(put(client, "a/b", inner, "data", "1"));
    ck_assert_code(put(client, "a", inner, "data", "2"), LF_ESTALE);
    ck_assert_code(put(client, "a/b", outer, "data", "2"), LF_ESTALE);
}
END_TEST

START_TEST(a_txn_is_all_or_nothing)
{
    lf_client *client = open_client();
    lf_lock *lock = hold(client, "job");
    const int64_t token = lf_lock_token(lock);
    lf_txn *txn = NULL;
    ck_assert_ok(lf_txn_new(&txn));
    ck_assert_ok(lf_txn_commit(txn, client, "job", token));
    ck_assert_code(lf_txn_commit(txn, client, "job", token + 1), LF_ESTALE);

    cluster_put(etcd, "old", "x", 0);
    ck_assert_ok(lf_txn_delete(txn, "old"));
    ck_assert_code(lf_txn_put(txn, "old", "", 0), LF_EINVAL);
    for (int i = 1; i < LF_TXN_WRITES_MAX; i++) {
        ck_assert_ok(lf_txn_put(txn, format_text("new-%d", i), "v", 1));
    }
    ck_assert_code(lf_txn_delete(txn, "one-more"), LF_ELIMIT);
    const int64_t before = cluster_revision(etcd);
    ck_assert_ok(lf_txn_commit(txn, client, "job", token));
    ck_assert_int_eq(cluster_revision(etcd), before + 1);
    ck_assert_int_eq(cluster_count(etcd, "new-"), LF_TXN_WRITES_MAX - 1);
    ck_assert_ptr_null(cluster_get(etcd, "old"));

    ck_assert_ok(lf_lock_release(lock));
    ck_assert_code(lf_txn_commit(txn, client, "job", token), LF_ESTALE);
    ck_assert_int_eq(cluster_revision(etcd), before + 2);
    lf_txn_free(txn);
}
END_TEST

START_TEST(bad_arguments_write_nothing)
{
    lf_client *client = open_client();
    hold(client, "held");
    observe(client, "observed");
    const int64_t token = lf_lock_token(hold(client, "job"));
    const char *large = harness_alloc(LF_TXN_BYTES_MAX);
    ck_assert_code(put(client, "job", token, "job/config", "x"), LF_EINVAL);
    ck_assert_contains(lf_last_error(), "directly under \"job/\"");
    ck_assert_code(put(client, "job", token, "job/", "x"), LF_EINVAL);
    ck_assert_code(lf_kv_delete(client, "job", token, queue_of("job").at[0].key), LF_EINVAL);
    ck_assert_code(put(client, "job", token, "held/config", "x"), LF_EINVAL);
    ck_assert_code(put(client, "job", token, "observed/config", "x"), LF_EINVAL);
    ck_assert_code(put(client, "job", -1, "k", "x"), LF_EINVAL);
    ck_assert_code(put(client, "", token, "k", "x"), LF_EINVAL);
    ck_assert_code(put(client, "job", token, "", "x"), LF_EINVAL);
    ck_assert_code(put(NULL, "job", token, "k", "x"), LF_EINVAL);
    ck_assert_code(lf_kv_put(client, "job", token, "k", NULL, 1), LF_EINVAL);
    ck_assert_code(lf_kv_put(client, "job", token, "k", large, LF_TXN_BYTES_MAX), LF_ELIMIT);
    ck_assert_code(lf_kv_put(client, "job", token, "k", large, SIZE_MAX), LF_ELIMIT);
    ck_assert_int_eq(cluster_revision(etcd), token);

    lf_txn *txn = NULL;
    ck_assert_ok(lf_txn_new(&txn));
    ck_assert_ok(lf_txn_put(txn, "k", large, LF_TXN_BYTES_MAX - 1));
    ck_assert_code(lf_txn_delete(txn, "l"), LF_ELIMIT);
    ck_assert_ok(lf_txn_commit(txn, client, "job", token));
    ck_assert_uint_eq(cluster_get(etcd, "k")->value_size, LF_TXN_BYTES_MAX - 1);
    lf_txn_free(txn);
}
END_TEST

START_TEST(a_write_without_a_reply_is_unknown_and_not_repeated)
{
    struct proxy *link = proxy_start(etcd->members[0].port);
    /* With a second member to turn to, and the time to do so. */
    const char *two = format_text("%s,http://localhost:%d", proxy_endpoint(link), proxy_port(link));
    lf_client *client = open_client_at(two, NULL);
    const int64_t token = lf_lock_token(hold(client, "job"));
    proxy_set_trap(link, (struct proxy_trap){_i ? PROXY_DROP_REPLY : PROXY_CUT_REPLY, PROXY_RPC_TXN,
                                             "ledger", 1});
    ck_assert_code(put(client, "job", token, "ledger", "once"), LF_EUNKNOWN);
    ck_assert_contains(lf_last_error(), "lock \"job\"");
    proxy_heal(link);
    WAIT_UNTIL(cluster_get(etcd, "ledger"));
    char *value = NULL;
    WAIT_UNTIL(lf_kv_get(client, "job", token, "ledger", &value, NULL) == 0);
    free(value);
    const struct stored_key *stored = cluster_get(etcd, "ledger");
    ck_assert_int_eq(stored->mod_revision, stored->create_revision);
}
END_TEST

START_TEST(a_read_without_a_reply_is_repeated)
{
    struct proxy *link = proxy_start(etcd->members[0].port);
    lf_client *client = open_client_at(proxy_endpoint(link), NULL);
    const int64_t token = lf_lock_token(hold(client, "job"));
    cluster_put(etcd, "ledger", "v", 0);
    proxy_set_trap(link, (struct proxy_trap){PROXY_CUT_REPLY, PROXY_RPC_TXN, "ledger", 1});
    char *value = NULL;
    ck_assert_ok(lf_kv_get(client, "job", token, "ledger", &value, NULL));
    ck_assert_str_eq(value, "v");
    ck_assert_int_eq(proxy_counts(link).trapped, 1);
    free(value);
}
END_TEST

struct late_write {
    lf_client *client;
    int64_t token;
    int code;
};

static void *write_late(void *argument)
{
    struct late_write *write = argument;
    write->code = put(write->client, "job", write->token, "ledger", "late");
    return NULL;
}

/* The writer has checked the token, and only etcd can still stop it. */
START_TEST(a_write_that_arrives_after_the_hold_is_refused)
{
    struct proxy *link = proxy_start(etcd->members[0].port);
    lf_client *holder = open_client_at(proxy_endpoint(link), NULL);
    struct late_write write = {.token = lf_lock_token(hold(holder, "job"))};
    write.client = _i ? open_client_at(proxy_endpoint(link), NULL) : holder;
    proxy_set_trap(link, (struct proxy_trap){PROXY_HOLD_REQUEST, PROXY_RPC_TXN, "ledger", 1});
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, write_late, &write), 0);
    WAIT_UNTIL(proxy_counts(link).trapped == 1);
    ck_assert(cluster_delete(etcd, queue_of("job").at[0].key));
    proxy_heal(link);
    pthread_join(thread, NULL);
    ck_assert_code(write.code, LF_ESTALE);
    ck_assert_ptr_null(cluster_get(etcd, "ledger"));
}
END_TEST

START_TEST(a_write_that_cannot_reach_etcd_is_known_to_have_failed)
{
    struct cluster *own = cluster_start(NULL);
    lf_client *client = open_client_at(own->endpoints, ARGV("connect-timeout", "2s"));
    const int64_t token = lf_lock_token(hold(client, "job"));
    cluster_kill(own, 0);
    /* The read uses up the connections on which a write would be in doubt. */
    char *value = NULL;
    ck_assert_code(lf_kv_get(client, "job", token, "ledger", &value, NULL), LF_EUNAVAILABLE);
    ck_assert_code(put(client, "job", token, "ledger", "x"), LF_EUNAVAILABLE);
    ck_assert_contains(lf_last_error(), format_text(":%d", own->members[0].port));
    cluster_restart(own, 0);
    WAIT_UNTIL(put(client, "job", token, "other", "x") == 0);
    ck_assert_ptr_null(cluster_get(own, "ledger"));
}
END_TEST

START_TEST(a_cut_off_member_does_not_vouch_for_a_token)
{
    struct cluster *own =
        cluster_start(&(struct cluster_options){.members = 3, .peer_proxies = true});
    const int cut_off = (cluster_leader(own) + 1) % 3;
    lf_client *client =
        open_client_at(own->members[cut_off].endpoint, ARGV("connect-timeout", "2s"));
    lf_lock *lock = hold(client, "job");
    cluster_isolate(own, cut_off);
    ck_assert(cluster_revoke(own, lf_client_lease(client)));
    lf_txn *empty = NULL;
    ck_assert_ok(lf_txn_new(&empty));
    ck_assert(lf_lock_held(lock));
    ck_assert_code(lf_txn_commit(empty, client, "job", lf_lock_token(lock)), LF_EUNAVAILABLE);
    cluster_rejoin(own, cut_off);
    WAIT_UNTIL(lf_txn_commit(empty, client, "job", lf_lock_token(lock)) == LF_ESTALE);
    lf_txn_free(empty);
}
END_TEST

START_TEST(a_full_database_refuses_writes_and_still_serves_reads)
{
    const struct cluster *small =
        cluster_start(&(struct cluster_options){.flags = ARGV("--quota-backend-bytes=500000")});
    lf_client *client = open_client_at(small->endpoints, NULL);
    lf_lock *lock = hold(client, "job");
    const int64_t token = lf_lock_token(lock);
    ck_assert_ok(put(client, "job", token, "ledger", "v"));
    ck_assert_code(lf_kv_put(client, "job", token, "large", harness_alloc(600000), 600000),
                   LF_ENOSPACE);
    char *value = NULL;
    ck_assert_ok(lf_kv_get(client, "job", token, "ledger", &value, NULL));
    free(value);
    ck_assert_ok(lf_kv_delete(client, "job", token, "ledger"));
    ck_assert_ok(lf_lock_release(lock));
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("fenced");
    tcase_add_loop_test(tests, the_holders_token_reads_writes_and_deletes, 0, 2);
    tcase_add_loop_test(tests, a_stale_token_is_refused_and_told_who_holds, 0, 2);
    tcase_add_test(tests, only_the_oldest_exclusive_request_has_a_token);
    tcase_add_loop_test(tests, nested_names_have_tokens_of_their_own, 0, 2);
    tcase_add_test(tests, a_txn_is_all_or_nothing);
    tcase_add_test(tests, bad_arguments_write_nothing);
    tcase_add_loop_test(tests, a_write_without_a_reply_is_unknown_and_not_repeated, 0, 2);
    tcase_add_test(tests, a_read_without_a_reply_is_repeated);
    tcase_add_loop_test(tests, a_write_that_arrives_after_the_hold_is_refused, 0, 2);
    tcase_add_test(tests, a_write_that_cannot_reach_etcd_is_known_to_have_failed);
    tcase_add_test(tests, a_cut_off_member_does_not_vouch_for_a_token);
    tcase_add_test(tests, a_full_database_refuses_writes_and_still_serves_reads);
    return test_run();
}
