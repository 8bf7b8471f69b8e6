/* Txns that read and compare, their order, their async form, and time limits. */
#include "fixture.h"

#include <stdlib.h>
#include <string.h>

/* A holder of "job", behind a proxy. */
struct holder {
    struct proxy *link;
    lf_client *client;
    lf_lock *lock;
    int64_t token;
};

static struct holder new_holder(const char *const *settings)
{
    const struct remote remote = open_remote(settings);
    lf_lock *lock = hold(remote.client, "job");
    return (struct holder){remote.link, remote.client, lock, lf_lock_token(lock)};
}

static lf_txn *new_txn(void)
{
    lf_txn *txn = NULL;
    ck_assert_ok(lf_txn_new(&txn));
    return txn;
}

static lf_txn *txn_putting(const char *key, const char *value)
{
    lf_txn *txn = new_txn();
    ck_assert_ok(lf_txn_put(txn, key, value, strlen(value)));
    return txn;
}

static lf_txn *expecting(lf_txn *txn, const char *key, int64_t revision)
{
    ck_assert_ok(lf_txn_expect(txn, key, revision));
    return txn;
}

/* Frees the txn. */
static int commit(struct holder holder, lf_txn *txn)
{
    const int code = lf_txn_commit(txn, holder.client, "job", holder.token);
    lf_txn_free(txn);
    return code;
}

/* What became of an async commit. */
struct ending {
    int events;
    int code;
    int64_t revision;
    const char *first_value;
};

static void note_ending(const lf_event *event, void *user)
{
    struct ending *ending = user;
    const lf_result *result = lf_event_result(event);
    const char *value = lf_result_value(result, 0, NULL);
    if (lf_event_get_type(event) != LF_EVENT_DONE || (lf_event_code(event) == 0) != !!result) {
        ck_abort_msg("a commit has ended with an unsound event");
    }
    *ending = (struct ending){ending->events + 1, lf_event_code(event), lf_result_revision(result),
                              value ? format_text("%s", value) : NULL};
}

/* Frees the txn. */
static struct ending *start(struct holder holder, lf_txn *txn)
{
    struct ending *ending = harness_alloc(sizeof *ending);
    ck_assert_ok(lf_txn_commit_async(txn, holder.client, "job", holder.token, note_ending, ending));
    lf_txn_free(txn);
    return ending;
}

static int code_of(struct holder holder, const struct ending *ending)
{
    WAIT_UNTIL(lf_client_dispatch(holder.client, 0) == 0 && ending->events > 0);
    ck_assert_int_eq(ending->events, 1);
    return ending->code;
}

/* Starts a write that the link treats so. Later commits wait behind it. */
static struct ending *start_trapped(struct holder holder, enum proxy_action action)
{
    proxy_set_trap(holder.link, (struct proxy_trap){action, PROXY_RPC_TXN, "trapped", 1});
    struct ending *ending = start(holder, txn_putting("trapped", "x"));
    WAIT_UNTIL(proxy_counts(holder.link).trapped == 1);
    return ending;
}

START_TEST(reads_give_values_and_revisions)
{
    const struct holder holder = new_holder(NULL);
    cluster_put(etcd, "old", "x", 0);
    lf_txn *txn = txn_putting("new", "");
    ck_assert_ok(lf_txn_get(txn, "old"));
    ck_assert_ok(lf_txn_get(txn, "missing"));
    ck_assert_ok(lf_txn_get(txn, "new"));
    lf_result *result = NULL;
    ck_assert_ok(lf_txn_commit_result(txn, holder.client, "job", holder.token, &result));
    ck_assert_uint_eq(lf_result_count(result), 3);
    ck_assert_int_eq(lf_result_revision(result), cluster_get(etcd, "new")->mod_revision);
    ck_assert_str_eq(lf_result_value(result, 0, NULL), "x");
    ck_assert_int_eq(lf_result_key_revision(result, 0), cluster_get(etcd, "old")->mod_revision);
    ck_assert_str_eq(lf_result_key(result, 1, NULL), "missing");
    ck_assert_ptr_null(lf_result_value(result, 1, NULL));
    ck_assert_int_eq(lf_result_key_revision(result, 1), 0);
    ck_assert_str_eq(lf_result_value(result, 2, NULL), "");
    ck_assert_int_eq(lf_result_key_revision(result, 2), lf_result_revision(result));
    ck_assert_ptr_null(lf_result_key(result, 3, NULL));
    lf_result_free(result);
    lf_txn_free(txn);
}
END_TEST

