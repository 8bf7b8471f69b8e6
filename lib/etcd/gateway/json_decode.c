#include "etcd/gateway/json_decode.h"

#include "etcd/gateway/json_fields.h"

#include <stdio.h>

#define HTTP_BAD_REQUEST 400
#define HTTP_NOT_FOUND 404
#define HTTP_SERVER_ERROR 500

static bool class_error(struct decoder *decoder, int code, struct bytes message)
{
    /* The gateway dials its own server, with the server's certificate as a client's. */
    if (code == RPC_UNAVAILABLE && (mentions(message, "tls: ") || mentions(message, "x509: "))) {
        return lfi_failure_quote(&decoder->failure, ETCD_NO_GATEWAY,
                                 "etcd's gateway cannot reach its own server", message,
                                 "give etcd's certificate the clientAuth usage too, or set "
                                 "transport to grpc");
    }
    return lfi_failure_from_status(&decoder->failure, code, message);
}

/* Recognises the unary and the stream error of both gateway libraries, and records it. */
static bool read_error(struct decoder *decoder, const cJSON *root)
{
    const cJSON *inner = cJSON_GetObjectItemCaseSensitive(root, "error");
    const cJSON *error = cJSON_IsObject(inner) ? inner : root;
    const cJSON *code = cJSON_GetObjectItemCaseSensitive(error, "grpc_code");
    if (!code) {
        code = cJSON_GetObjectItemCaseSensitive(error, "code");
    }
    if (!code || !cJSON_IsNumber(code)) {
        return false;
    }
    const char *message = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(error, "message"));
    class_error(decoder, code->valueint, bytes_of(message ? message : ""));
    return true;
}

static bool class_plain_text(struct failure *failure, long http_status, struct bytes body)
{
    if (http_status == HTTP_NOT_FOUND) {
        return lfi_failure_set(
            failure, ETCD_NO_GATEWAY,
            "HTTP 404: etcd's JSON gateway is off, or this is not its client "
            "port; start etcd with enable-grpc-gateway, or set transport to grpc");
    }
    if (http_status == HTTP_BAD_REQUEST && mentions(body, "CommonName")) {
        return lfi_failure_set(failure, ETCD_NO_GATEWAY,
                               "with auth on, etcd's gateway refuses a client certificate that has "
                               "a common name (CN); set transport to grpc, or use a certificate "
                               "without a CN together with user and password");
    }
    if (http_status == HTTP_BAD_REQUEST && mentions(body, "HTTPS")) {
        return lfi_failure_quote(failure, ETCD_TLS_FAILED, "HTTP 400", body, CURE_TLS_PORT);
    }
    char cause[sizeof "HTTP -9223372036854775808"];
    snprintf(cause, sizeof cause, "HTTP %ld", http_status);
    if (http_status >= HTTP_SERVER_ERROR) {
        return lfi_failure_quote(failure, ETCD_UNKNOWN, cause, body, NULL);
    }
    return lfi_failure_quote(failure, ETCD_BAD_REPLY, cause, body,
                             "check that the endpoint is etcd's client port");
}

bool lfi_json_decode_refusal(struct decoder *decoder, long http_status, struct bytes body)
{
    cJSON *root = lfi_json_root(decoder, body);
    const bool recognised = root && read_error(decoder, root);
    cJSON_Delete(root);
    return !recognised && class_plain_text(&decoder->failure, http_status, body);
}

static struct etcd_header read_header(struct decoder *decoder, const cJSON *message)
{
    const cJSON *header = lfi_json_object(decoder, message, "header");
    return (struct etcd_header){
        .cluster_id = lfi_json_uint64(decoder, header, "cluster_id"),
        .member_id = lfi_json_uint64(decoder, header, "member_id"),
        .raft_term = lfi_json_uint64(decoder, header, "raft_term"),
        .revision = lfi_json_int64(decoder, header, "revision"),
    };
}

