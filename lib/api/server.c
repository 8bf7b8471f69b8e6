/* Facts about the member that a client is using, and the cure for a revision that went back. */
#include "api/client.h"
#include "api/endpoints.h"

#include <stdio.h>

#define ADVANCE_KEY ".leasefence/advance"

struct lf_server {
    struct inspection inspection;
    const char *objections[TRANSPORT_MEMBERS_MAX];
};

static void judge_advertised(lf_client *client, lf_server *server)
{
    lfi_runtime_lock(&client->runtime);
    for (size_t i = 0; i < server->inspection.url_count; i++) {
        struct endpoint endpoint;
        server->objections[i] = lfi_endpoint_parse_advertised(bytes_of(server->inspection.urls[i]),
                                                              client->runtime.given, &endpoint);
        lfi_endpoints_clear(&endpoint, server->objections[i] ? 0 : 1);
    }
    lfi_runtime_unlock(&client->runtime);
}

int lf_server_inspect(lf_client *client, lf_server **out)
{
    if (!client || !out) {
        return FAIL(LF_EINVAL, "lf_server_inspect needs a client and a place for the result");
    }
    int code = lfi_client_retain(client);
    if (code != 0) {
        return code;
    }
    lf_server found = {
        .inspection = {.operation.kind = OPERATION_INSPECT, .ttl_s = client->settings.ttl_s}};
    code = lfi_client_perform(client, &found.inspection.operation);
    if (code == 0) {
        judge_advertised(client, &found);
    }
    lfi_client_drop(client);
    if (code != 0) {
        return code;
    }
    lf_server *server = malloc(sizeof *server);
    if (!server) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    *server = found;
    *out = server;
    return 0;
}

const char *lf_server_version(const lf_server *server)
{
    return server && *server->inspection.version ? server->inspection.version : NULL;
}

uint64_t lf_server_cluster_id(const lf_server *server)
{
    return server ? server->inspection.cluster_id : 0;
}

int64_t lf_server_round_trip_us(const lf_server *server)
{
    return server ? server->inspection.round_trip / 1000 : 0;
}

int64_t lf_server_granted_ttl_ms(const lf_server *server)
{
    int64_t ms = 0;
    return server && __builtin_mul_overflow(server->inspection.ttl_s, 1000, &ms) ? INT64_MAX : ms;
}

int64_t lf_server_write_us(const lf_server *server)
{
    return server ? server->inspection.write_time / 1000 : 0;
}

uint64_t lf_server_member_id(const lf_server *server)
{
    return server ? server->inspection.member_id : 0;
}

int64_t lf_server_revision(const lf_server *server)
{
    return server ? server->inspection.revision : 0;
}

size_t lf_server_member_count(const lf_server *server)
{
    return server ? server->inspection.voter_count : 0;
}

const char *lf_server_advertised_url(const lf_server *server, size_t index)
{
    return server && index < server->inspection.url_count ? server->inspection.urls[index] : NULL;
}

const char *lf_server_advertised_objection(const lf_server *server, size_t index)
{
    return lf_server_advertised_url(server, index) ? server->objections[index] : NULL;
}

bool lf_server_is_grpc_proxy(const lf_server *server)
{
    return server && server->inspection.grpc_proxy;
}

void lf_server_free(lf_server *server)
{
    free(server);
}

int lf_server_advance(lf_client *client, const char *prefix, int64_t past, int64_t *revision)
{
    char key[LF_NAME_MAX + sizeof ADVANCE_KEY];
    if (snprintf(key, sizeof key, "%s" ADVANCE_KEY, prefix ? prefix : "") >= (int)sizeof key) {
        return FAIL(LF_ELIMIT, "the prefix is longer than %d bytes", LF_NAME_MAX);
    }
    if (past < 0) {
        return FAIL(LF_EINVAL, "a revision cannot be negative");
    }
    struct advance advance = {
        .operation.kind = OPERATION_ADVANCE, .write.key = bytes_of(key), .past = past};
    const int code = lfi_client_perform(client, &advance.operation);
    if (code == 0 && revision) {
        *revision = advance.revision;
    }
    return code;
}
