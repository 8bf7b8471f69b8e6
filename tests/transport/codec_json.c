#include "codec.h"

#include "etcd/gateway/base64.h"
#include "etcd/gateway/json_decode.h"
#include "etcd/transport.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define HEADER "'header':{'revision':'5'}"

/* The cases are written with ' for ". */
static struct bytes json(const char *text)
{
    char *copy = harness_alloc(strlen(text) + 1);
    for (size_t i = 0; text[i]; i++) {
        copy[i] = (char)(text[i] == '\'' ? '"' : text[i]);
    }
    return bytes_of(copy);
}

static struct etcd_reply decode(enum rpc rpc, long status, struct bytes body, const char *secret)
{
    const struct request_shape shape = {.rpc = rpc, .lease = 7, .op_count = 1, .op_kinds = {0}};
    struct decoder *decoder = fresh_decoder(secret);
    struct etcd_reply reply;
    return lfi_json_decode_reply(decoder, &shape, status, body, &reply)
               ? reply
               : failed_reply(&decoder->failure, false);
}

static const char range_reply[] =
    " { 'header': {'cluster_id':'18446744073709551615', 'member_id':'9223372036854775809',"
    "'revision':'9007199254740993', 'raft_term':'2'}, 'novel':[1,{}],"
    "'kvs':[{'key':'YQ==', 'value':null, 'create_revision':'9007199254740993',"
    "'mod_revision':'9007199254740993', 'lease':'-9223372036854775808'}] }";

START_TEST(numbers_keep_all_64_bits)
{
    const struct etcd_reply reply = decode(RPC_RANGE, HTTP_OK, json(range_reply), NULL);
    ck_assert_int_eq(reply.outcome, ETCD_OK);
    ck_assert_uint_eq(reply.header.cluster_id, UINT64_MAX);
    ck_assert_uint_eq(reply.header.member_id, (uint64_t)INT64_MAX + 2);
    ck_assert_int_eq(reply.header.revision, PAST_DOUBLE);
    ck_assert_int_eq(reply.results[0].kvs[0].create_revision, PAST_DOUBLE);
    ck_assert_int_eq(reply.results[0].kvs[0].lease, INT64_MIN);
}
END_TEST

START_TEST(a_reply_cut_anywhere_is_refused)
{
    const struct bytes whole = json(range_reply);
    for (size_t size = 0; size < whole.size; size++) {
        ck_assert_int_eq(decode(RPC_RANGE, HTTP_OK, (struct bytes){whole.data, size}, NULL).outcome,
                         ETCD_BAD_REPLY);
    }
}
END_TEST

