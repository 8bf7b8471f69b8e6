/* The gRPC transport against servers that are broken, hostile, or not for HTTP/2 at all. */
#include "mock_http2.h"

#include <curl/curl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define TEXT(literal)                                                                              \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }
#define NO_SETTINGS ((struct bytes){0})

/* Frames on the first stream of a connection. */
#define HEAD(fields)                                                                               \
    {                                                                                              \
        NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, 1, TEXT(fields)                                 \
    }
#define TAIL(fields)                                                                               \
    {                                                                                              \
        NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS | NGHTTP2_FLAG_END_STREAM, 1, TEXT(fields)       \
    }
#define BODY(bytes)                                                                                \
    {                                                                                              \
        NGHTTP2_DATA, 0, 1, TEXT(bytes)                                                            \
    }
#define RESET(code)                                                                                \
    {                                                                                              \
        NGHTTP2_RST_STREAM, 0, 1, TEXT("\0\0\0" code)                                              \
    }
#define GOAWAY(last_stream)                                                                        \
    {                                                                                              \
        NGHTTP2_GOAWAY, 0, 0, TEXT("\0\0\0" last_stream "\0\0\0\0")                                \
    }

/* The linker puts these two between the transport and the real functions. */
int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);
curl_version_info_data *__real_curl_version_info(CURLversion age);
curl_version_info_data *__wrap_curl_version_info(CURLversion age);

static time_t skipped_s; /* on the transport's clock, which the harness does not use */
static const char *tls_library;

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    const int result = __real_clock_gettime(clock, now);
    now->tv_sec += clock == CLOCK_MONOTONIC ? skipped_s : 0;
    return result;
}

curl_version_info_data *__wrap_curl_version_info(CURLversion age)
{
    static curl_version_info_data pretended;
    if (!tls_library) {
        return __real_curl_version_info(age);
    }
    pretended.ssl_version = tls_library;
    return &pretended;
}

static struct mock_server server;
static struct transport_driver *driver;

static void start_server(void)
{
    server = mock_start();
    driver = server.driver;
}

static void close_driver(void)
{
    driver_close(driver);
}

static struct answer *send_put(size_t size)
{
    struct etcd_op op = put_op("key", "");
    op.value = (struct bytes){harness_alloc(size + 1), size};
    return driver_send(driver, lone_request(op));
}

static struct etcd_reply await_reply(const struct answer *answer)
{
    DRIVE_UNTIL(driver, answer->done);
    return answer->reply;
}

/* Makes a call, which must come on that connection and succeed. */
static void assert_served_on(struct mock_connection connection, const struct answer *answer)
{
    mock_answer(connection, mock_await(connection, NGHTTP2_HEADERS).stream);
    ck_assert_outcome(await_reply(answer), ETCD_OK);
}

static void assert_served_on_new_connection(void)
{
    const struct answer *answer = send_put(0);
    assert_served_on(mock_accept_http2(server, NO_SETTINGS), answer);
}

/* Starts the first watch of the transport, on the first stream of a new connection. */
static struct watcher *start_watch(struct mock_connection *connection)
{
    struct watcher *watcher =
        driver_add_watch(driver, (struct etcd_watch_request){.key = bytes_of("key")});
    *connection = mock_accept_http2(server, NO_SETTINGS);
    mock_await(*connection, NGHTTP2_DATA);
    mock_send(*connection, (struct mock_frame)HEAD(GRPC_HEADERS));
    mock_send(*connection, (struct mock_frame)BODY("\0\0\0\0\010\x0a\x02\x18\x05\x10\x01\x18\x01"));
    DRIVE_UNTIL(driver, watcher->times_created);
    return watcher;
}