START_TEST(anyone_may_read_without_a_token)
{
    lf_client *client = open_client();
    cluster_put(etcd, "data", "x", 0);
    char *value = NULL;
    ck_assert_ok(lf_kv_get(client, NULL, 0, "data", &value, NULL));
    ck_assert_str_eq(value, "x");
    free(value);
    ck_assert_int_eq(lf_client_lease(client), 0);
    ck_assert_code(lf_kv_get(client, "job", 0, "data", &value, NULL), LF_EINVAL);
    ck_assert_code(lf_kv_get(client, NULL, 1, "data", &value, NULL), LF_EINVAL);
    ck_assert_code(lf_kv_put(client, NULL, 0, "data", "y", 1), LF_EINVAL);

    lf_txn *txn = new_txn();
    ck_assert_code(lf_txn_commit(txn, client, NULL, 0), LF_EINVAL);
    ck_assert_ok(lf_txn_commit(expecting(txn, "missing", 0), client, NULL, 0));
    ck_assert_code(lf_txn_commit(expecting(txn, "data", 0), client, NULL, 0), LF_ECONFLICT);
    lf_txn_free(txn);
}
END_TEST

START_TEST(a_failed_expectation_is_not_a_stale_token)
{
    const struct holder holder = new_holder(NULL);
    ck_assert_ok(commit(holder, expecting(txn_putting("data", "1"), "data", 0)));
    ck_assert_code(commit(holder, expecting(txn_putting("data", "2"), "data", 0)), LF_ECONFLICT);
    ck_assert_contains(lf_last_error(), "\"data\" is not at the expected revision");
    const int64_t revision = cluster_get(etcd, "data")->mod_revision;
    ck_assert_ok(commit(holder, expecting(txn_putting("data", "3"), "data", revision)));
    ck_assert_code(commit(holder, expecting(new_txn(), "data", revision)), LF_ECONFLICT);

    ck_assert(cluster_delete(etcd, queue_of("job").at[0].key));
    ck_assert_code(commit(holder, expecting(txn_putting("data", "4"), "data", 0)), LF_ESTALE);
    ck_assert_str_eq(cluster_get(etcd, "data")->value, "3");
}
END_TEST

START_TEST(an_expectation_settles_an_unknown_write)
{
    const struct holder holder = new_holder(NULL);
    const bool arrives = _i;
    proxy_set_trap(holder.link, (struct proxy_trap){arrives ? PROXY_CUT_REPLY : PROXY_STEAL_REQUEST,
                                                    PROXY_RPC_TXN, "ledger", 1});
    lf_txn *txn = expecting(txn_putting("ledger", "once"), "ledger", 0);
    ck_assert_code(lf_txn_commit(txn, holder.client, "job", holder.token), LF_EUNKNOWN);
    ck_assert_code(commit(holder, txn), arrives ? LF_ECONFLICT : 0);
    proxy_heal(holder.link);
    WAIT_UNTIL(proxy_counts(holder.link).held_bytes == 0);
    catch_up(holder.client);
    const struct stored_key *stored = cluster_get(etcd, "ledger");
    ck_assert_int_eq(stored->mod_revision, stored->create_revision);
}
END_TEST

static lf_txn *txn_clearing(const char *prefix)
{
    lf_txn *txn = new_txn();
    ck_assert_ok(lf_txn_delete_prefix(txn, prefix));
    return txn;
}

START_TEST(a_delete_by_prefix_never_reaches_a_lock)
{
    const struct holder holder = new_holder(NULL);
    lf_lock *foreign = hold(open_client(), "app/locks/other");
    cluster_put(etcd, "app/a", "x", 0);
    cluster_put(etcd, "app/b/c", "x", 0);
    cluster_put(etcd, "app0", "x", 0);
    ck_assert_code(commit(holder, txn_clearing("app/")), LF_EINVAL);
    ck_assert_contains(lf_last_error(), "\"app/\" covers a key on a lease");
    ck_assert_code(commit(holder, expecting(txn_clearing("app/"), "none", 0)), LF_EINVAL);
    ck_assert_code(commit(holder, expecting(txn_clearing("app/b"), "app0", 0)), LF_ECONFLICT);
    ck_assert_code(commit(holder, txn_clearing("j")), LF_EINVAL);
    ck_assert_code(commit(holder, txn_clearing("job/")), LF_EINVAL);
    ck_assert_int_eq(cluster_count(etcd, "app/"), 3);

    ck_assert_ok(lf_lock_release(foreign));
    ck_assert_ok(commit(holder, txn_clearing("app/")));
    ck_assert_int_eq(cluster_count(etcd, "app"), 1);
    ck_assert_ok(lf_lock_release(holder.lock));
    ck_assert_code(commit(holder, expecting(txn_clearing("app"), "none", 0)), LF_ESTALE);
}
END_TEST

