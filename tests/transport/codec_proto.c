/* The messages are spelt out byte by byte, so that they do not depend on our own .proto. */
#include "codec.h"

#include "etcd/grpc/proto_decode.h"
#include "etcd/grpc/stream.h"

#define WIRE(literal)                                                                              \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }
#define HEADER "\x0a\x02\x18\x05"
#define VARINT_PAST_DOUBLE "\x81\x80\x80\x80\x80\x80\x80\x10"
#define KEY_VALUE "\x0a\x01k\x10" VARINT_PAST_DOUBLE "\x18" VARINT_PAST_DOUBLE /* 21 bytes */

static struct etcd_reply decode(enum rpc rpc, struct bytes encoded)
{
    const struct request_shape shape = {.rpc = rpc, .lease = 7, .op_count = 1, .op_kinds = {0}};
    struct decoder *decoder = fresh_decoder(NULL);
    struct etcd_reply reply;
    return lfi_proto_decode_reply(decoder, &shape, encoded, &reply)
               ? reply
               : failed_reply(&decoder->failure, false);
}

/* One key, a field that a later etcd might add, and the header last. */
static const struct bytes range_reply = WIRE("\x12\x15" KEY_VALUE "\x78\x01" HEADER);

START_TEST(numbers_keep_all_64_bits)
{
    const struct etcd_reply reply = decode(RPC_RANGE, range_reply);
    ck_assert_int_eq(reply.outcome, ETCD_OK);
    ck_assert_ptr_nonnull(reply.results);
    ck_assert_int_eq(reply.results[0].kvs[0].create_revision, PAST_DOUBLE);
}
END_TEST

START_TEST(a_reply_cut_anywhere_is_refused)
{
    for (size_t size = 0; size < range_reply.size; size++) {
        ck_assert_int_eq(decode(RPC_RANGE, (struct bytes){range_reply.data, size}).outcome,
                         ETCD_BAD_REPLY);
    }
}
END_TEST

static const struct {
    enum rpc rpc;
    struct bytes encoded;
    const char *cause;
} malformed[] = {
    {RPC_PUT, WIRE("\x0a\xff\xff\xff\xff\x0f"), "not the expected protobuf"},
    {RPC_RANGE, WIRE(HEADER "\x12\x00"), "without its name"},
    {RPC_TXN, WIRE(HEADER), "without compares failed"},
    {RPC_TXN, WIRE(HEADER "\x10\x01"), "do not match"},
    {RPC_TXN, WIRE(HEADER "\x10\x01\x1a\x02\x12\x00"), "another kind"},
    {RPC_KEEPALIVE, WIRE(HEADER "\x10\x08\x18\x05"), "another lease"},
    {RPC_AUTHENTICATE, WIRE(HEADER "\x12\x02x\n"), "no usable auth token"},
};

START_TEST(what_etcd_never_sends_is_refused)
{
    const struct etcd_reply reply = decode(malformed[_i].rpc, malformed[_i].encoded);
    ck_assert_int_eq(reply.outcome, ETCD_BAD_REPLY);
    ck_assert_contains(reply.error, malformed[_i].cause);
}
END_TEST

START_TEST(a_small_reply_cannot_claim_unbounded_memory)
{
    const size_t size = 4 << 20;
    char *empty_keys = harness_alloc(size);
    for (size_t i = 0; i < size; i += 2) {
        empty_keys[i] = '\x12';
    }
    ck_assert_contains(decode(RPC_RANGE, (struct bytes){empty_keys, size}).error, "too large");
}
END_TEST

START_TEST(a_watch_message_in_pieces_is_whole)
{
    /* The same message twice, each behind its prefix. */
#define EVENT "\0\0\0\0\x21" HEADER "\x10\x03\x5a\x19\x08\x01\x12\x15" KEY_VALUE
    const struct bytes whole = WIRE(EVENT EVENT);
    for (size_t piece = 1; piece <= whole.size; piece++) {
        struct grpc_stream stream;
        lfi_stream_init(&stream, RPC_WATCH);
        int count = 0;
        for (size_t at = 0; at < whole.size; at += piece) {
            const size_t size = piece < whole.size - at ? piece : whole.size - at;
            lfi_buffer_append(&stream.reply, (struct bytes){whole.data + at, size});
            struct decoder *decoder = fresh_decoder(NULL);
            struct bytes encoded;
            for (; lfi_stream_next_message(&stream, NULL, &encoded, &decoder->failure); count++) {
                struct watch_message message;
                ck_assert(lfi_proto_decode_watch(decoder, encoded, &message));
                ck_assert_int_eq(message.watch_id, 3);
                ck_assert(message.reply.events[0].deleted);
                ck_assert_int_eq(message.reply.events[0].kv.mod_revision, PAST_DOUBLE);
            }
            ck_assert(decoder_intact(decoder));
        }
        ck_assert_int_eq(count, 2);
        ck_assert_uint_eq(stream.reply.size, 0);
        lfi_stream_free(&stream);
    }
}
END_TEST

void add_proto_tests(void)
{
    TCase *tests = test_case("protobuf");
    tcase_add_test(tests, numbers_keep_all_64_bits);
    tcase_add_test(tests, a_reply_cut_anywhere_is_refused);
    tcase_add_loop_test(tests, what_etcd_never_sends_is_refused, 0, (int)COUNT_OF(malformed));
    tcase_add_test(tests, a_small_reply_cannot_claim_unbounded_memory);
    tcase_add_test(tests, a_watch_message_in_pieces_is_whole);
}
