/* The input is the body of a reply from etcd's JSON gateway. */
#include "etcd/gateway/base64.h"
#include "etcd/gateway/json_decode.h"
#include "replies.h"

#include <inttypes.h>

static bool decode_reply(struct decoder *decoder, const struct request_shape *shape,
                         struct bytes body, struct etcd_reply *reply)
{
    return lfi_json_decode_reply(decoder, shape, HTTP_OK, body, reply);
}

static void check_as_refusal(struct decoder *decoder, struct bytes body)
{
    static const long statuses[] = {302, 400, 404, 503};
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++) {
        lfi_decoder_begin(decoder, SECRET);
        REQUIRE(!lfi_json_decode_refusal(decoder, statuses[i], body));
        check_failure(&decoder->failure);
    }
}

/* Any 64-bit number and any bytes come through a reply exactly. */
static void check_round_trip(struct decoder *decoder, struct bytes input)
{
    const uint64_t number = take_number(&input, sizeof number);
    char *base64 = calloc(1, base64_encoded_size(input.size) + 1);
    REQUIRE(base64);
    lfi_base64_encode(base64, input);
    char *body = NULL;
    REQUIRE(asprintf(&body,
                     "{\"header\":{\"cluster_id\":\"%" PRIu64 "\",\"revision\":\"1\"},"
                     "\"kvs\":[{\"key\":\"YQ==\",\"create_revision\":\"1\",\"mod_revision\":\"1\","
                     "\"lease\":\"%" PRId64 "\",\"value\":\"%s\"}]}",
                     number, (int64_t)number, base64) > 0);

    const struct request_shape range = {.rpc = RPC_RANGE, .op_count = 1};
    struct etcd_reply reply;
    lfi_decoder_begin(decoder, NULL);
    REQUIRE(decode_reply(decoder, &range, bytes_of(body), &reply));
    REQUIRE(reply.header.cluster_id == number && reply.results->kv_count == 1);
    REQUIRE(reply.results->kvs->lease == (int64_t)number);
    REQUIRE(bytes_equal(reply.results->kvs->value, input));
    free(body);
    free(base64);
}

void fuzz(struct bytes input)
{
    check_as_every_reply(input, decode_reply, lfi_json_decode_watch);
    struct decoder decoder = {0};
    check_as_refusal(&decoder, input);
    check_round_trip(&decoder, input);
    lfi_arena_free(&decoder.arena);
}
