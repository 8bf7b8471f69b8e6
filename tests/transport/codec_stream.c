/* A gateway stream gives the same messages however the network cuts it. */
#include "codec.h"

#include "etcd/gateway/framing.h"
#include "etcd/gateway/json_decode.h"

#define RESULT(fields) "{\"result\":{\"header\":{\"revision\":\"9\"}," fields "}}\n"
#define DELETION(revision)                                                                         \
    "{\"type\":\"DELETE\",\"kv\":{\"key\":\"YQ==\",\"mod_revision\":\"" revision "\"}}"

/* etcd 3.4 puts no newline after the final error. */
static const char stream[] = RESULT("\"watch_id\":\"1\",\"created\":true") "\n" //
    RESULT("\"watch_id\":\"1\",\"events\":[" DELETION("9007199254740993") "]")  //
    "{\"error\":{\"grpc_code\":14,\"http_code\":503,\"message\":\"etcdserver: no leader\"}}";

static const char *describe(struct bytes text)
{
    struct decoder *decoder = fresh_decoder(NULL);
    struct watch_message message;
    if (!lfi_json_decode_watch(decoder, text, &message)) {
        return format_text("%s", decoder->failure.text);
    }
    if (message.canceled) {
        lfi_explain_cancel(&decoder->failure, &message);
        return format_text("%s", decoder->failure.text);
    }
    return message.reply.created
               ? "created"
               : format_text("deleted at %lld", (long long)message.reply.events[0].kv.mod_revision);
}

START_TEST(chunks_of_every_size_give_the_same_messages)
{
    const size_t size = strlen(stream);
    for (size_t chunk = 1; chunk <= size; chunk++) {
        struct framer framer = {0};
        struct buffer received = {0};
        const char *story = "";
        for (size_t at = 0; at < size; at += chunk) {
            const bool last = at + chunk >= size;
            lfi_buffer_append(&received, (struct bytes){stream + at, last ? size - at : chunk});
            for (struct bytes text; lfi_framer_next(&framer, &received, last, &text);) {
                story = format_text("%s%s;", story, describe(text));
            }
        }
        ck_assert_str_eq(story, "created;deleted at 9007199254740993;etcdserver: no leader;");
        ck_assert_uint_eq(received.size, 0);
        lfi_buffer_free(&received);
    }
}
END_TEST

static const struct {
    const char *message;
    const char *cause;
} endings[] = {
    {"{\"result\":{\"header\":{},\"canceled\":true,\"compact_revision\":\"4\"}}", "compaction"},
    {RESULT("\"created\":true,\"canceled\":true,\"cancel_reason\":\"rpc error: code = "
            "Unauthenticated desc = etcdserver: invalid auth token\""),
     "invalid auth token"},
    {RESULT("\"events\":[" DELETION("8") "," DELETION("7") "]"), "out of order"},
    {RESULT("\"events\":[{\"type\":\"DELETE\"}]"), "without its name"},
    {RESULT("\"events\":[{\"type\":\"EXPIRE\"}]"), "type of event"},
    {"{\"result\":{\"created\":true}}", "no header"},
    {"{\"result\":{\"crea", "malformed"},
};

START_TEST(a_message_that_ends_a_watch_names_the_cause)
{
    ck_assert_contains(describe(bytes_of(endings[_i].message)), endings[_i].cause);
}
END_TEST

void add_stream_tests(void)
{
    TCase *tests = test_case("stream");
    tcase_add_test(tests, chunks_of_every_size_give_the_same_messages);
    tcase_add_loop_test(tests, a_message_that_ends_a_watch_names_the_cause, 0,
                        (int)COUNT_OF(endings));
}