static const struct {
    enum etcd_outcome outcome;
    bool ends_connection;
    const char *error;
    struct mock_frame frames[3];
} replies[] = {
    {ETCD_OK, false, NULL, {HEAD(HTTP_STATUS("100")), HEAD(GRPC_HEADERS), BODY(SOUND_REPLY)}},
    {ETCD_OK, false, NULL, {HEAD(GRPC_HEADERS), BODY("\0\0\0"), BODY("\0\004\x0a\x02\x18\x05")}},
    {ETCD_OK, true, NULL, {GOAWAY("\1"), HEAD(GRPC_HEADERS), BODY(SOUND_REPLY)}},

    /* The request was not begun. */
    {ETCD_UNREACHED, false, "not taking requests", {RESET("\7")}},
    {ETCD_UNREACHED, true, "not taking requests", {GOAWAY("\0")}},
    {ETCD_NO_GRPC, false, "HTTP 404", {HEAD(HTTP_STATUS("404")), BODY("not found")}},
    {ETCD_NO_GRPC, false, "HTTP 415", {TAIL(HTTP_STATUS("415"))}},
    {ETCD_DENIED,
     false,
     "no\\x1b way",
     {TAIL(GRPC_HEADERS GRPC_STATUS("7") "\0\014grpc-message\013no%1B%20way")}},

    /* It may have been applied. */
    {ETCD_UNKNOWN, false, "REFUSED_STREAM", {HEAD(GRPC_HEADERS), RESET("\7")}},
    {ETCD_UNKNOWN, false, "INTERNAL_ERROR", {RESET("\2")}},
    {ETCD_UNKNOWN, false, "HTTP 502", {TAIL(HTTP_STATUS("502"))}},
    {ETCD_UNKNOWN, false, "HTTP 408", {TAIL(HTTP_STATUS("408"))}},
    {ETCD_UNKNOWN, false, "without a status", {TAIL(GRPC_HEADERS)}},
    {ETCD_UNKNOWN, false, "without a status", {TAIL(GRPC_HEADERS GRPC_STATUS("x"))}},
    {ETCD_BAD_REPLY, false, "it is empty", {TAIL(GRPC_HEADERS GRPC_STATUS("0"))}},
    {ETCD_BAD_REPLY, false, "not gRPC", {HEAD(HTTP_STATUS("200")), BODY(SOUND_REPLY)}},
    {ETCD_BAD_REPLY, true, "rules of HTTP/2", {BODY(SOUND_REPLY)}},
    {ETCD_BAD_REPLY, false, "compressed", {HEAD(GRPC_HEADERS), BODY("\1\0\0\0\0")}},
    {ETCD_BAD_REPLY, false, "too large", {HEAD(GRPC_HEADERS), BODY("\0\xff\xff\xff\xff")}},
    {ETCD_BAD_REPLY,
     false,
     "cut short",
     {HEAD(GRPC_HEADERS), BODY("\0\0\0\0\7ab"), TAIL(GRPC_STATUS("0"))}},
    {ETCD_BAD_REPLY, true, "rules of HTTP/2", {HEAD("\xff\xff\xff\xff\xff\xff\xff")}},
    {ETCD_BAD_REPLY, true, "rules of HTTP/2", {{NGHTTP2_DATA, 0, 0, TEXT("on no stream")}}},
    {ETCD_BAD_REPLY,
     true,
     "rules of HTTP/2",
     {{NGHTTP2_WINDOW_UPDATE, 0, 0, TEXT("\x7f\xff\xff\xff")}}},
    {ETCD_BAD_REPLY,
     true,
     "rules of HTTP/2",
     {{NGHTTP2_PUSH_PROMISE, NGHTTP2_FLAG_END_HEADERS, 1, TEXT("\0\0\0\2")}}},
};

