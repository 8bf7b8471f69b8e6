/* The S3 guard against bad settings, and against a mock of servers that it must refuse. */
#include "s3-suite.h"

#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define URL "s3://shop/stock"
#define SESSION_TOKEN "test-session-token"

enum server_flaw {
    IGNORES_IF_NONE_MATCH,
    IGNORES_IF_MATCH,
    CHECKS_AT_THE_START,
    LACKS_CONDITIONS,
    QUOTES_THE_REQUEST,
    REDIRECTS,
    ALWAYS_FAILS,
    IS_NO_STORE
};

/* It stores only the version of one object, which is the guard's scratch object. */
static enum server_flaw flaw;
static int listener;
static atomic_int version;
static atomic_int head_writes;
static atomic_int clear_requests;

static int status_of_put(const char *headers)
{
    const bool creates = strstr(headers, "If-None-Match: *");
    const char *match = strstr(headers, "If-Match: \"");
    if (flaw == LACKS_CONDITIONS && (creates || match)) {
        return 501;
    }
    if (creates && flaw != IGNORES_IF_NONE_MATCH && version > 0) {
        return 412;
    }
    return match && flaw != IGNORES_IF_MATCH &&
                   strtol(match + strlen("If-Match: \""), NULL, 10) != version
               ? 412
               : 200;
}

static void answer(int fd, FILE *input, const char *headers)
{
    const bool puts = strncmp(headers, "PUT ", 4) == 0;
    int status = puts ? status_of_put(headers) : 404;
    const char *length = strstr(headers, "Content-Length: ");
    for (long left = length ? strtol(strchr(length, ' '), NULL, 10) : 0; left > 0; left--) {
        getc(input);
    }
    const char *body = puts ? "" : "<Error><Code>NoSuchKey</Code></Error>";
    head_writes += puts && !strstr(headers, ".leasefence/");
    if (flaw == QUOTES_THE_REQUEST) {
        status = strstr(headers, SESSION_TOKEN "\r\n") ? 403 : 400;
        body = format_text("<Error><Code>Denied</Code><Message>%s</Message></Error>",
                           strstr(headers, "x-amz-security-token: "));
    } else if (flaw > QUOTES_THE_REQUEST) {
        status = flaw == REDIRECTS ? 307 : flaw == ALWAYS_FAILS ? 503 : 404;
        body = "<html></html>";
    }
    const char *reply =
        format_text("HTTP/1.1 %d -\r\nETag: \"%d\"\r\nLocation: /moved\r\nConnection: close\r\n"
                    "Content-Length: %zu\r\n\r\n%s",
                    status, status == 200 ? ++version : 0, strlen(body), body);
    send(fd, reply, strlen(reply), MSG_NOSIGNAL);
}

static void *serve_connection(void *input)
{
    const int first = ungetc(getc(input), input);
    if (first >= 'A' && first <= 'Z') { /* else TLS, at which it hangs up */
        clear_requests++;
        const char *headers = "";
        for (char line[1024]; fgets(line, sizeof line, input) && *line != '\r';) {
            headers = format_text("%s%s", headers, line);
        }
        answer(fileno(input), input, headers);
    }
    fclose(input);
    return NULL;
}

static void *serve(void *argument)
{
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
        pthread_t thread;
        pthread_create(&thread, NULL, serve_connection, fdopen(fd, "r"));
        pthread_detach(thread);
    }
    return argument;
}

/* Gives host:port. */
static const char *mock_start(enum server_flaw chosen)
{
    flaw = chosen;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 16) == 0 &&
              getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    pthread_t thread;
    ck_assert(!pthread_create(&thread, NULL, serve, NULL));
    return format_text("127.0.0.1:%d", ntohs(address.sin_port));
}

static int claim_by_environment(void)
{
    lf_s3 *s3 = NULL;
    int code = lf_s3_open(NULL, &s3);
    if (code == 0) {
        code = lf_s3_claim(s3, URL, "sale", 5);
    }
    lf_s3_close(s3);
    const char *const secrets[] = {S3_KEY_ID, S3_SECRET, SESSION_TOKEN};
    for (size_t i = 0; i < sizeof secrets / sizeof *secrets; i++) {
        ck_assert_msg(!strstr(lf_s3_last_error(), secrets[i]), "%s", lf_s3_last_error());
    }
    return code;
}

