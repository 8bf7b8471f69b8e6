/* Opening a client: endpoints, TLS, the choice of transport, and servers that are not etcd. */
#include "fixture.h"

#include <string.h>

/* For an open that waits out its time. */
#define BRIEFLY "connect-timeout", "2s"

static const char *port_text(int port)
{
    return format_text(":%d", port);
}

START_TEST(endpoints_work_as_people_type_them)
{
    const int port = etcd->members[0].port;
    const char *const *forms =
        ARGV(format_text("127.0.0.1:%d", port), format_text("localhost:%d", port),
             format_text("http://127.0.0.1:%d/", port), format_text("HTTP://LocalHost:%d", port),
             format_text(" 127.0.0.1:%d , http://127.0.0.1:%d ,", port_reserve(), port));
    for (; *forms; forms++) {
        lf_client *client = open_client_at(*forms, NULL);
        ck_assert_str_eq(lf_client_transport(client), test_transport());
        assert_usable(client, "job");
    }
}
END_TEST

START_TEST(ipv6_works_with_and_without_tls)
{
    const struct cluster *cluster =
        cluster_start(&(struct cluster_options){.ipv6 = true, .tls = _i});
    const char *const *trust = _i ? ARGV("cacert", cluster->cacert) : NULL;
    assert_usable(open_client_at(cluster->endpoints, trust), "job");
    assert_usable(open_client_at(format_text("[::1]:%d", cluster->members[0].port), trust), "job");
}
END_TEST

START_TEST(silent_members_at_the_head_of_the_list_are_passed_over)
{
    const char *endpoints = format_text("%s,%s,%s", proxy_endpoint(proxy_start(0)),
                                        proxy_endpoint(proxy_start(0)), etcd->endpoints);
    assert_usable(open_client_at(endpoints, ARGV("connect-timeout", "5s")), "job");
}
END_TEST

START_TEST(a_failed_open_names_each_endpoint_and_its_error)
{
    const int closed = port_reserve();
    const struct proxy *silent = proxy_start(0);
    struct proxy *leaderless = proxy_start(0);
    proxy_answer_error(leaderless, 14, "etcdserver: no leader");
    const int64_t began = now_ms();
    const char *message =
        open_failure(format_text("127.0.0.1:%d,%s,%s", closed, proxy_endpoint(silent),
                                 proxy_endpoint(leaderless)),
                     ARGV(BRIEFLY), LF_EUNAVAILABLE);
    ck_assert_int_lt(now_ms() - began, PROMPT_MS);
    ck_assert_contains(message, port_text(closed));
    ck_assert_contains(message, "refused");
    ck_assert_contains(message, port_text(proxy_port(silent)));
    ck_assert_contains(message, port_text(proxy_port(leaderless)));
    ck_assert_contains(message, "no leader");
}
END_TEST

START_TEST(a_redirect_is_not_followed)
{
    struct proxy *target = proxy_start(etcd->members[0].port);
    struct proxy *fake = proxy_start(0);
    const char *reply = format_text("HTTP/1.1 307 Moved\r\nLocation: %s/v3/kv/txn\r\n"
                                    "Content-Length: 0\r\n\r\n",
                                    proxy_endpoint(target));
    proxy_answer_garbage(fake, reply, strlen(reply));
    open_failure(proxy_endpoint(fake), ARGV(BRIEFLY), LF_EUNAVAILABLE);
    ck_assert_int_gt(proxy_counts(fake).accepted, 0);
    ck_assert_int_eq(proxy_counts(target).accepted, 0);
}
END_TEST

static const char *const malformed_replies[] = {"", "{}", "<html>It works!</html>", "\x0a\xff\xff"};

START_TEST(a_malformed_reply_is_named)
{
    struct proxy *fake = proxy_start(0);
    proxy_answer_body(fake, malformed_replies[_i], strlen(malformed_replies[_i]));
    ck_assert_contains(open_failure(proxy_endpoint(fake), ARGV(BRIEFLY), LF_EUNAVAILABLE),
                       "malformed reply");
}
END_TEST

START_TEST(auto_prefers_grpc)
{
    lf_client *client = open_client_at(etcd->endpoints, ARGV("transport", "auto"));
#ifdef HAVE_GRPC
    ck_assert_str_eq(lf_client_transport(client), "grpc");
#else
    ck_assert_str_eq(lf_client_transport(client), "gateway");
#endif
}
END_TEST

/* The proxy answers HTTP/2 with an error, or hangs up on it. */
START_TEST(behind_a_proxy_for_http_1_auto_turns_to_the_gateway)
{
    struct proxy *front = proxy_start(etcd->members[0].port);
    proxy_refuse_http2(front, _i ? "" : "HTTP/1.1 400 Bad Request\r\n\r\n");
    const char *endpoints = format_text("127.0.0.1:%d,%s", port_reserve(), proxy_endpoint(front));
    const int64_t began = now_ms();
    lf_client *client =
        open_client_at(endpoints, ARGV("transport", "auto", "connect-timeout", "60s"));
    ck_assert_str_eq(lf_client_transport(client), "gateway");
    assert_usable(client, "job");
#ifdef HAVE_GRPC
    ck_assert_contains(open_failure(proxy_endpoint(front),
                                    ARGV("transport", "grpc", "connect-timeout", "60s"),
                                    LF_EUNAVAILABLE),
                       "set transport to auto or gateway");
#endif
    ck_assert_int_lt(now_ms() - began, PROMPT_MS);
}
END_TEST