START_TEST(each_reply_is_classed_and_the_next_call_works)
{
    const struct answer *answer = send_put(0);
    const struct mock_connection connection = mock_accept_http2(server, NO_SETTINGS);
    mock_await(connection, NGHTTP2_DATA);
    for (size_t i = 0; i < COUNT_OF(replies[_i].frames) && replies[_i].frames[i].payload.data;
         i++) {
        mock_send(connection, replies[_i].frames[i]);
    }
    const struct etcd_reply reply = ck_assert_outcome(await_reply(answer), replies[_i].outcome);
    if (replies[_i].error) {
        ck_assert_contains(reply.error, replies[_i].error);
    }
    if (replies[_i].ends_connection) {
        mock_await_close(connection);
        assert_served_on_new_connection();
    } else {
        assert_served_on(connection, send_put(0));
    }
}
END_TEST

START_TEST(after_a_goaway_watches_end_and_new_calls_move_at_once)
{
    struct mock_connection old;
    const struct watcher *watcher = start_watch(&old);
    const struct answer *in_flight = send_put(0);
    const uint32_t stream = mock_await(old, NGHTTP2_HEADERS).stream;
    mock_send(old, (struct mock_frame)GOAWAY("\x7f"));
    DRIVE_UNTIL(driver, watcher->error);
    assert_served_on_new_connection();
    mock_answer(old, stream);
    ck_assert_outcome(await_reply(in_flight), ETCD_OK);
    mock_await_close(old);
}
END_TEST

START_TEST(a_flood_does_not_hold_up_a_timeout)
{
    /* Endless headers, and frames of a type that does not exist. */
    const struct mock_frame floods[] = {{NGHTTP2_CONTINUATION, 0, 1, TEXT(HTTP_STATUS("100"))},
                                        {0xee, 0, 0, {harness_alloc(16000), 16000}},
                                        {NGHTTP2_PING, 0, 0, TEXT("12345678")}};
    const struct answer *answer = send_put(0);
    const struct mock_connection connection = mock_accept_http2(server, NO_SETTINGS);
    mock_await(connection, NGHTTP2_DATA);
    if (floods[_i].type == NGHTTP2_CONTINUATION) {
        mock_send(connection, (struct mock_frame){NGHTTP2_HEADERS, .stream = 1});
    }
    for (; !answer->done; skipped_s++) {
        ck_assert_int_le(skipped_s, driver->route.timeout_ms / 1000 + 1);
        for (int i = 0; i < 100; i++) {
            mock_send(connection, floods[_i]);
        }
        driver->transport->wait(driver->transport, 0);
    }
    ck_assert(answer->reply.outcome == ETCD_UNKNOWN || answer->reply.outcome == ETCD_BAD_REPLY);
}
END_TEST

START_TEST(a_request_keeps_to_the_window_that_the_server_gives)
{
    const struct answer *answer = send_put(100);
    const struct mock_connection connection = mock_accept_http2(server, LITERAL("\0\4\0\0\0\012"));
    ck_assert_uint_eq(mock_await(connection, NGHTTP2_DATA).payload.size, 10);
    mock_send(connection, (struct mock_frame){NGHTTP2_WINDOW_UPDATE, 0, 1, TEXT("\0\0\1\0")});
    ck_assert(mock_await(connection, NGHTTP2_DATA).flags & NGHTTP2_FLAG_END_STREAM);
    mock_answer(connection, 1);
    ck_assert_outcome(await_reply(answer), ETCD_OK);
}
END_TEST

/* One large write; many small ones; and few, where the server allows only four streams. */
START_TEST(a_renewal_passes_writes_that_are_stuck)
{
    const size_t sizes[] = {1 << 20, 8 << 10, 0};
    const int counts[] = {1, TRANSPORT_CALLS_MAX - 2, 4};
    const struct answer *first = send_put(0);
    const struct mock_connection connection =
        mock_accept_http2(server, _i == 2 ? LITERAL("\0\3\0\0\0\4") : NO_SETTINGS);
    assert_served_on(connection, first);
    for (int i = 0; i < counts[_i]; i++) {
        send_put(sizes[_i]);
    }
    driver->transport->wait(driver->transport, 0);

    /* The server never opens a window or answers a write. */
    const struct answer *read = driver_send(driver, lone_request(get_op("witness")));
    struct mock_frame frame;
    do {
        frame = mock_await(connection, NGHTTP2_DATA);
    } while (!memmem(frame.payload.data, frame.payload.size, "witness", strlen("witness")));
    mock_answer(connection, frame.stream);
    ck_assert_outcome(await_reply(read), ETCD_OK);
    mock_await(mock_accept_http2(server, NO_SETTINGS), NGHTTP2_DATA);
}
END_TEST