static const struct {
    int code;
    const char *message;
} verdicts[] = {[IGNORES_IF_NONE_MATCH] = {LF_EINVAL, "ignores If-None-Match"},
                [IGNORES_IF_MATCH] = {LF_EINVAL, "ignores If-Match"},
                [CHECKS_AT_THE_START] = {LF_EINVAL, "overlapping"},
                [LACKS_CONDITIONS] = {LF_EINVAL, "supports conditional writes"},
                [QUOTES_THE_REQUEST] = {LF_EAUTH, "403 Denied"},
                [REDIRECTS] = {LF_EINVAL, "AWS_REGION"},
                [ALWAYS_FAILS] = {LF_EUNAVAILABLE, "503"},
                [IS_NO_STORE] = {LF_EIO, "AWS_ENDPOINT_URL"}};

START_TEST(a_bad_server_is_refused_before_any_head_is_written)
{
    s3_use_endpoint(format_text(" http://%s/\r\n", mock_start((enum server_flaw)_i)));
    setenv("AWS_SESSION_TOKEN", SESSION_TOKEN "\r", 1);
    setenv("http_proxy", format_text("http://127.0.0.1:%d", port_reserve()), 1);
    assert_code(claim_by_environment(), verdicts[_i].code, verdicts[_i].message);
    ck_assert_int_eq(head_writes, 0);
    ck_assert(_i != REDIRECTS || clear_requests == 1);
}
END_TEST

START_TEST(an_endpoint_without_a_scheme_gets_nothing_in_clear)
{
    s3_use_endpoint(mock_start(IS_NO_STORE));
    assert_code(claim_by_environment(), LF_EUNAVAILABLE, "no reply from https://");
    ck_assert_int_eq(clear_requests, 0);
}
END_TEST

START_TEST(bad_settings_and_urls_are_named)
{
    const char *closed = format_text("127.0.0.1:%d", port_reserve());
    const char *const settings[][2] = {
        {"AWS_ACCESS_KEY_ID", ""},
        {"AWS_SECRET_ACCESS_KEY", " "},
        {"AWS_SESSION_TOKEN", SESSION_TOKEN "\r\nInjected: header"},
        {"AWS_REGION", "region/"},
        {"AWS_ENDPOINT_URL", format_text("http://user:%s@%s", S3_SECRET, closed)},
        {"AWS_ENDPOINT_URL", format_text("ftp://%s", closed)}};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        environment_scrub();
        s3_use_endpoint(closed);
        setenv(settings[i][0], settings[i][1], 1);
        assert_code(claim_by_environment(), LF_EINVAL, settings[i][0]);
    }
    const char *const urls[][2] = {{"shop/stock", "s3://BUCKET/KEY"},
                                   {"s3://Shop/stock", "small letters"},
                                   {"s3://shop", "names no object"},
                                   {"s3://shop/folder/", "names no object"},
                                   {"s3://shop/a/../b", "names no object"},
                                   {"s3://shop/a.leasefence/b", "own data"},
                                   {format_text("s3://shop/%961s", ""), "960 bytes"}};
    lf_s3 *s3 = open_store(closed);
    for (size_t i = 0; i < sizeof urls / sizeof *urls; i++) {
        assert_code(lf_s3_claim(s3, urls[i][0], "sale", 5), LF_EINVAL, urls[i][1]);
    }
}
END_TEST

void add_bad_server_tests(void)
{
    TCase *tests = test_case("bad-server");
    tcase_add_loop_test(tests, a_bad_server_is_refused_before_any_head_is_written, 0,
                        IS_NO_STORE + 1);
    tcase_add_test(tests, an_endpoint_without_a_scheme_gets_nothing_in_clear);
    tcase_add_test(tests, bad_settings_and_urls_are_named);
}
