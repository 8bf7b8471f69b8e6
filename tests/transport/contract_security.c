/* TLS and login. Each mistake in setting them up is named, with its cure. */
#include "driver.h"

#include "util/error.h"

#define PASSWORD "p\"\\ \xc3\xa9"

static struct cluster *plain;  /* with auth */
static struct cluster *secure; /* with auth, and client certificates */

static void start_clusters(void)
{
    plain = cluster_start(&(struct cluster_options){.auth = CLUSTER_AUTH_JWT});
    cluster_add_user(plain, "ann", PASSWORD, "ann/");
    secure =
        cluster_start(&(struct cluster_options){.client_certs = true, .auth = CLUSTER_AUTH_SIMPLE});
    cluster_add_user(secure, "ann", PASSWORD, "ann/");
}

static struct etcd_reply log_in(struct transport_driver *driver, const char *password)
{
    driver->route.auth_token = NULL;
    const struct etcd_reply reply = driver_call(
        driver, (struct etcd_request){ETCD_AUTHENTICATE, .user = "ann", .password = password});
    driver->route.auth_token = reply.auth_token;
    return reply;
}

/* Closes the driver. */
static struct etcd_reply verdict(struct transport_driver *driver)
{
    const struct etcd_reply reply = driver_run(driver, put_op("ann/key", ""));
    driver_close(driver);
    return reply;
}

static const char *tls_error(const char *url, const char *cacert, struct certificate client)
{
    const struct etcd_reply reply = verdict(driver_open_tls(url, cacert, client));
    return ck_assert_outcome(reply, ETCD_TLS_FAILED).error;
}

START_TEST(a_login_opens_the_keys_of_its_user)
{
    struct transport_driver *driver =
        _i ? driver_open_tls(secure->endpoints, secure->cacert, secure->client)
           : driver_open(plain->endpoints);
    ck_assert_int_ne(driver_run(driver, get_op("ann/key")).outcome, ETCD_OK);
    ck_assert_outcome(log_in(driver, "wrong"), ETCD_BAD_CREDENTIALS);
    ck_assert_outcome(log_in(driver, PASSWORD), ETCD_OK);
    const struct watcher *watcher = driver_watch(driver, "ann/key");
    ck_assert_outcome(driver_run(driver, put_op("ann/key", "")), ETCD_OK);
    DRIVE_UNTIL(driver, watcher->event_count);
    ck_assert_outcome(driver_run(driver, put_op("bob/key", "")), ETCD_DENIED);
    ck_assert_int_eq(driver_watch(driver, "bob/key")->outcome, ETCD_DENIED);
    driver_close(driver);
}
END_TEST

START_TEST(a_missing_or_false_token_is_named)
{
    struct transport_driver *driver = driver_open(plain->endpoints);
    ck_assert_outcome(driver_run(driver, get_op("ann/key")), ETCD_AUTH_TOKEN_MISSING);
    driver->route.auth_token = "made.up";
    ck_assert_outcome(driver_run(driver, get_op("ann/key")), ETCD_AUTH_TOKEN_STALE);
    driver_close(driver);
}
END_TEST

START_TEST(a_watch_outlives_its_token_and_a_new_one_uses_the_new_token)
{
    struct transport_driver *driver = driver_open(plain->endpoints);
    ck_assert_outcome(log_in(driver, PASSWORD), ETCD_OK);
    const struct watcher *old = driver_watch(driver, "ann/stale");
    cluster_add_user(plain, "bob", "other", "bob/");
    ck_assert_outcome(driver_run(driver, put_op("ann/stale", "")), ETCD_AUTH_TOKEN_STALE);
    ck_assert_int_eq(driver_watch(driver, "ann/stale")->outcome, ETCD_AUTH_TOKEN_STALE);

    ck_assert_outcome(log_in(driver, PASSWORD), ETCD_OK);
    const struct watcher *new = driver_watch(driver, "ann/stale");
    ck_assert_outcome(driver_run(driver, put_op("ann/stale", "")), ETCD_OK);
    DRIVE_UNTIL(driver, old->event_count && new->event_count);
    driver_close(driver);
}
END_TEST

START_TEST(a_common_name_logs_in_over_grpc_alone)
{
    const struct etcd_reply reply = verdict(
        driver_open_tls(secure->endpoints, secure->cacert, cluster_certificate(secure, "ann")));
    ck_assert_outcome(reply, test_on_grpc() ? ETCD_OK : ETCD_NO_GATEWAY);
}
END_TEST