static const struct {
    enum rpc rpc;
    const char *body;
    const char *cause;
} malformed[] = {
    {RPC_PUT, "[]", "not one whole JSON object"},
    {RPC_PUT, "{" HEADER "}{}", "not one whole JSON object"},
    {RPC_PUT, "{'a':[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "nested too deeply"},
    {RPC_PUT, "{}", "no header"},
    {RPC_PUT, "{'header':{'revision':'9223372036854775807'}}", "no header"},
    {RPC_PUT, "{'header':{'revision':9007199254740993}}", "\"revision\""},
    {RPC_PUT, "{'header':{'revision':'9223372036854775808'}}", "\"revision\""},
    {RPC_PUT, "{'header':{'revision':' 5'}}", "\"revision\""},
    {RPC_PUT, "{'header':{'revision':'5e3'}}", "\"revision\""},
    {RPC_PUT, "{'header':{'revision':''}}", "\"revision\""},
    {RPC_PUT, "{'header':{'revision':'5','cluster_id':'18446744073709551616'}}", "\"cluster_id\""},
    {RPC_RANGE, "{" HEADER ",'kvs':{}}", "\"kvs\""},
    {RPC_RANGE, "{" HEADER ",'kvs':[1]}", "\"kvs\""},
    {RPC_RANGE, "{" HEADER ",'kvs':[{'key':'Y'}]}", "base64"},
    {RPC_RANGE, "{" HEADER ",'kvs':[{'key':'YQ=='}]}", "without its name or revisions"},
    {RPC_RANGE, "{" HEADER ",'more':true}", "impossible count"},
    {RPC_TXN, "{" HEADER "}", "without compares failed"},
    {RPC_TXN, "{" HEADER ",'succeeded':true}", "do not match"},
    {RPC_TXN, "{" HEADER ",'succeeded':true,'responses':[{'response_put':{}}]}", "another kind"},
    {RPC_GRANT, "{" HEADER ",'ID':'7'}", "impossible TTL"},
    {RPC_KEEPALIVE, "{'result':{" HEADER ",'ID':'8','TTL':'5'}}", "another lease"},
    {RPC_KEEPALIVE, "{'result':{" HEADER ",'ID':'7','TTL':'9000000001'}}", "impossible TTL"},
    {RPC_AUTHENTICATE, "{" HEADER ",'token':'a\\r\\nb'}", "no usable auth token"},
    {RPC_STATUS, "{}", "no version"},
};

START_TEST(what_etcd_never_sends_is_refused)
{
    const struct etcd_reply reply =
        decode(malformed[_i].rpc, HTTP_OK, json(malformed[_i].body), NULL);
    ck_assert_int_eq(reply.outcome, ETCD_BAD_REPLY);
    ck_assert_contains(reply.error, malformed[_i].cause);
}
END_TEST

START_TEST(a_reply_past_a_limit_is_refused)
{
    char *commas = memset(harness_alloc(TRANSPORT_REPLY_MAX + 1), ',', TRANSPORT_REPLY_MAX + 1);
    ck_assert_contains(
        decode(RPC_PUT, HTTP_OK, (struct bytes){commas, TRANSPORT_REPLY_MAX + 1}, NULL).error,
        "32 MiB");
    ck_assert_contains(decode(RPC_PUT, HTTP_OK, (struct bytes){commas, 2 << 20}, NULL).error,
                       "JSON values");
}
END_TEST

#define NO_LEADER "'etcdserver: no leader'"

static const struct {
    long status;
    const char *body;
    enum etcd_outcome outcome;
    const char *text;
} errors[] = {
    {503, "{'error':" NO_LEADER ",'message':" NO_LEADER ",'code':14}", ETCD_UNREACHED, "no leader"},
    {503, "{'code':14, 'message':" NO_LEADER "}", ETCD_UNREACHED, "no leader"},
    {503, "{'error':{'grpc_code':14,'http_code':503,'message':" NO_LEADER ",'http_status':'x'}}",
     ETCD_UNREACHED, "no leader"},
    {503, "{'error':{'code':14,'message':" NO_LEADER "}}\n", ETCD_UNREACHED, "no leader"},
    {200, "{'error':{'grpc_code':14,'message':" NO_LEADER "}}", ETCD_UNREACHED, "no leader"},
    {200, "{'error':{'code':14,'message':" NO_LEADER "}}", ETCD_UNREACHED, "no leader"},
    {429, "{'code':8,'message':'etcdserver: too many requests'}", ETCD_UNREACHED, "too many"},
    {503, "{'code':14,'message':'etcdserver: request timed out'}", ETCD_UNKNOWN, "timed out"},
    {503, "{'code':14,'message':'etcdserver: leader changed'}", ETCD_UNKNOWN, "leader changed"},
    {500, "{'code':2,'message':'context deadline exceeded'}", ETCD_UNKNOWN, "code 2: context"},
    {500, "{'code':99}", ETCD_UNKNOWN, "code 99"},
    {404, "{'code':5,'message':'etcdserver: requested lease not found'}", ETCD_NO_LEASE, "lease"},
    {404, "404 page not found\n", ETCD_NO_GATEWAY, "gateway is off"},
    {400, "CommonName of client sending a request", ETCD_NO_GATEWAY, "common name"},
    {503, "{'code':14,'message':'remote error: tls: bad certificate'}", ETCD_NO_GATEWAY,
     "clientAuth"},
    {502, "<h1>\x1b[2J\xff</h1>\r\n", ETCD_UNKNOWN, "HTTP 502: <h1>\\x1b[2J\\xff</h1>"},
    {302, "", ETCD_BAD_REPLY, "HTTP 302"},
};

START_TEST(every_shape_of_error_is_classed)
{
    const struct etcd_reply reply =
        decode(RPC_KEEPALIVE, errors[_i].status, json(errors[_i].body), NULL);
    ck_assert_int_eq(reply.outcome, errors[_i].outcome);
    ck_assert_contains(reply.error, errors[_i].text);
}
END_TEST

START_TEST(an_error_never_quotes_the_credential_and_is_cut_short)
{
    struct etcd_reply reply =
        decode(RPC_PUT, 401, json("{'code':16,'message':'invalid auth token s3cret'}"), "s3cret");
    ck_assert_int_eq(reply.outcome, ETCD_AUTH_TOKEN_STALE);
    ck_assert_ptr_null(strstr(reply.error, "s3cret"));
    ck_assert_ptr_null(strstr(decode(RPC_PUT, 500, json("got s3cret"), "s3cret").error, "s3cret"));

    reply = decode(RPC_PUT, 400, bytes_of(format_text("%5000s", "")), NULL);
    ck_assert_contains(reply.error, "...; check that the endpoint");
}
END_TEST

START_TEST(base64_agrees_with_the_resolver_library_at_every_length)
{
    char plain[256];
    for (size_t i = 0; i < sizeof plain; i++) {
        plain[i] = (char)(255 - i);
    }
    for (size_t size = 0; size <= sizeof plain; size++) {
        char text[400] = "";
        lfi_base64_encode(text, (struct bytes){plain, size});
        ck_assert_str_eq(text, base64_text(plain, size));
        char back[sizeof plain + 2];
        size_t back_size;
        ck_assert(lfi_base64_decode(back, &back_size, bytes_of(text)));
        ck_assert(bytes_equal((struct bytes){back, back_size}, (struct bytes){plain, size}));
    }
    for (const char *const *bad = ARGV("YQ", "YQ=a", "====", "Y===", "YQ==YQ==", "-_-_"); *bad;
         bad++) {
        size_t size;
        ck_assert_msg(!lfi_base64_decode(plain, &size, bytes_of(*bad)), "took %s", *bad);
    }
}
END_TEST

static bool parses(struct decoder *decoder, struct bytes body)
{
    struct etcd_reply reply;
    lfi_decoder_begin(decoder, NULL);
    return lfi_json_decode_reply(decoder, &(struct request_shape){.rpc = RPC_REVOKE}, HTTP_OK, body,
                                 &reply);
}

struct parser {
    atomic_bool running;
    atomic_bool stopped;
};

static void *parse_until_stopped(void *context)
{
    struct parser *parser = context;
    /* Cut short, so that it allocates only inside the parser: ASan's heap is not fork-safe. */
    const struct bytes body = json(format_text("{'padding':'%20000s'", ""));
    struct decoder decoder = {0};
    while (!parses(&decoder, body) && !parser->stopped) {
        parser->running = true;
        usleep(1);
    }
    lfi_arena_free(&decoder.arena);
    return NULL;
}

START_TEST(a_child_forked_during_a_parse_can_parse)
{
    const struct bytes body = json("{" HEADER "}");
    ck_assert(parses(fresh_decoder(NULL), body));
    struct parser parser = {false, false};
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, parse_until_stopped, &parser), 0);
    WAIT_UNTIL(parser.running);
    for (int i = 0; i < 50; i++) {
        const pid_t child = process_fork();
        if (child == 0) {
            _exit(parses(fresh_decoder(NULL), body) ? 0 : 1);
        }
        ck_assert_int_eq(process_wait(child), 0);
    }
    parser.stopped = true;
    pthread_join(thread, NULL);
}
END_TEST

void add_json_tests(void)
{
    TCase *tests = test_case("json");
    tcase_add_test(tests, numbers_keep_all_64_bits);
    tcase_add_test(tests, a_reply_cut_anywhere_is_refused);
    tcase_add_loop_test(tests, what_etcd_never_sends_is_refused, 0, (int)COUNT_OF(malformed));
    tcase_add_test(tests, a_reply_past_a_limit_is_refused);
    tcase_add_loop_test(tests, every_shape_of_error_is_classed, 0, (int)COUNT_OF(errors));
    tcase_add_test(tests, an_error_never_quotes_the_credential_and_is_cut_short);
    tcase_add_test(tests, base64_agrees_with_the_resolver_library_at_every_length);
    tcase_add_test(tests, a_child_forked_during_a_parse_can_parse);
}