static struct etcd_kv read_kv(struct decoder *decoder, const cJSON *kv)
{
    return (struct etcd_kv){
        .key = lfi_json_bytes(decoder, kv, "key"),
        .value = lfi_json_bytes(decoder, kv, "value"),
        .create_revision = lfi_json_int64(decoder, kv, "create_revision"),
        .mod_revision = lfi_json_int64(decoder, kv, "mod_revision"),
        .lease = lfi_json_int64(decoder, kv, "lease"),
    };
}

static struct etcd_op_result read_result(struct decoder *decoder, const cJSON *response,
                                         enum etcd_op_kind kind)
{
    struct etcd_op_result result = {0};
    if (kind == ETCD_OP_DELETE) {
        result.deleted = lfi_json_int64(decoder, response, "deleted");
    } else if (kind == ETCD_OP_RANGE) {
        const cJSON *item =
            lfi_json_array(decoder, response, "kvs", cJSON_Object, &result.kv_count);
        struct etcd_kv *kv = lfi_decoder_take(decoder, result.kv_count, sizeof *kv);
        result.kvs = kv;
        result.more = lfi_json_bool(decoder, response, "more");
        for (; item && decoder_intact(decoder); item = item->next) {
            *kv++ = read_kv(decoder, item);
        }
    }
    return result;
}

static void read_txn(struct decoder *decoder, const struct request_shape *shape,
                     const cJSON *message, struct etcd_reply *reply)
{
    static const char *const names[] = {
        [ETCD_OP_RANGE] = "response_range",
        [ETCD_OP_PUT] = "response_put",
        [ETCD_OP_DELETE] = "response_delete_range",
    };
    const cJSON *item =
        lfi_json_array(decoder, message, "responses", cJSON_Object, &reply->result_count);
    reply->succeeded = lfi_json_bool(decoder, message, "succeeded");
    if (!decoder_intact(decoder) ||
        !lfi_check_result_count(&decoder->failure, shape, reply->succeeded, reply->result_count)) {
        return;
    }
    struct etcd_op_result *results =
        lfi_decoder_take(decoder, reply->result_count, sizeof *results);
    reply->results = results;
    for (size_t i = 0; item && decoder_intact(decoder); i++, item = item->next) {
        const enum etcd_op_kind kind = (enum etcd_op_kind)shape->op_kinds[i];
        const cJSON *response = lfi_json_object(decoder, item, names[kind]);
        if (!response) {
            lfi_failure_malformed(&decoder->failure, "a result of another kind than its operation");
        }
        results[i] = read_result(decoder, response, kind);
    }
}

static void read_lease_keys(struct decoder *decoder, const cJSON *message, struct etcd_reply *reply)
{
    const cJSON *item =
        lfi_json_array(decoder, message, "keys", cJSON_String, &reply->lease_key_count);
    struct bytes *key = lfi_decoder_take(decoder, reply->lease_key_count, sizeof *key);
    reply->lease_keys = key;
    for (; item && decoder_intact(decoder); item = item->next) {
        *key++ = lfi_json_unwrap_bytes(decoder, item);
    }
}

static void read_members(struct decoder *decoder, const cJSON *message, struct etcd_reply *reply)
{
    size_t count = 0;
    struct bytes *urls = lfi_decoder_take(decoder, CLIENT_URLS_MAX, sizeof *urls);
    reply->client_urls = urls;
    for (const cJSON *member = lfi_json_array(decoder, message, "members", cJSON_Object, &count);
         member && decoder_intact(decoder); member = member->next) {
        const bool votes = !lfi_json_bool(decoder, member, "isLearner");
        const cJSON *url =
            votes ? lfi_json_array(decoder, member, "clientURLs", cJSON_String, &count) : NULL;
        reply->voter_count += votes;
        for (; url && reply->client_url_count < CLIENT_URLS_MAX; url = url->next) {
            char *copy = lfi_decoder_take(decoder, 1, strlen(url->valuestring) + 1);
            if (copy) {
                urls[reply->client_url_count++] = bytes_store(copy, bytes_of(url->valuestring));
            }
        }
    }
}

