/* Measures the member that the client is using, with a lease of its own. A lease without keys needs
 * no permission, so this works for any user. */
#ifndef LF_CORE_OPS_INSPECT_H
#define LF_CORE_OPS_INSPECT_H

#include "core/ops/operation.h"

/* Start from a zeroed one, with `ttl_s` set to the TTL to ask for. */
struct inspection {
    struct operation operation;
    int64_t ttl_s;    /* afterwards, as granted */
    char version[64]; /* empty if etcd does not tell this user */
    uint64_t cluster_id;
    uint64_t member_id;
    int64_t revision;
    int64_t round_trip;
    int64_t write_time; /* of the grant, which waits for the disks of a quorum */

    /* All zero if the member does not list the others. */
    size_t voter_count;
    size_t url_count;
    char urls[TRANSPORT_MEMBERS_MAX][320];
    bool grpc_proxy;

    /* Private. */
    int64_t lease;
    int64_t sent_at;
    int renewals;
};

void lfi_inspect_start(struct operation *operation);

#endif
