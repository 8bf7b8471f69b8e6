/* Users, passwords, and auth tokens that go stale. */
#include "fixture.h"

#include <string.h>

#define PASSWORD "open: sesame"
#define AS_ALICE "user", format_text("alice:%s", PASSWORD)

static void start_with_alice(struct cluster_options options)
{
    etcd = cluster_start(&options);
    cluster_add_user(etcd, "alice", PASSWORD, "alice/");
}

static void start_with_simple_tokens(void)
{
    start_with_alice((struct cluster_options){.auth = CLUSTER_AUTH_SIMPLE});
}

START_TEST(the_password_comes_from_the_user_setting_or_a_file)
{
    assert_usable(open_client_at(etcd->endpoints, ARGV(AS_ALICE)), "alice/job");
    const char *path = format_text("%s/password", etcd->directory);
    file_set_text(path, PASSWORD "\n");
    assert_usable(open_client_at(etcd->endpoints, ARGV("user", "alice", "password-file", path)),
                  "alice/job");
}
END_TEST

START_TEST(a_wrong_or_missing_login_is_named_at_once)
{
    const int64_t began = now_ms();
    const char *message = open_failure(etcd->endpoints, ARGV("user", "alice:guesswork"), LF_EAUTH);
    ck_assert_contains(message, "alice");
    ck_assert_contains(message, "invalid user ID or password");
    ck_assert_ptr_null(strstr(message, "guesswork"));
    ck_assert_ptr_null(strstr(message, "space"));
    ck_assert_contains(open_failure(etcd->endpoints, ARGV("user", "alice:" PASSWORD " "), LF_EAUTH),
                       "ends with a space");
    ck_assert_contains(open_failure(etcd->endpoints, NULL, LF_EAUTH), "set user");
    ck_assert_int_lt(now_ms() - began, PROMPT_MS);
}
END_TEST

static void count_record(const lf_log_record *record, void *count)
{
    ck_assert_ptr_null(strstr(lf_log_record_message(record), "sesame"));
    ++*(atomic_int *)count;
}

START_TEST(no_message_shows_the_password_even_if_the_server_repeats_it)
{
    struct proxy *link = proxy_start(etcd->members[0].port);
    atomic_int records = 0;
    lf_config *config = make_config(proxy_endpoint(link), ARGV(AS_ALICE));
    ck_assert_ok(lf_config_set_log(config, LF_LOG_DEBUG, count_record, &records));
    lf_client *client = open_config(config);
    assert_usable(client, "alice/job");
    close_client(client);
    ck_assert_int_gt(records, 0);

    proxy_answer_error(link, 3, "cannot parse " PASSWORD);
    const char *message = open_failure(proxy_endpoint(link),
                                       ARGV(AS_ALICE, "connect-timeout", "2s"), LF_EUNAVAILABLE);
    ck_assert_ptr_null(strstr(message, "sesame"));
}
END_TEST

START_TEST(a_user_does_no_harm_before_auth_is_enabled_and_serves_afterwards)
{
    etcd = cluster_start(NULL);
    cluster_add_user(etcd, "root", CLUSTER_ROOT_PASSWORD, "");
    cluster_add_user(etcd, "alice", PASSWORD, "alice/");
    lf_client *client = open_client_at(etcd->endpoints, ARGV(AS_ALICE, "ttl", "4s"));
    lf_lock *lock = hold(client, "alice/job");
    cluster_etcdctl(etcd, ARGV("auth", "enable"));
    await_renewals(client, 2);
    ck_assert_ok(lf_lock_release(lock));
}
END_TEST

static int logins(const struct remote *remote)
{
    return proxy_counts(remote->link).requests[PROXY_RPC_AUTHENTICATE];
}

/* A simple token expires only when idle, so it needs renewals that are far apart. */
START_TEST(holds_and_waits_outlive_their_auth_tokens)
{
    start_with_alice((struct cluster_options){.auth = _i ? CLUSTER_AUTH_JWT : CLUSTER_AUTH_SIMPLE,
                                              .token_ttl_s = _i ? 2 : 1});
    const struct remote remote = open_remote(ARGV(AS_ALICE, "ttl", _i ? "4s" : "12s"));
    lf_lock *first = hold(remote.client, "alice/job");
    struct contender *second =
        waiter_on(open_client_at(etcd->endpoints, ARGV(AS_ALICE)), "alice/job");
    WAIT_UNTIL(logins(&remote) >= 3);
    ck_assert(lf_lock_held(first));
    ck_assert_ok(lf_lock_release(first));
    ck_assert_ok(outcome(second));
}
END_TEST

