#include "etcd/grpc/proto_decode.h"

#include "etcd/grpc/etcd.pb-c.h"
#include "etcd/transport.h"

#define EVENT_PUT 0
#define EVENT_DELETE 1

/* Two bytes on the wire can ask for a hundred in memory. */
#define UNPACKED_MAX (4 * TRANSPORT_REPLY_MAX)

struct unpacking {
    struct decoder *decoder;
    size_t left;
};

static void *take(void *context, size_t size)
{
    struct unpacking *unpacking = context;
    if (size > unpacking->left) {
        lfi_failure_oversized(&unpacking->decoder->failure);
        return NULL;
    }
    unpacking->left -= size;
    return lfi_decoder_take(unpacking->decoder, 1, size);
}

static void leave_to_arena(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

static const void *unpack(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
                          struct bytes encoded)
{
    if (encoded.size > TRANSPORT_REPLY_MAX) {
        lfi_failure_oversized(&decoder->failure);
        return NULL;
    }
    struct unpacking unpacking = {decoder, UNPACKED_MAX};
    ProtobufCAllocator allocator = {take, leave_to_arena, &unpacking};
    const ProtobufCMessage *message =
        protobuf_c_message_unpack(type, &allocator, encoded.size, (const uint8_t *)encoded.data);
    if (!message && decoder_intact(decoder)) {
        lfi_failure_malformed(&decoder->failure, "not the expected protobuf");
    }
    return message;
}

static struct bytes read_bytes(ProtobufCBinaryData binary)
{
    return (struct bytes){(const char *)binary.data, binary.len};
}

static struct etcd_header read_header(const Lfi__Header *header)
{
    return header ? (struct etcd_header){.cluster_id = header->cluster_id,
                                         .member_id = header->member_id,
                                         .raft_term = header->raft_term,
                                         .revision = header->revision}
                  : (struct etcd_header){0};
}

static struct etcd_kv read_kv(const Lfi__KeyValue *kv)
{
    return kv ? (struct etcd_kv){.key = read_bytes(kv->key),
                                 .value = read_bytes(kv->value),
                                 .create_revision = kv->create_revision,
                                 .mod_revision = kv->mod_revision,
                                 .lease = kv->lease}
              : (struct etcd_kv){0};
}

static struct etcd_op_result read_range(struct decoder *decoder, const Lfi__RangeReply *range)
{
    struct etcd_kv *kvs = lfi_decoder_take(decoder, range->n_kvs, sizeof *kvs);
    for (size_t i = 0; kvs && i < range->n_kvs; i++) {
        kvs[i] = read_kv(range->kvs[i]);
    }
    return (struct etcd_op_result){.kvs = kvs, .kv_count = range->n_kvs, .more = range->more};
}

static void read_txn(struct decoder *decoder, const struct request_shape *shape,
                     const Lfi__TxnReply *txn, struct etcd_reply *reply)
{
    if (!lfi_check_result_count(&decoder->failure, shape, txn->succeeded, txn->n_replies)) {
        return;
    }
    struct etcd_op_result *results = lfi_decoder_take(decoder, txn->n_replies, sizeof *results);
    reply->succeeded = txn->succeeded;
    reply->results = results;
    reply->result_count = txn->n_replies;
    for (size_t i = 0; results && i < txn->n_replies; i++) {
        const Lfi__OpReply *op = txn->replies[i];
        if (shape->op_kinds[i] == ETCD_OP_RANGE && op->range) {
            results[i] = read_range(decoder, op->range);
        } else if (shape->op_kinds[i] == ETCD_OP_DELETE && op->erase) {
            results[i].deleted = op->erase->deleted;
        } else if (shape->op_kinds[i] != ETCD_OP_PUT || !op->put) {
            lfi_failure_malformed(&decoder->failure, "a result of another kind than its operation");
        }
    }
}

/* Gives the id of the lease. */
static int64_t read_lease(struct decoder *decoder, const Lfi__LeaseReply *lease,
                          struct etcd_reply *reply)
{
    struct bytes *keys = lfi_decoder_take(decoder, lease->n_keys, sizeof *keys);
    for (size_t i = 0; keys && i < lease->n_keys; i++) {
        keys[i] = read_bytes(lease->keys[i]);
    }
    reply->ttl_s = lease->ttl;
    reply->granted_ttl_s = lease->granted_ttl;
    reply->lease_keys = keys;
    reply->lease_key_count = lease->n_keys;
    return lease->id;
}

static void read_members(struct decoder *decoder, const Lfi__MemberListReply *list,
                         struct etcd_reply *reply)
{
    struct bytes *urls = lfi_decoder_take(decoder, CLIENT_URLS_MAX, sizeof *urls);
    reply->client_urls = urls;
    for (size_t i = 0; urls && i < list->n_members; i++) {
        const Lfi__Member *member = list->members[i];
        reply->voter_count += !member->is_learner;
        for (size_t k = 0; !member->is_learner && k < member->n_client_urls &&
                           reply->client_url_count < CLIENT_URLS_MAX;
             k++) {
            urls[reply->client_url_count++] = read_bytes(member->client_urls[k]);
        }
    }
}

bool lfi_proto_decode_reply(struct decoder *decoder, const struct request_shape *shape,
                            struct bytes encoded, struct etcd_reply *reply)
{
    static const ProtobufCMessageDescriptor *const types[RPC_COUNT] = {
        [RPC_RANGE] = &lfi__range_reply__descriptor,
        [RPC_PUT] = &lfi__bare_reply__descriptor,
        [RPC_DELETE] = &lfi__delete_reply__descriptor,
        [RPC_TXN] = &lfi__txn_reply__descriptor,
        [RPC_GRANT] = &lfi__lease_reply__descriptor,
        [RPC_REVOKE] = &lfi__bare_reply__descriptor,
        [RPC_KEEPALIVE] = &lfi__lease_reply__descriptor,
        [RPC_TIME_TO_LIVE] = &lfi__lease_reply__descriptor,
        [RPC_AUTHENTICATE] = &lfi__text_reply__descriptor,
        [RPC_STATUS] = &lfi__text_reply__descriptor,
        [RPC_MEMBER_LIST] = &lfi__member_list_reply__descriptor,
    };
    const void *message = unpack(decoder, types[shape->rpc], encoded);
    if (!message) {
        return false;
    }
    const Lfi__Header *header;
    int64_t lease = 0;
    *reply = (struct etcd_reply){0};
    if (shape->rpc == RPC_RANGE) {
        const Lfi__RangeReply *range = message;
        header = range->header;
        lfi_decoder_set_lone_result(decoder, read_range(decoder, range), reply);
    } else if (shape->rpc == RPC_DELETE) {
        const Lfi__DeleteReply *erase = message;
        header = erase->header;
        lfi_decoder_set_lone_result(decoder, (struct etcd_op_result){.deleted = erase->deleted},
                                    reply);
    } else if (shape->rpc == RPC_TXN) {
        const Lfi__TxnReply *txn = message;
        header = txn->header;
        read_txn(decoder, shape, txn, reply);
    } else if (shape->rpc == RPC_MEMBER_LIST) {
        const Lfi__MemberListReply *list = message;
        header = list->header;
        read_members(decoder, list, reply);
    } else if (types[shape->rpc] == &lfi__lease_reply__descriptor) {
        const Lfi__LeaseReply *answer = message;
        header = answer->header;
        lease = read_lease(decoder, answer, reply);
    } else if (types[shape->rpc] == &lfi__text_reply__descriptor) {
        const Lfi__TextReply *answer = message;
        header = answer->header;
        *(shape->rpc == RPC_STATUS ? &reply->version : &reply->auth_token) = answer->text;
    } else {
        const Lfi__BareReply *bare = message;
        header = bare->header;
        if (shape->rpc == RPC_PUT) {
            lfi_decoder_set_lone_result(decoder, (struct etcd_op_result){0}, reply);
        }
    }
    reply->header = read_header(header);
    return decoder_intact(decoder) && lfi_check_reply(&decoder->failure, shape, reply, lease);
}

bool lfi_proto_decode_watch(struct decoder *decoder, struct bytes encoded,
                            struct watch_message *message)
{
    const Lfi__WatchReply *reply = unpack(decoder, &lfi__watch_reply__descriptor, encoded);
    struct etcd_event *events =
        reply ? lfi_decoder_take(decoder, reply->n_events, sizeof *events) : NULL;
    if (!events) {
        return false;
    }
    for (size_t i = 0; i < reply->n_events; i++) {
        const Lfi__Event *event = reply->events[i];
        if (event->type != EVENT_PUT && event->type != EVENT_DELETE) {
            return lfi_failure_malformed(&decoder->failure, "an unknown type of event");
        }
        events[i] = (struct etcd_event){event->type == EVENT_DELETE, read_kv(event->kv)};
    }
    *message = (struct watch_message){
        .watch_id = reply->watch_id,
        .canceled = reply->canceled,
        .compact_revision = reply->compact_revision,
        .cancel_reason = bytes_of(reply->cancel_reason),
        .reply = {.header = read_header(reply->header),
                  .created = reply->created,
                  .events = events,
                  .event_count = reply->n_events},
    };
    return lfi_check_watch_message(&decoder->failure, message);
}
