#include "etcd/rpc.h"

#define AUTH_TOKEN_MAX 8192
#define VERSION_MAX 64

/* etcd's own limit. Within it, a TTL in nanoseconds fits 64 bits. */
#define TTL_MAX_S 9000000000

static enum rpc rpc_of(const struct etcd_request *request)
{
    static const enum rpc by_op[] = {
        [ETCD_OP_RANGE] = RPC_RANGE, [ETCD_OP_PUT] = RPC_PUT, [ETCD_OP_DELETE] = RPC_DELETE};
    static const enum rpc by_method[] = {
        [ETCD_TXN] = RPC_TXN,
        [ETCD_LEASE_GRANT] = RPC_GRANT,
        [ETCD_LEASE_REVOKE] = RPC_REVOKE,
        [ETCD_LEASE_KEEPALIVE] = RPC_KEEPALIVE,
        [ETCD_LEASE_TIME_TO_LIVE] = RPC_TIME_TO_LIVE,
        [ETCD_AUTHENTICATE] = RPC_AUTHENTICATE,
        [ETCD_STATUS] = RPC_STATUS,
        [ETCD_MEMBER_LIST] = RPC_MEMBER_LIST,
    };
    if (request->method == ETCD_TXN && request->compare_count == 0 && request->op_count == 1) {
        return by_op[request->ops[0].kind];
    }
    return by_method[request->method];
}

void lfi_request_shape(const struct etcd_request *request, struct request_shape *shape)
{
    *shape = (struct request_shape){
        .rpc = rpc_of(request),
        .writes = request->method == ETCD_LEASE_GRANT || request->method == ETCD_LEASE_REVOKE,
        .conditional = request->compare_count > 0,
        .lease = request->lease,
        .op_count = request->method == ETCD_TXN ? request->op_count : 0,
    };
    for (size_t i = 0; i < shape->op_count; i++) {
        shape->writes |= request->ops[i].kind != ETCD_OP_RANGE;
        if (i < ETCD_TXN_OPS_MAX) {
            shape->op_kinds[i] = (unsigned char)request->ops[i].kind;
        }
    }
}

const char *lfi_request_secret(const struct etcd_request *request, const char *auth_token)
{
    return request->method == ETCD_AUTHENTICATE ? request->password : auth_token;
}

static bool is_word(const char *text, size_t length_max)
{
    size_t length = 0;
    while (text && text[length] > ' ' && text[length] <= '~') {
        length++;
    }
    return length > 0 && length <= length_max && text[length] == '\0';
}

bool lfi_auth_token_is_sound(const char *auth_token)
{
    return is_word(auth_token, AUTH_TOKEN_MAX);
}

void lfi_decoder_begin(struct decoder *decoder, const char *secret)
{
    lfi_arena_reset(&decoder->arena);
    decoder->failure.secret = secret;
    decoder->failure.outcome = ETCD_OK;
}

void *lfi_decoder_take(struct decoder *decoder, size_t count, size_t item_size)
{
    void *room = lfi_arena_take(&decoder->arena, count, item_size);
    if (!room) {
        lfi_failure_no_memory(&decoder->failure);
    }
    return room;
}

void lfi_decoder_set_lone_result(struct decoder *decoder, struct etcd_op_result value,
                                 struct etcd_reply *reply)
{
    struct etcd_op_result *result = lfi_decoder_take(decoder, 1, sizeof *result);
    if (result) {
        *result = value;
        reply->succeeded = true;
        reply->results = result;
        reply->result_count = 1;
    }
}

bool lfi_check_result_count(struct failure *failure, const struct request_shape *shape,
                            bool succeeded, size_t count)
{
    if (!succeeded && !shape->conditional) {
        return lfi_failure_malformed(failure, "a txn without compares failed");
    }
    if (count != (succeeded ? shape->op_count : 0) || count > ETCD_TXN_OPS_MAX) {
        return lfi_failure_malformed(failure, "the results do not match the operations");
    }
    return true;
}