START_TEST(a_keepalive_is_closed_only_after_its_reply)
{
    const struct answer *answer =
        driver_send(driver, (struct etcd_request){ETCD_LEASE_KEEPALIVE, .lease = 7});
    const struct mock_connection connection = mock_accept_http2(server, NO_SETTINGS);
    ck_assert_uint_eq(mock_await(connection, NGHTTP2_DATA).flags, 0);
    mock_send(connection, (struct mock_frame)HEAD(GRPC_HEADERS));
    mock_send(connection, (struct mock_frame)BODY("\0\0\0\0\010\x0a\x02\x18\x05\x10\x07\x18\x0a"));
    ck_assert_int_eq(ck_assert_outcome(await_reply(answer), ETCD_OK).ttl_s, 10);
    ck_assert_uint_eq(mock_await(connection, NGHTTP2_DATA).flags, NGHTTP2_FLAG_END_STREAM);
}
END_TEST

START_TEST(streams_that_the_server_never_ends_do_not_pile_up)
{
    send_put(0);
    const struct mock_connection connection = mock_accept_http2(server, NO_SETTINGS);
    struct mock_frame frame;
    while ((frame = mock_next_frame(connection)).type != NGHTTP2_RST_STREAM) {
        if (frame.type == NGHTTP2_DATA) {
            ck_assert_uint_lt(frame.stream, 200);
            mock_send(connection, (struct mock_frame){NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS,
                                                      frame.stream, TEXT(GRPC_HEADERS)});
            mock_send(connection,
                      (struct mock_frame){NGHTTP2_DATA, 0, frame.stream, TEXT(SOUND_REPLY)});
            send_put(0);
        }
    }
    ck_assert_uint_eq(frame.stream, 1);
}
END_TEST

START_TEST(pings_are_answered_and_find_a_dead_connection)
{
    struct mock_connection connection;
    const struct watcher *watcher = start_watch(&connection);
    mock_send(connection, (struct mock_frame){NGHTTP2_PING, .payload = TEXT("12345678")});
    struct mock_frame ping = mock_await(connection, NGHTTP2_PING);
    ck_assert_uint_eq(ping.flags, NGHTTP2_FLAG_ACK);
    ck_assert_str_eq(ping.payload.data, "12345678");

    skipped_s += 10;
    ping = mock_await(connection, NGHTTP2_PING);
    ck_assert_uint_eq(ping.flags, 0);
    ping.flags = NGHTTP2_FLAG_ACK;
    mock_send(connection, ping);
    driver->transport->wait(driver->transport, 10);

    skipped_s += 10;
    mock_await(connection, NGHTTP2_PING);
    ck_assert_ptr_null(watcher->error);
    skipped_s += 5;
    DRIVE_UNTIL(driver, watcher->error);
    ck_assert_str_eq(watcher->error, "the connection went silent");
    mock_await_close(connection);
}
END_TEST

START_TEST(a_handshake_may_take_as_long_as_the_call_allows)
{
    driver->route.timeout_ms = 60000;
    const struct answer *answer = send_put(0);
    const struct mock_connection connection = mock_accept(server);
    mock_read(connection, NGHTTP2_CLIENT_MAGIC_LEN);
    skipped_s += 20;
    driver->transport->wait(driver->transport, 0);
    mock_send(connection, (struct mock_frame){.type = NGHTTP2_SETTINGS});
    assert_served_on(connection, answer);
}
END_TEST

