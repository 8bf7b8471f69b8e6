/* What both encodings share: which RPC carries a request, and what makes its reply sound. */
#ifndef LF_ETCD_RPC_H
#define LF_ETCD_RPC_H

#include "etcd/arena.h"
#include "etcd/failure.h"

/* Further URLs of a member list are dropped. */
#define CLIENT_URLS_MAX 32

enum rpc {
    RPC_RANGE,
    RPC_PUT,
    RPC_DELETE,
    RPC_TXN,
    RPC_GRANT,
    RPC_REVOKE,
    RPC_KEEPALIVE,
    RPC_TIME_TO_LIVE,
    RPC_AUTHENTICATE,
    RPC_STATUS,
    RPC_MEMBER_LIST,
    RPC_WATCH,
    RPC_COUNT,
};

/* What a transport remembers of a request, to judge the reply. */
struct request_shape {
    enum rpc rpc; /* a lone unconditional operation goes without a txn around it */
    bool writes;  /* so it must not be sent twice */
    bool conditional;
    int64_t lease;
    size_t op_count;
    unsigned char op_kinds[ETCD_TXN_OPS_MAX];
};

/* Where a decoder puts a reply's parts, or else its failure. */
struct decoder {
    struct arena arena;
    struct failure failure;
};

/* One message of a watch stream. */
struct watch_message {
    int64_t watch_id;
    bool canceled;
    int64_t compact_revision;
    struct bytes cancel_reason;
    struct etcd_watch_reply reply;
};

void lfi_request_shape(const struct etcd_request *request, struct request_shape *shape);

/* The credential that travels with a request, or NULL. */
const char *lfi_request_secret(const struct etcd_request *request, const char *auth_token);

/* Whether an auth token can stand in a header as it is. */
bool lfi_auth_token_is_sound(const char *auth_token);

/* Forgets the last reply. */
void lfi_decoder_begin(struct decoder *decoder, const char *secret);

/* Like lfi_arena_take, but records the failure. */
void *lfi_decoder_take(struct decoder *decoder, size_t count, size_t item_size);

/* Makes the reply to a lone operation look like that of a txn with one. */
void lfi_decoder_set_lone_result(struct decoder *decoder, struct etcd_op_result value,
                                 struct etcd_reply *reply);

/* These give false, with the failure recorded, for what etcd would never send. */
bool lfi_check_result_count(struct failure *failure, const struct request_shape *shape,
                            bool succeeded, size_t count);
bool lfi_check_reply(struct failure *failure, const struct request_shape *shape,
                     const struct etcd_reply *reply, int64_t lease);
bool lfi_check_watch_message(struct failure *failure, const struct watch_message *message);

/* Records why etcd cancelled a watch. */
void lfi_explain_cancel(struct failure *failure, const struct watch_message *message);

static inline bool decoder_intact(const struct decoder *decoder)
{
    return decoder->failure.outcome == ETCD_OK;
}

/* For fields of libcurl, libnghttp2 and protobuf-c that are only read, yet lack the const. */
static inline void *without_const(const void *pointer)
{
    const union {
        const void *given;
        void *taken;
    } both = {pointer};
    return both.taken;
}

/* Once a write may have left, a shortage in this process leaves its outcome unknown. */
static inline struct etcd_reply failed_reply(const struct failure *failure, bool write_sent)
{
    const bool in_doubt = write_sent && failure->outcome == ETCD_NO_RESOURCES;
    return (struct etcd_reply){.outcome = in_doubt ? ETCD_UNKNOWN : failure->outcome,
                               .error = failure->text};
}

static inline struct etcd_watch_reply failed_watch_reply(const struct failure *failure)
{
    return (struct etcd_watch_reply){.outcome = failure->outcome, .error = failure->text};
}

#endif