START_TEST(a_txn_refuses_steps_that_etcd_would)
{
    const struct holder holder = new_holder(NULL);
    lf_txn *txn = txn_clearing("app/");
    ck_assert_code(lf_txn_delete_prefix(txn, ""), LF_EINVAL);
    ck_assert_code(lf_txn_put(txn, "app/a", "", 0), LF_EINVAL);
    ck_assert_ok(lf_txn_put(txn, "other/a", "", 0));
    ck_assert_code(lf_txn_delete_prefix(txn, "other"), LF_EINVAL);
    ck_assert_code(lf_txn_expect(txn, "key", -1), LF_EINVAL);
    for (int i = 1; i < LF_TXN_EXPECTS_MAX; i++) {
        expecting(txn, format_text("key-%d", i), 0);
    }
    ck_assert_code(lf_txn_expect(txn, "key", 0), LF_ELIMIT);
    ck_assert_ok(commit(holder, txn));
}
END_TEST

START_TEST(commits_take_effect_in_order_and_fail_alone)
{
    const struct holder holder = new_holder(NULL);
    const struct ending *first = start_trapped(holder, PROXY_HOLD_REQUEST);
    lf_txn *read = new_txn();
    ck_assert_ok(lf_txn_get(read, "a"));
    const struct ending *endings[] = {
        start(holder, txn_putting("a", "1")),
        start(holder, expecting(txn_putting("b", "1"), "a", 0)),
        start(holder, txn_putting("job/misplaced", "1")),
        start(holder, txn_putting("c", "1")),
        start(holder, txn_putting("a", "2")),
        start(holder, read),
        start(holder, expecting(txn_putting("d", "1"), "trapped", 0)),
        start(holder, txn_putting("a", "3")),
    };
    const int codes[] = {0, LF_ECONFLICT, LF_EINVAL, 0, 0, 0, LF_ECONFLICT, 0};
    proxy_heal(holder.link);
    ck_assert_ok(lf_kv_put(holder.client, "job", holder.token, "a", "4", 1));
    ck_assert_ok(code_of(holder, first));
    for (size_t i = 0; i < sizeof codes / sizeof *codes; i++) {
        ck_assert_code(code_of(holder, endings[i]), codes[i]);
    }
    ck_assert_str_eq(endings[5]->first_value, "2");
    ck_assert_str_eq(cluster_get(etcd, "a")->value, "4");
}
END_TEST

START_TEST(many_commits_share_txns_and_one_more_is_refused)
{
    const struct holder holder = new_holder(ARGV("connect-timeout", "60s"));
    const bool stale = _i;
    const struct ending **endings = harness_alloc(LF_ASYNC_MAX * sizeof(void *));
    endings[0] = start_trapped(holder, PROXY_HOLD_REQUEST);
    for (int i = 1; i < LF_ASYNC_MAX; i++) {
        endings[i] = start(holder, txn_putting(format_text("many/%d", i), "x"));
    }
    lf_txn *txn = txn_putting("refused", "x");
    ck_assert_code(lf_txn_commit_async(txn, holder.client, "job", holder.token, note_ending, NULL),
                   LF_ELIMIT);
    ck_assert(!stale || cluster_delete(etcd, queue_of("job").at[0].key));
    proxy_heal(holder.link);
    code_of(holder, endings[LF_ASYNC_MAX - 1]);
    for (int i = 1; i < LF_ASYNC_MAX; i++) {
        ck_assert(endings[i]->events == 1 && endings[i]->code == (stale ? LF_ESTALE : 0) &&
                  endings[i]->revision >= endings[i - 1]->revision);
    }
    ck_assert_int_eq(cluster_count(etcd, "many/"), stale ? 0 : LF_ASYNC_MAX - 1);
    ck_assert_int_lt(proxy_counts(holder.link).requests[PROXY_RPC_TXN], LF_ASYNC_MAX / 64);
    /* There is room again, and the close frees what it finds. */
    start(holder, txn);
}
END_TEST