START_TEST(a_change_of_roles_during_a_hold_costs_nothing)
{
    start_with_alice((struct cluster_options){.auth = CLUSTER_AUTH_JWT});
    const struct remote remote = open_remote(ARGV(AS_ALICE, "ttl", "4s"));
    lf_lock *lock = hold(remote.client, "alice/job");
    cluster_etcdctl(etcd, ARGV("role", "grant-permission", "alice", "read", "news"));
    await_renewals(remote.client, 2);
    ck_assert_int_gt(logins(&remote), 1);
    cluster_etcdctl(etcd, ARGV("role", "add", "unrelated"));
    ck_assert_ok(lf_lock_release(lock));
    ck_assert_uint_eq(queue_of("alice/job").count, 0);
}
END_TEST

START_TEST(a_restart_that_forgets_the_tokens_costs_nothing)
{
    start_with_simple_tokens();
    lf_lock *lock = hold(open_client_at(etcd->endpoints, ARGV(AS_ALICE)), "alice/job");
    cluster_restart(etcd, 0);
    ck_assert_ok(lf_lock_release(lock));
}
END_TEST

START_TEST(a_changed_password_fails_the_next_request_with_the_cause)
{
    start_with_simple_tokens();
    lf_client *client = open_client_at(etcd->endpoints, ARGV(AS_ALICE));
    assert_usable(client, "alice/job");
    cluster_etcdctl(etcd, ARGV("user", "delete", "alice"));
    cluster_etcdctl(etcd, ARGV("user", "add", "alice", "--new-user-password", "another"));
    ck_assert_code(lf_lock_acquire(new_lock(client, "alice/job"), -1), LF_EAUTH);
    ck_assert_contains(lf_last_error(), "invalid user ID or password");
}
END_TEST

START_TEST(a_common_name_logs_in_over_grpc_and_the_gateway_names_the_cure)
{
    start_with_alice((struct cluster_options){.auth = CLUSTER_AUTH_SIMPLE, .client_certs = true});
    const struct certificate named = cluster_certificate(etcd, "alice");
    const char *const *settings =
        ARGV("cacert", etcd->cacert, "cert", named.cert, "key", named.key);
    const char *message = open_failure(
        etcd->endpoints, argv_join(settings, ARGV("transport", "gateway")), LF_EUNAVAILABLE);
    ck_assert_contains(message, "common name (CN)");
    ck_assert_contains(message, "set transport to grpc");

    const char *const *nameless =
        ARGV("cert", etcd->client.cert, "key", etcd->client.key, AS_ALICE);
    assert_usable(open_client_at(etcd->endpoints, argv_join(settings, nameless)), "alice/job");
#ifdef HAVE_GRPC
    lf_client *client = open_client_at(
        etcd->endpoints, argv_join(settings, ARGV("transport", test_on_grpc() ? "grpc" : "auto")));
    ck_assert_str_eq(lf_client_transport(client), "grpc");
    assert_usable(client, "alice/job");
    ck_assert_code(lf_lock_acquire(new_lock(client, "bob/job"), 0), LF_EAUTH);
#endif
}
END_TEST

int main(void)
{
    TCase *passwords = test_case("passwords");
    tcase_add_unchecked_fixture(passwords, start_with_simple_tokens, NULL);
    tcase_add_checked_fixture(passwords, NULL, close_all);
    tcase_add_test(passwords, the_password_comes_from_the_user_setting_or_a_file);
    tcase_add_test(passwords, a_wrong_or_missing_login_is_named_at_once);
    tcase_add_test(passwords, no_message_shows_the_password_even_if_the_server_repeats_it);

    TCase *changes = test_case("changes");
    tcase_add_checked_fixture(changes, NULL, close_all);
    tcase_add_test(changes, a_user_does_no_harm_before_auth_is_enabled_and_serves_afterwards);
    tcase_add_loop_test(changes, holds_and_waits_outlive_their_auth_tokens, 0, 2);
    tcase_add_test(changes, a_change_of_roles_during_a_hold_costs_nothing);
    tcase_add_test(changes, a_restart_that_forgets_the_tokens_costs_nothing);
    tcase_add_test(changes, a_changed_password_fails_the_next_request_with_the_cause);
    tcase_add_test(changes, a_common_name_logs_in_over_grpc_and_the_gateway_names_the_cure);
    return test_run();
}