START_TEST(a_server_that_cannot_be_verified_is_refused)
{
    ck_assert_contains(tls_error(secure->endpoints, NULL, secure->client), "set cacert");
    ck_assert_contains(tls_error(secure->endpoints, secure->client.cert, secure->client),
                       "set cacert");
    const char *by_name = format_text("https://localhost:%d", secure->members[0].port);
    ck_assert_contains(tls_error(by_name, secure->cacert, secure->client), "certificate lists");
}
END_TEST

START_TEST(a_missing_client_certificate_is_named)
{
    const struct etcd_reply reply =
        verdict(driver_open_tls(secure->endpoints, secure->cacert, (struct certificate){0}));
    ck_assert_contains(reply.error, "set cert and key");
}
END_TEST

START_TEST(unusable_pem_files_are_named)
{
    const struct certificate mixed = {secure->client.cert, secure->server.key};
    ck_assert_contains(tls_error(secure->endpoints, secure->cacert, mixed), "not a pair");

    const char *damaged = format_text("%s/damaged.crt", scratch_dir());
    file_set_text(damaged, "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    ck_assert_contains(tls_error(secure->endpoints, damaged, secure->client), "unusable");
}
END_TEST

START_TEST(the_wrong_scheme_is_named)
{
    const char *as_plain = format_text("http://127.0.0.1:%d", secure->members[0].port);
    ck_assert_contains(verdict(driver_open(as_plain)).error, "with https://");
    const char *as_tls = format_text("https://127.0.0.1:%d", plain->members[0].port);
    ck_assert_contains(verdict(driver_open(as_tls)).error, "its http:// port");
}
END_TEST

START_TEST(a_slow_first_handshake_does_not_hide_the_mistake)
{
    struct proxy *link = proxy_start(plain->members[0].port);
    struct transport_driver *driver =
        driver_open(format_text("https://127.0.0.1:%d", proxy_port(link)));
    proxy_hold(link, PROXY_BOTH);
    driver->route.timeout_ms = SHORT_TIMEOUT_MS;
    ck_assert_contains(driver_run(driver, put_op("ann/key", "")).error, "timed out");
    proxy_heal(link);
    driver->route.timeout_ms = PATIENCE_MS / 2;
    ck_assert_contains(verdict(driver).error, "its http:// port");
}
END_TEST

START_TEST(a_scheme_that_has_worked_is_not_doubted_when_etcd_is_down_behind_a_proxy)
{
    const struct cluster *cluster = _i ? secure : plain;
    struct proxy *link = proxy_start(cluster->members[0].port);
    const char *url = format_text("%s://127.0.0.1:%d", _i ? "https" : "http", proxy_port(link));
    struct transport_driver *driver = driver_open_tls(url, cluster->cacert, cluster->client);
    const struct etcd_request status = {.method = ETCD_STATUS};
    ck_assert_int_ne(driver_call(driver, status).outcome, ETCD_UNREACHED);
    proxy_cut(link);
    const char *error;
    DRIVE_UNTIL(driver, (error = driver_call(driver, status).error) &&
                            strstr(error, "down behind a proxy"));
    ck_assert_msg(!strstr(error, "://") && !strstr(error, "cert"), "%s", error);
    driver_close(driver);
}
END_TEST

void add_security_tests(void)
{
    TCase *tests = test_case("security");
    tcase_add_unchecked_fixture(tests, start_clusters, NULL);
    tcase_add_loop_test(tests, a_login_opens_the_keys_of_its_user, 0, 2);
    tcase_add_test(tests, a_missing_or_false_token_is_named);
    tcase_add_test(tests, a_watch_outlives_its_token_and_a_new_one_uses_the_new_token);
    tcase_add_test(tests, a_common_name_logs_in_over_grpc_alone);
    tcase_add_test(tests, a_server_that_cannot_be_verified_is_refused);
    tcase_add_test(tests, a_missing_client_certificate_is_named);
    tcase_add_test(tests, unusable_pem_files_are_named);
    tcase_add_test(tests, the_wrong_scheme_is_named);
    tcase_add_test(tests, a_slow_first_handshake_does_not_hide_the_mistake);
    tcase_add_loop_test(
        tests, a_scheme_that_has_worked_is_not_doubted_when_etcd_is_down_behind_a_proxy, 0, 2);
}
