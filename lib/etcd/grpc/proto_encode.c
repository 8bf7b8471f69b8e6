#include "etcd/grpc/proto_encode.h"

#include "etcd/grpc/etcd.pb-c.h"
#include "etcd/grpc/stream.h"

#include <arpa/inet.h>

/* Values of etcd's enums. */
#define SORT_DESCEND 2
#define SORT_BY_CREATE 2
#define COMPARE_CREATE 1
#define COMPARE_MOD 2
#define COMPARE_LEASE 4
#define FILTER_NO_PUT 0

struct op_message {
    Lfi__Op op;
    union {
        Lfi__Range range;
        Lfi__Put put;
        Lfi__Delete erase;
    };
};

const char *lfi_proto_path(enum rpc rpc)
{
    static const char *const paths[RPC_COUNT] = {
        [RPC_RANGE] = "/etcdserverpb.KV/Range",
        [RPC_PUT] = "/etcdserverpb.KV/Put",
        [RPC_DELETE] = "/etcdserverpb.KV/DeleteRange",
        [RPC_TXN] = "/etcdserverpb.KV/Txn",
        [RPC_GRANT] = "/etcdserverpb.Lease/LeaseGrant",
        [RPC_REVOKE] = "/etcdserverpb.Lease/LeaseRevoke",
        [RPC_KEEPALIVE] = "/etcdserverpb.Lease/LeaseKeepAlive",
        [RPC_TIME_TO_LIVE] = "/etcdserverpb.Lease/LeaseTimeToLive",
        [RPC_AUTHENTICATE] = "/etcdserverpb.Auth/Authenticate",
        [RPC_STATUS] = "/etcdserverpb.Maintenance/Status",
        [RPC_MEMBER_LIST] = "/etcdserverpb.Cluster/MemberList",
        [RPC_WATCH] = "/etcdserverpb.Watch/Watch",
    };
    return paths[rpc];
}

static ProtobufCBinaryData binary(struct bytes bytes)
{
    return (ProtobufCBinaryData){bytes.size, without_const(bytes.data)};
}

/* NULL stands for a message without fields. */
static void pack(struct buffer *out, const ProtobufCMessage *message)
{
    const size_t size = message ? protobuf_c_message_get_packed_size(message) : 0;
    uint8_t *room = (uint8_t *)lfi_buffer_extend(out, GRPC_PREFIX_SIZE + size);
    if (!room) {
        return;
    }
    const uint32_t big_endian = htonl((uint32_t)size);
    room[0] = 0;
    memcpy(room + 1, &big_endian, sizeof big_endian);
    if (message) {
        protobuf_c_message_pack(message, room + GRPC_PREFIX_SIZE);
    }
}

/* Gives the inner message, which is also a request by itself. */
static const ProtobufCMessage *fill_op(struct op_message *out, const struct etcd_op *op)
{
    lfi__op__init(&out->op);
    if (op->kind == ETCD_OP_RANGE) {
        lfi__range__init(out->op.range = &out->range);
        out->range.key = binary(op->key);
        out->range.range_end = binary(op->range_end);
        out->range.limit = op->limit;
        out->range.revision = op->revision;
        out->range.min_create_revision = op->min_create_revision;
        out->range.max_create_revision = op->max_create_revision;
        out->range.keys_only = op->keys_only;
        out->range.sort_order = op->newest_first ? SORT_DESCEND : 0;
        out->range.sort_target = op->newest_first ? SORT_BY_CREATE : 0;
        return &out->range.base;
    }
    if (op->kind == ETCD_OP_PUT) {
        lfi__put__init(out->op.put = &out->put);
        out->put.key = binary(op->key);
        out->put.value = binary(op->value);
        out->put.lease = op->lease;
        out->put.ignore_lease = op->ignore_lease;
        out->put.ignore_value = op->ignore_value;
        return &out->put.base;
    }
    lfi__delete__init(out->op.erase = &out->erase);
    out->erase.key = binary(op->key);
    out->erase.range_end = binary(op->range_end);
    return &out->erase.base;
}

