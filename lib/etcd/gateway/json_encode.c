/* Bytes go as base64 and numbers as decimal strings, so only a login needs JSON's escaping.
 * The gateway ignores a misspelt field in silence: each one here has a test against etcd. */
#include "etcd/gateway/json_encode.h"

#include "etcd/gateway/base64.h"

#include <cJSON.h>
#include <inttypes.h>
#include <stdio.h>

const char *lfi_json_path(enum rpc rpc)
{
    static const char *const paths[RPC_COUNT] = {
        [RPC_RANGE] = "/v3/kv/range",
        [RPC_PUT] = "/v3/kv/put",
        [RPC_DELETE] = "/v3/kv/deleterange",
        [RPC_TXN] = "/v3/kv/txn",
        [RPC_GRANT] = "/v3/lease/grant",
        [RPC_REVOKE] = "/v3/lease/revoke",
        [RPC_KEEPALIVE] = "/v3/lease/keepalive",
        [RPC_TIME_TO_LIVE] = "/v3/lease/timetolive",
        [RPC_AUTHENTICATE] = "/v3/auth/authenticate",
        [RPC_STATUS] = "/version", /* Maintenance.Status may need root */
        [RPC_MEMBER_LIST] = "/v3/cluster/member/list",
        [RPC_WATCH] = "/v3/watch",
    };
    return paths[rpc];
}

static void put_text(struct buffer *out, const char *text)
{
    lfi_buffer_append(out, bytes_of(text));
}

/* `lead` is all that precedes the value. */
static void put_bytes(struct buffer *out, const char *lead, struct bytes value)
{
    put_text(out, lead);
    const size_t size = base64_encoded_size(value.size);
    char *room = lfi_buffer_extend(out, size + 2);
    if (room) {
        room[0] = room[size + 1] = '"';
        lfi_base64_encode(room + 1, value);
    }
}

static void put_number(struct buffer *out, const char *lead, int64_t value)
{
    char text[sizeof "\"-9223372036854775808\""];
    snprintf(text, sizeof text, "\"%" PRId64 "\"", value);
    put_text(out, lead);
    put_text(out, text);
}

static void put_bytes_if_any(struct buffer *out, const char *lead, struct bytes value)
{
    if (value.size) {
        put_bytes(out, lead, value);
    }
}

static void put_number_if_any(struct buffer *out, const char *lead, int64_t value)
{
    if (value) {
        put_number(out, lead, value);
    }
}

static void put_op(struct buffer *out, const struct etcd_op *op)
{
    put_bytes(out, "{\"key\":", op->key);
    put_bytes_if_any(out, ",\"range_end\":", op->range_end);
    if (op->kind == ETCD_OP_RANGE) {
        put_number_if_any(out, ",\"limit\":", op->limit);
        put_number_if_any(out, ",\"revision\":", op->revision);
        put_number_if_any(out, ",\"min_create_revision\":", op->min_create_revision);
        put_number_if_any(out, ",\"max_create_revision\":", op->max_create_revision);
        put_text(out, op->keys_only ? ",\"keys_only\":true" : "");
        put_text(out,
                 op->newest_first ? ",\"sort_order\":\"DESCEND\",\"sort_target\":\"CREATE\"" : "");
    } else if (op->kind == ETCD_OP_PUT) {
        put_bytes_if_any(out, ",\"value\":", op->value);
        put_number_if_any(out, ",\"lease\":", op->lease);
        put_text(out, op->ignore_lease ? ",\"ignore_lease\":true" : "");
        put_text(out, op->ignore_value ? ",\"ignore_value\":true" : "");
    }
    put_text(out, "}");
}

static void put_txn(struct buffer *out, const struct etcd_request *request)
{
    static const char *const op_leads[] = {
        [ETCD_OP_RANGE] = "{\"request_range\":",
        [ETCD_OP_PUT] = "{\"request_put\":",
        [ETCD_OP_DELETE] = "{\"request_delete_range\":",
    };
    static const char *const operand_leads[] = {
        [ETCD_COMPARE_CREATE_REVISION] = ",\"target\":\"CREATE\",\"create_revision\":",
        [ETCD_COMPARE_MOD_REVISION] = ",\"target\":\"MOD\",\"mod_revision\":",
        [ETCD_COMPARE_LEASE] = ",\"target\":\"LEASE\",\"lease\":",
    };
    put_text(out, "{\"compare\":[");
    for (size_t i = 0; i < request->compare_count; i++) {
        put_text(out, i ? "," : "");
        const struct etcd_compare *compare = &request->compares[i];
        put_bytes(out, "{\"key\":", compare->key);
        put_bytes_if_any(out, ",\"range_end\":", compare->range_end);
        put_number(out, operand_leads[compare->target], compare->operand);
        put_text(out, "}");
    }
    put_text(out, "],\"success\":[");
    for (size_t i = 0; i < request->op_count; i++) {
        put_text(out, i ? "," : "");
        put_text(out, op_leads[request->ops[i].kind]);
        put_op(out, &request->ops[i]);
        put_text(out, "}");
    }
    put_text(out, "]}");
}

static void put_login(struct buffer *out, const struct etcd_request *request)
{
    cJSON *login = cJSON_CreateObject();
    const bool whole =
        cJSON_AddStringToObject(login, "name", request->user) &&
        cJSON_AddStringToObject(login, "password", request->password ? request->password : "");
    char *text = whole ? cJSON_PrintUnformatted(login) : NULL;
    if (text) {
        put_text(out, text);
        cJSON_free(text);
    } else {
        out->failed = true;
    }
    cJSON_Delete(login);
}

void lfi_json_encode_request(struct buffer *out, enum rpc rpc, const struct etcd_request *request)
{
    switch (rpc) {
    case RPC_RANGE:
    case RPC_PUT:
    case RPC_DELETE:
        put_op(out, &request->ops[0]);
        break;
    case RPC_TXN:
        put_txn(out, request);
        break;
    case RPC_GRANT:
    case RPC_REVOKE:
    case RPC_KEEPALIVE:
    case RPC_TIME_TO_LIVE:
        put_number(out, "{\"ID\":", request->lease);
        put_number_if_any(out, ",\"TTL\":", rpc == RPC_GRANT ? request->ttl_s : 0);
        put_text(out, rpc == RPC_TIME_TO_LIVE && request->list_keys ? ",\"keys\":true}" : "}");
        break;
    case RPC_AUTHENTICATE:
        put_login(out, request);
        break;
    case RPC_MEMBER_LIST:
        put_text(out, "{}");
        break;
    default:
        break;
    }
}

void lfi_json_encode_watch(struct buffer *out, const struct etcd_watch_request *request,
                           int64_t watch_id)
{
    put_bytes(out, "{\"create_request\":{\"key\":", request->key);
    put_bytes_if_any(out, ",\"range_end\":", request->range_end);
    if (request->start_revision) {
        put_number(out, ",\"start_revision\":", request->start_revision);
    }
    put_number(out, ",\"watch_id\":", watch_id);
    put_text(out, request->deletes_only ? ",\"filters\":[\"NOPUT\"]}}\n" : "}}\n");
}
