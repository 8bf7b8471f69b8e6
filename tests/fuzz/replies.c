#include "replies.h"

#define LEASE INT64_C(9007199254740993)

static const struct request_shape shapes[] = {
    {.rpc = RPC_RANGE, .op_count = 1, .op_kinds = {ETCD_OP_RANGE}},
    {.rpc = RPC_PUT, .op_count = 1, .op_kinds = {ETCD_OP_PUT}},
    {.rpc = RPC_DELETE, .op_count = 1, .op_kinds = {ETCD_OP_DELETE}},
    {.rpc = RPC_TXN, .conditional = true, .op_count = 2, .op_kinds = {ETCD_OP_PUT, ETCD_OP_RANGE}},
    {.rpc = RPC_TXN, .op_count = 2, .op_kinds = {ETCD_OP_DELETE, ETCD_OP_DELETE}},
    {.rpc = RPC_GRANT, .lease = LEASE},
    {.rpc = RPC_REVOKE, .lease = LEASE},
    {.rpc = RPC_KEEPALIVE, .lease = LEASE},
    {.rpc = RPC_TIME_TO_LIVE, .lease = LEASE},
    {.rpc = RPC_AUTHENTICATE},
    {.rpc = RPC_STATUS},
    {.rpc = RPC_MEMBER_LIST},
};

static void check_printable(const char *text, char lowest)
{
    REQUIRE(text && *text);
    for (; *text; text++) {
        REQUIRE(*text >= lowest && *text <= '~');
    }
}

void check_failure(const struct failure *failure)
{
    REQUIRE(failure->outcome != ETCD_OK);
    check_printable(failure->text, ' ');
    REQUIRE(!strstr(failure->text, SECRET));
}

/* Copies the bytes, so that AddressSanitizer sees whether they are still there. */
static void check_readable(struct bytes bytes)
{
    free(text_of(bytes));
}

static void check_revision(int64_t revision)
{
    REQUIRE(revision > 0 && revision < INT64_MAX);
}

static void check_kv(const struct etcd_kv *kv, bool deleted)
{
    REQUIRE(kv->key.size > 0);
    check_readable(kv->key);
    check_readable(kv->value);
    check_revision(kv->mod_revision);
    REQUIRE(deleted || (kv->create_revision > 0 && kv->create_revision <= kv->mod_revision));
}

static void check_results(const struct request_shape *shape, const struct etcd_reply *reply)
{
    REQUIRE(reply->succeeded || shape->conditional);
    REQUIRE(reply->result_count == (reply->succeeded ? shape->op_count : 0));
    for (size_t i = 0; i < reply->result_count; i++) {
        const struct etcd_op_result *result = &reply->results[i];
        REQUIRE(result->deleted >= 0);
        REQUIRE(result->kv_count == 0 || shape->op_kinds[i] == ETCD_OP_RANGE);
        REQUIRE(result->kv_count > 0 || !result->more); /* or paging would never end */
        for (size_t k = 0; k < result->kv_count; k++) {
            check_kv(&result->kvs[k], false);
        }
    }
}

static void check_reply(const struct request_shape *shape, const struct etcd_reply *reply)
{
    REQUIRE(reply->outcome == ETCD_OK);
    if (shape->rpc == RPC_AUTHENTICATE || shape->rpc == RPC_STATUS) {
        check_printable(shape->rpc == RPC_STATUS ? reply->version : reply->auth_token, '!');
        return;
    }
    if (shape->rpc == RPC_MEMBER_LIST) {
        REQUIRE(reply->client_url_count <= CLIENT_URLS_MAX);
        return;
    }
    check_revision(reply->header.revision);
    if (shape->op_count) {
        check_results(shape, reply);
    }
    int64_t ttl_ns = 0;
    REQUIRE(!__builtin_mul_overflow(reply->ttl_s, 1000000000, &ttl_ns));
    REQUIRE(shape->rpc != RPC_GRANT || ttl_ns > 0);
    REQUIRE(shape->rpc != RPC_KEEPALIVE || ttl_ns >= 0);
    for (size_t i = 0; i < reply->lease_key_count; i++) {
        check_readable(reply->lease_keys[i]);
    }
}

static void check_watch_message(struct failure *failure, const struct watch_message *message)
{
    if (message->canceled) {
        lfi_explain_cancel(failure, message);
        check_failure(failure);
        return;
    }
    const struct etcd_watch_reply *reply = &message->reply;
    check_revision(reply->header.revision);
    for (size_t i = 0; i < reply->event_count; i++) {
        check_kv(&reply->events[i].kv, reply->events[i].deleted);
        REQUIRE(i == 0 || reply->events[i].kv.mod_revision >= reply->events[i - 1].kv.mod_revision);
    }
}

void check_as_every_reply(struct bytes input, reply_decoder decode_reply,
                          watch_decoder decode_watch)
{
    struct decoder decoder = {0};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        struct etcd_reply reply;
        lfi_decoder_begin(&decoder, SECRET);
        if (decode_reply(&decoder, &shapes[i], input, &reply)) {
            check_reply(&shapes[i], &reply);
        } else {
            check_failure(&decoder.failure);
        }
    }
    struct watch_message message;
    lfi_decoder_begin(&decoder, SECRET);
    if (decode_watch(&decoder, input, &message)) {
        check_watch_message(&decoder.failure, &message);
    } else {
        check_failure(&decoder.failure);
    }
    lfi_arena_free(&decoder.arena);
}