static bool read_reply(struct decoder *decoder, const struct request_shape *shape,
                       const cJSON *root, struct etcd_reply *reply)
{
    const cJSON *message =
        shape->rpc == RPC_KEEPALIVE ? lfi_json_object(decoder, root, "result") : root;
    int64_t lease = 0;
    *reply = (struct etcd_reply){.header = read_header(decoder, message)};
    switch (shape->rpc) {
    case RPC_RANGE:
    case RPC_PUT:
    case RPC_DELETE:
        lfi_decoder_set_lone_result(
            decoder, read_result(decoder, message, (enum etcd_op_kind)shape->op_kinds[0]), reply);
        break;
    case RPC_TXN:
        read_txn(decoder, shape, message, reply);
        break;
    case RPC_GRANT:
    case RPC_KEEPALIVE:
    case RPC_TIME_TO_LIVE:
        lease = lfi_json_int64(decoder, message, "ID");
        reply->ttl_s = lfi_json_int64(decoder, message, "TTL");
        reply->granted_ttl_s = lfi_json_int64(decoder, message, "grantedTTL");
        read_lease_keys(decoder, message, reply);
        break;
    case RPC_AUTHENTICATE:
        reply->auth_token = lfi_json_text(decoder, message, "token");
        break;
    case RPC_STATUS:
        reply->version = lfi_json_text(decoder, message, "etcdserver");
        break;
    case RPC_MEMBER_LIST:
        read_members(decoder, message, reply);
        break;
    default:
        break;
    }
    return decoder_intact(decoder) && lfi_check_reply(&decoder->failure, shape, reply, lease);
}

bool lfi_json_decode_reply(struct decoder *decoder, const struct request_shape *shape,
                           long http_status, struct bytes body, struct etcd_reply *reply)
{
    if (http_status != HTTP_OK) {
        return lfi_json_decode_refusal(decoder, http_status, body);
    }
    if (shape->rpc == RPC_KEEPALIVE && body.size) {
        /* A stream: its first message is the answer, whatever follows. */
        const char *newline = memchr(body.data, '\n', body.size);
        body.size = newline ? (size_t)(newline - body.data) : body.size;
    }
    cJSON *root = lfi_json_root(decoder, body);
    const bool decoded =
        root && !read_error(decoder, root) && read_reply(decoder, shape, root, reply);
    cJSON_Delete(root);
    return decoded;
}

static struct etcd_event read_event(struct decoder *decoder, const cJSON *event)
{
    const char *type = lfi_json_text(decoder, event, "type");
    const bool deleted = strcmp(type, "DELETE") == 0;
    if (!deleted && *type && strcmp(type, "PUT") != 0) {
        lfi_failure_malformed(&decoder->failure, "an unknown type of event");
    }
    return (struct etcd_event){deleted, read_kv(decoder, lfi_json_object(decoder, event, "kv"))};
}

static bool read_watch_message(struct decoder *decoder, const cJSON *root,
                               struct watch_message *message)
{
    const cJSON *result = lfi_json_object(decoder, root, "result");
    *message = (struct watch_message){
        .watch_id = lfi_json_int64(decoder, result, "watch_id"),
        .canceled = lfi_json_bool(decoder, result, "canceled"),
        .compact_revision = lfi_json_int64(decoder, result, "compact_revision"),
        .cancel_reason = bytes_of(lfi_json_text(decoder, result, "cancel_reason")),
        .reply.header = read_header(decoder, result),
        .reply.created = lfi_json_bool(decoder, result, "created"),
    };
    const cJSON *item =
        lfi_json_array(decoder, result, "events", cJSON_Object, &message->reply.event_count);
    struct etcd_event *event = lfi_decoder_take(decoder, message->reply.event_count, sizeof *event);
    message->reply.events = event;
    for (; item && decoder_intact(decoder); item = item->next) {
        *event++ = read_event(decoder, item);
    }
    return decoder_intact(decoder) && lfi_check_watch_message(&decoder->failure, message);
}

bool lfi_json_decode_watch(struct decoder *decoder, struct bytes text,
                           struct watch_message *message)
{
    cJSON *root = lfi_json_root(decoder, text);
    const bool decoded =
        root && !read_error(decoder, root) && read_watch_message(decoder, root, message);
    cJSON_Delete(root);
    return decoded;
}