/* It answers with an error, or it hangs up and answers only HTTP/1.1, or it hangs up on all. */
START_TEST(a_port_for_http_1_alone_is_told_from_one_that_is_down)
{
    const struct answer *answer = send_put(0);
    struct mock_connection connection = mock_accept(server);
    ck_assert_str_eq(mock_read(connection, 4).data, "PRI ");
    if (_i > 0) {
        close(connection.fd);
        connection = mock_accept(server);
        ck_assert_str_eq(mock_read(connection, 5).data, "HEAD ");
    }
    if (_i < 2) {
        mock_write(connection, LITERAL("HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n"));
    } else {
        close(connection.fd);
    }
    ck_assert_outcome(await_reply(answer), _i < 2 ? ETCD_NO_GRPC : ETCD_UNREACHED);
    assert_served_on_new_connection();
}
END_TEST

START_TEST(tls_that_refuses_h2_has_no_grpc)
{
    const struct cluster *keys = cluster_start(&(struct cluster_options){.tls = true});
    const char *address = format_text("127.0.0.1:%d", port_reserve());
    process_start(ARGV("openssl", "s_server", "-quiet", "-www", "-accept", address, "-alpn",
                       "http/1.1", "-cert", keys->server.cert, "-key", keys->server.key),
                  &(struct process_options){.output = "/dev/null"});
    struct transport_driver *secure =
        driver_open_tls(format_text("https://%s", address), keys->cacert, (struct certificate){0});
    struct etcd_reply reply;
    DRIVE_UNTIL(secure, !strstr((reply = driver_run(secure, get_op("key"))).error, "refused"));
    ck_assert_outcome(reply, ETCD_NO_GRPC);
    driver_close(secure);
}
END_TEST

START_TEST(a_libcurl_without_openssl_has_grpc_only_in_cleartext)
{
    tls_library = _i ? "GnuTLS/3.7.9" : "(OpenSSL/3.0.17) GnuTLS/3.7.9";
    assert_served_on_new_connection();
    struct transport_driver *secure =
        driver_open(format_text("https://%s", driver->endpoint.address));
    const struct etcd_reply reply = driver_run(secure, get_op("key"));
    ck_assert_contains(ck_assert_outcome(reply, ETCD_NO_GRPC).error, "OpenSSL");
    driver_close(secure);
}
END_TEST

int main(void)
{
    setenv("LEASEFENCE_TRANSPORT", "grpc", true);
    TCase *tests = test_case("http2");
    tcase_add_checked_fixture(tests, start_server, close_driver);
    tcase_add_loop_test(tests, each_reply_is_classed_and_the_next_call_works, 0,
                        (int)COUNT_OF(replies));
    tcase_add_test(tests, after_a_goaway_watches_end_and_new_calls_move_at_once);
    tcase_add_loop_test(tests, a_flood_does_not_hold_up_a_timeout, 0, 3);
    tcase_add_test(tests, a_request_keeps_to_the_window_that_the_server_gives);
    tcase_add_loop_test(tests, a_renewal_passes_writes_that_are_stuck, 0, 3);
    tcase_add_test(tests, a_keepalive_is_closed_only_after_its_reply);
    tcase_add_test(tests, streams_that_the_server_never_ends_do_not_pile_up);
    tcase_add_test(tests, pings_are_answered_and_find_a_dead_connection);
    tcase_add_test(tests, a_handshake_may_take_as_long_as_the_call_allows);
    tcase_add_loop_test(tests, a_port_for_http_1_alone_is_told_from_one_that_is_down, 0, 3);
    tcase_add_test(tests, tls_that_refuses_h2_has_no_grpc);
    tcase_add_loop_test(tests, a_libcurl_without_openssl_has_grpc_only_in_cleartext, 0, 2);
    return test_run();
}
