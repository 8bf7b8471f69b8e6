#include "core/ops/inspect.h"

#include "util/random.h"

#include <stdio.h>

/* The best of a few counts, since the first may have to connect. */
#define RENEWALS 3

static struct inspection *inspection_at(struct operation *operation)
{
    return CONTAINER_OF(operation, struct inspection, operation);
}

static void fail(struct operation *operation, int code, const char *error)
{
    if (inspection_at(operation)->renewals > 0 || code == LF_EUNKNOWN) {
        lfi_lease_revoke(operation->operations->lease, inspection_at(operation)->lease);
    }
    if (code == LF_EUNKNOWN) {
        code = operation->operations->closed ? LF_ECANCELED : LF_EUNAVAILABLE;
    }
    lfi_operation_fail(operation, code, "%s", error);
}

static void take_members(struct operation *operation, int code, const struct etcd_reply *reply,
                         const char *error)
{
    (void)error;
    struct inspection *inspection = inspection_at(operation);
    if (code == 0) {
        /* That proxy makes the list itself, without a header. */
        inspection->grpc_proxy = reply->header.cluster_id == 0;
        inspection->voter_count = reply->voter_count;
        for (size_t i = 0; i < reply->client_url_count && i < TRANSPORT_MEMBERS_MAX; i++) {
            snprintf(inspection->urls[inspection->url_count++], sizeof *inspection->urls, "%.*s",
                     (int)reply->client_urls[i].size, reply->client_urls[i].data);
        }
    }
    lfi_operation_succeed(operation);
}

static void take_revoke(struct operation *operation, int code, const struct etcd_reply *reply,
                        const char *error)
{
    (void)reply;
    if (code == 0 || code == LF_ENOTFOUND) {
        lfi_operation_send(operation, (struct etcd_request){.method = ETCD_MEMBER_LIST}, REPEATABLE,
                           take_members);
    } else {
        fail(operation, code, error);
    }
}

/* Takes the grant, and then each renewal. */
static void take_lease(struct operation *operation, int code, const struct etcd_reply *reply,
                       const char *error)
{
    struct inspection *inspection = inspection_at(operation);
    const int64_t now = operation->operations->timers->now;
    if (code != 0) {
        const char *obstacle = code == LF_EUNAVAILABLE && inspection->renewals > 0
                                   ? lfi_conn_renewal_obstacle(operation->operations->conn)
                                   : NULL;
        fail(operation, code, obstacle ? obstacle : error);
        return;
    }
    if (inspection->renewals == 0) {
        inspection->cluster_id = reply->header.cluster_id;
        inspection->member_id = reply->header.member_id;
        inspection->revision = reply->header.revision;
        inspection->write_time = now - inspection->sent_at;
        inspection->ttl_s = reply->ttl_s;
        inspection->round_trip = NEVER;
    } else {
        inspection->round_trip = min64(inspection->round_trip, now - inspection->sent_at);
    }
    inspection->sent_at = now;
    const bool last = inspection->renewals++ == RENEWALS;
    const struct etcd_request rpc = {.method = last ? ETCD_LEASE_REVOKE : ETCD_LEASE_KEEPALIVE,
                                     .lease = inspection->lease};
    lfi_operation_send(operation, rpc, REPEATABLE, last ? take_revoke : take_lease);
}

static void take_status(struct operation *operation, int code, const struct etcd_reply *reply,
                        const char *error)
{
    struct inspection *inspection = inspection_at(operation);
    /* Some releases tell only root. */
    if (code != 0 && code != LF_EAUTH) {
        fail(operation, code, error);
        return;
    }
    if (code == 0 && reply->version) {
        snprintf(inspection->version, sizeof inspection->version, "%s", reply->version);
    }
    inspection->lease = random_positive(&operation->operations->random);
    const struct etcd_request grant = {
        .method = ETCD_LEASE_GRANT, .lease = inspection->lease, .ttl_s = inspection->ttl_s};
    inspection->sent_at = operation->operations->timers->now;
    lfi_operation_send(operation, grant, ONCE, take_lease);
}

void lfi_inspect_start(struct operation *operation)
{
    lfi_operation_send(operation, (struct etcd_request){.method = ETCD_STATUS}, REPEATABLE,
                       take_status);
}
