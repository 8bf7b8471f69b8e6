#include "api/server.h"

#include "api/call.h"
#include "util/error.h"

#include <unistd.h>

/* The best of a few, since the first may have to connect. */
#define ROUND_TRIPS 3

struct lf_server {
    char *version;
    uint64_t cluster_id;
    int64_t round_trip_us;
    int64_t granted_ttl_s;
};

static int read_version(const struct etcd_reply *reply, void *user)
{
    char **version = user;
    if (!reply->version || !*reply->version) {
        return 0;
    }
    *version = strdup(reply->version);
    return *version ? 0 : LF_ENOMEM;
}

int lfi_server_read_version(lf_client *client, char **version)
{
    const struct etcd_request request = {.method = ETCD_STATUS};
    *version = NULL;
    const int code = lfi_client_call(client, &request, CALL_REPEATABLE, read_version, version);
    /* Some releases tell only root. */
    return code == LF_EAUTH ? 0 : code;
}

static int read_grant(const struct etcd_reply *reply, void *user)
{
    lf_server *server = user;
    server->cluster_id = reply->header.cluster_id;
    server->granted_ttl_s = reply->ttl_s;
    return 0;
}

static int time_renewals(lf_client *client, int64_t lease, lf_server *server)
{
    const struct etcd_request renewal = {.method = ETCD_LEASE_KEEPALIVE, .lease = lease};
    int code = 0;
    for (int i = 0; i < ROUND_TRIPS && code == 0; i++) {
        const int64_t start_us = stopwatch_us();
        code = lfi_client_call(client, &renewal, CALL_REPEATABLE, NULL, NULL);
        const int64_t taken_us = stopwatch_us() - start_us;
        if (i == 0 || taken_us < server->round_trip_us) {
            server->round_trip_us = taken_us;
        }
    }
    return code;
}

/* A lease without keys needs no permission, so this works for any user. */
static int try_lease(lf_client *client, lf_server *server)
{
    uint64_t random = 0;
    if (getentropy(&random, sizeof random) != 0) {
        return FAIL(LF_ENOMEM, "the system gives no random bytes for a lease id");
    }
    const struct etcd_request grant = {
        .method = ETCD_LEASE_GRANT,
        .lease = (int64_t)(random >> 1) | 1,
        .ttl_s = lfi_client_asked_ttl_s(client),
    };
    int code = lfi_client_call(client, &grant, CALL_ONCE, read_grant, server);
    if (code == 0) {
        code = time_renewals(client, grant.lease, server);
    }
    /* After a failure the lease, if there is one, expires by itself. */
    code = code != 0 ? code : lf_lease_revoke(client, grant.lease);
    return code == LF_EUNKNOWN ? LF_EUNAVAILABLE : code;
}

int lf_server_inspect(lf_client *client, lf_server **out)
{
    if (!client || !out) {
        return FAIL(LF_EINVAL, "lf_server_inspect needs a client and a place for the result");
    }
    lf_server *server = calloc(1, sizeof *server);
    if (!server) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    int code = lfi_server_read_version(client, &server->version);
    if (code == 0) {
        code = try_lease(client, server);
    }
    if (code != 0) {
        lf_server_free(server);
        return code;
    }
    *out = server;
    return 0;
}

const char *lf_server_version(const lf_server *server)
{
    return server ? server->version : NULL;
}

uint64_t lf_server_cluster_id(const lf_server *server)
{
    return server ? server->cluster_id : 0;
}

int64_t lf_server_round_trip_us(const lf_server *server)
{
    return server ? server->round_trip_us : 0;
}

int64_t lf_server_granted_ttl_ms(const lf_server *server)
{
    int64_t ms = 0;
    return server && __builtin_mul_overflow(server->granted_ttl_s, 1000, &ms) ? INT64_MAX : ms;
}

void lf_server_free(lf_server *server)
{
    if (server) {
        free(server->version);
        free(server);
    }
}