START_TEST(a_cancel_says_whether_the_write_was_sent)
{
    const struct holder holder = new_holder(ARGV("connect-timeout", "60s"));
    const struct ending *sent = start_trapped(holder, PROXY_HOLD_REPLY);
    const struct ending *unsent = start(holder, txn_putting("unsent", "x"));
    const struct ending *kept = start(holder, txn_putting("kept", "x"));
    ck_assert_ok(lf_client_cancel(holder.client, unsent));
    ck_assert_code(code_of(holder, unsent), LF_ECANCELED);
    ck_assert_ok(lf_client_cancel(holder.client, sent));
    ck_assert_ok(lf_client_cancel(holder.client, sent));
    ck_assert_code(code_of(holder, sent), LF_EUNKNOWN);
    proxy_heal(holder.link);
    ck_assert_ok(code_of(holder, kept));
    ck_assert_ptr_null(cluster_get(etcd, "unsent"));
}
END_TEST

/* The default would outlast the test. */
START_TEST(calls_end_at_their_timeouts)
{
    const struct holder holder = new_holder(ARGV("connect-timeout", "1h"));
    const struct ending *sent = start_trapped(holder, PROXY_HOLD_REQUEST);
    proxy_hold(holder.link, PROXY_BOTH);
    lf_txn *txn = txn_putting("late", "x");
    ck_assert_ok(lf_txn_set_timeout(txn, 50));
    ck_assert_code(lf_txn_commit(txn, holder.client, "job", holder.token), LF_EUNAVAILABLE);
    ck_assert_code(code_of(holder, start(holder, txn)), LF_EUNAVAILABLE);

    ck_assert_ok(lf_client_set_timeout(holder.client, 50));
    char *value = NULL;
    ck_assert_code(lf_kv_get(holder.client, NULL, 0, "late", &value, NULL), LF_EUNAVAILABLE);
    ck_assert_ok(lf_client_cancel(holder.client, sent));
    ck_assert_code(commit(holder, txn_putting("doubtful", "x")), LF_EUNKNOWN);
    ck_assert_code(lf_lock_release(holder.lock), LF_EUNAVAILABLE);
    proxy_heal(holder.link);
    WAIT_UNTIL(queue_of("job").count == 0);
    ck_assert_ptr_null(cluster_get(etcd, "late"));
}
END_TEST

START_TEST(a_leader_proclaims_without_blocking)
{
    const struct holder holder = {.client = open_client()};
    const struct journaled_candidate candidate = stand(holder.client, "boss", "old");
    const int64_t token = expect(candidate.journal, LF_EVENT_ELECTED)->token;
    struct ending ending = {0};
    ck_assert_code(
        lf_election_proclaim_async(candidate.election, token + 1, "", 0, note_ending, &ending),
        LF_ELOST);
    ck_assert_ok(
        lf_election_proclaim_async(candidate.election, token, "new", 3, note_ending, &ending));
    ck_assert_ok(code_of(holder, &ending));
    ck_assert_str_eq(queue_of("boss").at[0].value, "new");
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("txn");
    tcase_add_test(tests, reads_give_values_and_revisions);
    tcase_add_test(tests, anyone_may_read_without_a_token);
    tcase_add_test(tests, a_failed_expectation_is_not_a_stale_token);
    tcase_add_loop_test(tests, an_expectation_settles_an_unknown_write, 0, 2);
    tcase_add_test(tests, a_delete_by_prefix_never_reaches_a_lock);
    tcase_add_test(tests, a_txn_refuses_steps_that_etcd_would);
    tcase_add_test(tests, commits_take_effect_in_order_and_fail_alone);
    tcase_add_loop_test(tests, many_commits_share_txns_and_one_more_is_refused, 0, 2);
    tcase_add_test(tests, a_cancel_says_whether_the_write_was_sent);
    tcase_add_test(tests, calls_end_at_their_timeouts);
    tcase_add_test(tests, a_leader_proclaims_without_blocking);
    return test_run();
}