static void fill_compare(Lfi__Compare *out, const struct etcd_compare *compare)
{
    lfi__compare__init(out);
    out->key = binary(compare->key);
    out->range_end = binary(compare->range_end);
    switch (compare->target) {
    case ETCD_COMPARE_CREATE_REVISION:
        out->target = COMPARE_CREATE;
        out->operand_case = LFI__COMPARE__OPERAND_CREATE_REVISION;
        out->create_revision = compare->operand;
        break;
    case ETCD_COMPARE_MOD_REVISION:
        out->target = COMPARE_MOD;
        out->operand_case = LFI__COMPARE__OPERAND_MOD_REVISION;
        out->mod_revision = compare->operand;
        break;
    case ETCD_COMPARE_LEASE:
        out->target = COMPARE_LEASE;
        out->operand_case = LFI__COMPARE__OPERAND_LEASE;
        out->lease = compare->operand;
        break;
    }
}

static void pack_txn(struct buffer *out, struct arena *scratch, const struct etcd_request *request)
{
    Lfi__Txn txn = LFI__TXN__INIT;
    txn.n_compares = request->compare_count;
    txn.n_success = request->op_count;
    lfi_arena_reset(scratch);
    txn.compares = lfi_arena_take(scratch, txn.n_compares, sizeof(Lfi__Compare *));
    txn.success = lfi_arena_take(scratch, txn.n_success, sizeof(Lfi__Op *));
    Lfi__Compare *compares = lfi_arena_take(scratch, txn.n_compares, sizeof *compares);
    struct op_message *ops = lfi_arena_take(scratch, txn.n_success, sizeof *ops);
    if (!txn.compares || !txn.success || !compares || !ops) {
        out->failed = true;
        return;
    }
    for (size_t i = 0; i < txn.n_compares; i++) {
        fill_compare(txn.compares[i] = &compares[i], &request->compares[i]);
    }
    for (size_t i = 0; i < txn.n_success; i++) {
        fill_op(&ops[i], &request->ops[i]);
        txn.success[i] = &ops[i].op;
    }
    pack(out, &txn.base);
}

void lfi_proto_encode_request(struct buffer *out, struct arena *scratch, enum rpc rpc,
                              const struct etcd_request *request)
{
    switch (rpc) {
    case RPC_RANGE:
    case RPC_PUT:
    case RPC_DELETE: {
        struct op_message op;
        pack(out, fill_op(&op, &request->ops[0]));
        break;
    }
    case RPC_TXN:
        pack_txn(out, scratch, request);
        break;
    case RPC_GRANT: {
        Lfi__Grant grant = LFI__GRANT__INIT;
        grant.ttl = request->ttl_s;
        grant.id = request->lease;
        pack(out, &grant.base);
        break;
    }
    case RPC_REVOKE:
    case RPC_KEEPALIVE:
    case RPC_TIME_TO_LIVE: {
        Lfi__Lease lease = LFI__LEASE__INIT;
        lease.id = request->lease;
        lease.list_keys = rpc == RPC_TIME_TO_LIVE && request->list_keys;
        pack(out, &lease.base);
        break;
    }
    case RPC_AUTHENTICATE: {
        Lfi__Login login = LFI__LOGIN__INIT;
        login.name = binary(bytes_of(request->user));
        login.password = binary(bytes_of(request->password ? request->password : ""));
        pack(out, &login.base);
        break;
    }
    default:
        pack(out, NULL);
    }
}

void lfi_proto_encode_watch(struct buffer *out, const struct etcd_watch_request *request,
                            int64_t watch_id)
{
    int32_t filter = FILTER_NO_PUT;
    Lfi__WatchCreate create = LFI__WATCH_CREATE__INIT;
    create.key = binary(request->key);
    create.range_end = binary(request->range_end);
    create.start_revision = request->start_revision;
    create.n_filters = request->deletes_only;
    create.filters = &filter;
    create.watch_id = watch_id;
    Lfi__Watch watch = LFI__WATCH__INIT;
    watch.create = &create;
    pack(out, &watch.base);
}

void lfi_proto_encode_cancel(struct buffer *out, int64_t watch_id)
{
    Lfi__WatchCancel cancel = LFI__WATCH_CANCEL__INIT;
    cancel.watch_id = watch_id;
    Lfi__Watch watch = LFI__WATCH__INIT;
    watch.cancel = &cancel;
    pack(out, &watch.base);
}