static bool check_header(struct failure *failure, const struct etcd_header *header)
{
    /* Callers add 1 to a revision. */
    return (header->revision > 0 && header->revision < INT64_MAX) ||
           lfi_failure_malformed(failure, "no header with a revision");
}

static bool check_kv(struct failure *failure, const struct etcd_kv *kv, bool deleted)
{
    const bool sound =
        kv->key.size > 0 && kv->mod_revision > 0 && kv->mod_revision < INT64_MAX &&
        (deleted || (kv->create_revision > 0 && kv->create_revision <= kv->mod_revision));
    return sound || lfi_failure_malformed(failure, "a key without its name or revisions");
}

static bool check_results(struct failure *failure, const struct etcd_reply *reply)
{
    for (size_t i = 0; i < reply->result_count; i++) {
        const struct etcd_op_result *result = &reply->results[i];
        if (result->deleted < 0 || (result->more && result->kv_count == 0)) {
            return lfi_failure_malformed(failure, "an impossible count of keys");
        }
        for (size_t k = 0; k < result->kv_count; k++) {
            if (!check_kv(failure, &result->kvs[k], false)) {
                return false;
            }
        }
    }
    return true;
}

static bool check_lease(struct failure *failure, const struct request_shape *shape,
                        const struct etcd_reply *reply, int64_t lease)
{
    if (shape->lease != 0 && lease != shape->lease) {
        return lfi_failure_malformed(failure, "it is about another lease");
    }
    /* The time to live of an overdue lease falls below zero until it is revoked. */
    const int64_t least = shape->rpc == RPC_GRANT       ? 1
                          : shape->rpc == RPC_KEEPALIVE ? 0
                                                        : -TTL_MAX_S;
    /* A member that is no longer the leader reports the longest duration it can hold. */
    const int64_t most = shape->rpc == RPC_TIME_TO_LIVE ? INT64_MAX / 1000000000 : TTL_MAX_S;
    return (reply->ttl_s >= least && reply->ttl_s <= most && reply->granted_ttl_s >= 0 &&
            reply->granted_ttl_s <= TTL_MAX_S) ||
           lfi_failure_malformed(failure, "an impossible TTL");
}

bool lfi_check_reply(struct failure *failure, const struct request_shape *shape,
                     const struct etcd_reply *reply, int64_t lease)
{
    switch (shape->rpc) {
    case RPC_STATUS:
        return is_word(reply->version, VERSION_MAX) || lfi_failure_malformed(failure, "no version");
    case RPC_MEMBER_LIST:
        return true;
    case RPC_AUTHENTICATE:
        return lfi_auth_token_is_sound(reply->auth_token) ||
               lfi_failure_malformed(failure, "no usable auth token");
    case RPC_GRANT:
    case RPC_KEEPALIVE:
    case RPC_TIME_TO_LIVE:
        return check_header(failure, &reply->header) && check_lease(failure, shape, reply, lease);
    default:
        return check_header(failure, &reply->header) && check_results(failure, reply);
    }
}

bool lfi_check_watch_message(struct failure *failure, const struct watch_message *message)
{
    if (message->canceled) {
        return true;
    }
    const struct etcd_watch_reply *reply = &message->reply;
    for (size_t i = 0; i < reply->event_count; i++) {
        const struct etcd_event *event = &reply->events[i];
        if (!check_kv(failure, &event->kv, event->deleted)) {
            return false;
        }
        if (i > 0 && event->kv.mod_revision < event[-1].kv.mod_revision) {
            return lfi_failure_malformed(failure, "events out of order");
        }
    }
    return check_header(failure, &reply->header);
}

void lfi_explain_cancel(struct failure *failure, const struct watch_message *message)
{
    if (message->compact_revision) {
        lfi_failure_set(failure, ETCD_COMPACTED, "the watch fell behind a compaction");
    } else {
        lfi_failure_from_cancel(failure, message->cancel_reason);
    }
}
