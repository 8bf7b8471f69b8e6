/* The part of etcd's v3 API that leasefence speaks, free of any encoding. Everything is borrowed.
 */
#ifndef LF_ETCD_MESSAGES_H
#define LF_ETCD_MESSAGES_H

#include "util/bytes.h"

#include <stdint.h>

/* etcd's default limit on the compares, and on the operations, of one txn. */
#define ETCD_TXN_OPS_MAX 128

enum etcd_method {
    ETCD_TXN,
    ETCD_LEASE_GRANT,
    ETCD_LEASE_REVOKE,
    ETCD_LEASE_KEEPALIVE,
    ETCD_LEASE_TIME_TO_LIVE,
    ETCD_AUTHENTICATE,
    ETCD_STATUS,
    ETCD_MEMBER_LIST, /* answered from memory, so also by a member whose disk is stalled */
};

enum etcd_compare_target {
    ETCD_COMPARE_CREATE_REVISION,
    ETCD_COMPARE_MOD_REVISION,
    ETCD_COMPARE_LEASE,
};

/* Holds if that field of the key equals the operand. Every field of a missing key is 0. */
struct etcd_compare {
    struct bytes key;
    int64_t operand;
    enum etcd_compare_target target;
    struct bytes range_end; /* unless empty, it must hold for every key in the range */
};

enum etcd_op_kind {
    ETCD_OP_RANGE, /* always linearizable */
    ETCD_OP_PUT,
    ETCD_OP_DELETE,
};

struct etcd_op {
    struct bytes key;
    enum etcd_op_kind kind;
    bool keys_only;         /* range */
    bool newest_first;      /* range: by create revision, not by key */
    bool ignore_lease;      /* put */
    bool ignore_value;      /* put */
    struct bytes range_end; /* range and delete; empty: the one key */

    /* Range. */
    int64_t limit;
    int64_t revision;
    int64_t min_create_revision;
    int64_t max_create_revision;

    /* Put. */
    struct bytes value;
    int64_t lease;
};

struct etcd_request {
    enum etcd_method method;

    /* Txn: the operations run if every compare holds; otherwise nothing runs. */
    const struct etcd_compare *compares;
    size_t compare_count;
    const struct etcd_op *ops;
    size_t op_count;

    int64_t lease;
    int64_t ttl_s;  /* grant */
    bool list_keys; /* time to live */

    const char *user; /* authenticate */
    const char *password;
};

enum etcd_outcome {
    ETCD_OK,

    /* The member is at fault, and the request was not applied. */
    ETCD_UNREACHED,  /* no connection, no leader, too many requests, a learner */
    ETCD_TLS_FAILED, /* a certificate was refused, by either side */
    ETCD_NO_GATEWAY, /* it answers, but only gRPC would do: gateway off, or login by CN */
    ETCD_NO_GRPC,    /* it answers, but HTTP/2 does not get through: only the gateway would do */

    /* This process lacks descriptors, threads or memory, and the member is not at fault. Nothing
     * was applied: a write that may have left ends with ETCD_UNKNOWN instead. */
    ETCD_NO_RESOURCES,

    /* The member is at fault, and a write may have been applied, or may be yet. */
    ETCD_UNKNOWN,   /* a timeout, a reset, a server error */
    ETCD_HUNG_UP,   /* closed a new connection without a byte, as a gRPC-only port does */
    ETCD_BAD_REPLY, /* malformed, or past the size limit */

    /* The cluster's own answer. Only after ETCD_NO_SPACE may a write have been applied. */
    ETCD_NO_SPACE,
    ETCD_NO_LEASE,
    ETCD_COMPACTED, /* the revision is compacted, or in the future */
    ETCD_AUTH_TOKEN_STALE,
    ETCD_AUTH_TOKEN_MISSING,
    ETCD_BAD_CREDENTIALS,
    ETCD_AUTH_OFF,
    ETCD_DENIED,
    ETCD_REJECTED, /* any other refusal: arguments, size, a lease id that exists */
};

struct etcd_header {
    uint64_t cluster_id;
    uint64_t member_id;
    uint64_t raft_term;
    int64_t revision;
};

struct etcd_kv {
    struct bytes key;
    struct bytes value;
    int64_t create_revision;
    int64_t mod_revision;
    int64_t lease;
};

struct etcd_op_result {
    const struct etcd_kv *kvs; /* range */
    size_t kv_count;
    bool more;
    int64_t deleted; /* delete */
};

struct etcd_reply {
    enum etcd_outcome outcome;
    bool rerouted;     /* it came from one address of a host name, after another had failed */
    const char *error; /* unless ETCD_OK: the cause in printable text, without the endpoint */
    struct etcd_header header;

    /* Txn. If it succeeded, there is exactly one result for each operation. */
    bool succeeded;
    const struct etcd_op_result *results;
    size_t result_count;

    /* Grant, keepalive (0: the lease is gone) and time to live (-1: gone). */
    int64_t ttl_s;
    int64_t granted_ttl_s; /* time to live */
    const struct bytes *lease_keys;
    size_t lease_key_count;

    const char *auth_token; /* authenticate */
    const char *version;    /* status */

    /* Member list: the URLs that the voting members advertise. Its header has no revision. */
    const struct bytes *client_urls;
    size_t client_url_count;
    size_t voter_count;
};

struct etcd_watch_request {
    struct bytes key;
    struct bytes range_end;
    bool deletes_only;

    /* The first revision to report, or 0 for those after the member's present one. A watch that
     * starts in the past lags by up to 100 ms until it has caught up. */
    int64_t start_revision;
};

struct etcd_event {
    bool deleted; /* then kv has only its key and mod_revision */
    struct etcd_kv kv;
};

struct etcd_watch_reply {
    enum etcd_outcome outcome; /* anything but ETCD_OK ends the watch */
    const char *error;
    struct etcd_header header;

    /* Events follow from the start revision, or else from header.revision + 1. It may come again:
     * with a start revision some may then be repeated, and without one some may have been missed.
     */
    bool created;
    const struct etcd_event *events; /* whole revisions, in order */
    size_t event_count;
};

#endif