#ifdef HAVE_GRPC
static void *heal_after_hang_ups(void *balancer)
{
    WAIT_UNTIL(proxy_counts(balancer).accepted >= 8);
    proxy_heal(balancer);
    return NULL;
}

START_TEST(auto_keeps_to_grpc_behind_a_balancer_whose_etcd_comes_up_late)
{
    struct proxy *balancer = proxy_start(etcd->members[0].port);
    proxy_cut(balancer);
    const pthread_t healer = start_thread(heal_after_hang_ups, balancer);
    lf_client *client = open_client_at(proxy_endpoint(balancer), ARGV("transport", "auto"));
    pthread_join(healer, NULL);
    ck_assert_str_eq(lf_client_transport(client), "grpc");
}
END_TEST
#endif

START_TEST(a_gateway_that_is_off_is_named_and_auto_needs_none)
{
    const struct cluster *cluster = cluster_start(&(struct cluster_options){.gateway_off = true});
    const char *message =
        open_failure(cluster->endpoints, ARGV("transport", "gateway"), LF_EUNAVAILABLE);
    ck_assert_contains(message, "gateway is off");
    ck_assert_contains(message, "enable-grpc-gateway");
#ifdef HAVE_GRPC
    lf_client *client = open_client_at(cluster->endpoints, ARGV("transport", "auto"));
    ck_assert_str_eq(lf_client_transport(client), "grpc");
    assert_usable(client, "job");
#else
    ck_assert_contains(open_failure(cluster->endpoints, ARGV("transport", "auto"), LF_EUNAVAILABLE),
                       "gateway is off");
#endif
}
END_TEST

static struct cluster *secure; /* it wants client certificates */

static void start_secure_etcd(void)
{
    secure = cluster_start(&(struct cluster_options){.client_certs = true});
}

static const char *const *with_certificate(const char *const *overrides)
{
    return argv_join(
        ARGV("cacert", secure->cacert, "cert", secure->client.cert, "key", secure->client.key),
        overrides);
}

START_TEST(waits_and_watches_work_with_client_certificates)
{
    const struct certificate named = cluster_certificate(secure, "alice");
    lf_lock *first = hold(open_client_at(secure->endpoints, with_certificate(NULL)), "job");
    struct contender *second =
        waiter_on(open_client_at(secure->endpoints,
                                 with_certificate(ARGV("cert", named.cert, "key", named.key))),
                  "job");
    ck_assert_ok(lf_lock_release(first));
    ck_assert_ok(outcome(second));
    cluster_delete(secure, cluster_list(secure, "job/").at[0].key);
    expect_loss(second, LF_LOSS_KEY_DELETED);
}
END_TEST

/* tests/transport has the other mistakes in TLS settings. This shows that their messages reach the
 * caller. */
START_TEST(a_missing_client_certificate_is_named)
{
    const char *const *settings = with_certificate(ARGV(BRIEFLY, "cert", "", "key", ""));
    ck_assert_contains(open_failure(secure->endpoints, settings, LF_EUNAVAILABLE),
                       "set cert and key");
}
END_TEST

START_TEST(an_unreadable_certificate_is_named)
{
    const char *missing = format_text("%s/missing.pem", secure->directory);
    for (const char *const *key = ARGV("cacert", "cert", "key"); *key; key++) {
        const char *message =
            open_failure(secure->endpoints, with_certificate(ARGV(*key, missing)), LF_EINVAL);
        ck_assert_contains(message, missing);
        ck_assert_contains(message, "No such file");
    }
}
END_TEST

int main(void)
{
    TCase *endpoints = test_case_on_etcd("endpoints");
    tcase_add_test(endpoints, endpoints_work_as_people_type_them);
    tcase_add_loop_test(endpoints, ipv6_works_with_and_without_tls, 0, 2);
    tcase_add_test(endpoints, silent_members_at_the_head_of_the_list_are_passed_over);
    tcase_add_test(endpoints, a_failed_open_names_each_endpoint_and_its_error);
    tcase_add_test(endpoints, a_redirect_is_not_followed);
    tcase_add_loop_test(endpoints, a_malformed_reply_is_named, 0,
                        sizeof malformed_replies / sizeof *malformed_replies);
    tcase_add_test(endpoints, auto_prefers_grpc);
    tcase_add_loop_test(endpoints, behind_a_proxy_for_http_1_auto_turns_to_the_gateway, 0, 2);
#ifdef HAVE_GRPC
    tcase_add_test(endpoints, auto_keeps_to_grpc_behind_a_balancer_whose_etcd_comes_up_late);
#endif
    tcase_add_test(endpoints, a_gateway_that_is_off_is_named_and_auto_needs_none);

    TCase *tls = test_case("tls");
    tcase_add_unchecked_fixture(tls, start_secure_etcd, NULL);
    tcase_add_checked_fixture(tls, NULL, close_all);
    tcase_add_test(tls, waits_and_watches_work_with_client_certificates);
    tcase_add_test(tls, a_missing_client_certificate_is_named);
    tcase_add_test(tls, an_unreadable_certificate_is_named);
    return test_run();
}
