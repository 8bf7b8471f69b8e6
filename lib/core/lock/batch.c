/* Gathers and sends a batch. */
#include "core/lock/internal.h"
#include "core/lock/request.h"

/* Well inside etcd's 1.5 MiB. */
#define BATCH_BYTES_MAX ((size_t)512 * 1024)

struct txn_builder {
    struct batch *batch;
    size_t ops_promised;
    size_t bytes_promised;
    bool closed;
    struct etcd_compare compares[ETCD_TXN_OPS_MAX];
    size_t compare_count;
    struct etcd_op ops[ETCD_TXN_OPS_MAX];
    size_t op_count;
};

/* Reserves room for an item with up to `ops` operations. The first always fits. */
static bool make_room(struct txn_builder *txn, size_t ops, size_t value_bytes, bool alone)
{
    const size_t bytes = ops * 2 * KEY_MAX + value_bytes;
    if (txn->batch->item_count > 0 &&
        (txn->closed || alone || txn->ops_promised + ops > ETCD_TXN_OPS_MAX ||
         txn->bytes_promised + bytes > BATCH_BYTES_MAX)) {
        return false;
    }
    txn->batch->item_count++;
    txn->ops_promised += ops;
    txn->bytes_promised += bytes;
    txn->closed = alone;
    return true;
}

static void add_key_read(struct txn_builder *txn, struct bytes key)
{
    txn->ops[txn->op_count++] = (struct etcd_op){.key = key, .keys_only = true};
}

static void add_compare(struct txn_builder *txn, struct bytes key, int64_t create_rev)
{
    txn->compares[txn->compare_count++] = (struct etcd_compare){.key = key, .operand = create_rev};
}

/* This client's oldest waiting entry, or NULL. */
static const struct queue_entry *first_waiter(const struct queue *queue)
{
    LIST_EACH (link, &queue->cache.entries) {
        const struct request *request = entry_request(entry_at(link));
        if (request && request->state == REQUEST_WAITING) {
            return entry_at(link);
        }
    }
    return NULL;
}

static void gather_removals(struct locks *locks, struct txn_builder *txn)
{
    LIST_EACH (link, &locks->keysets.removals) {
        struct keyset *keyset = keyset_at(link);
        /* Without a guard, the delete would succeed on another key of the same name too. */
        keyset->verified = !keyset->guarded && keyset->request && keyset->request->was_held;
        size_t ops = 0;
        for (size_t i = 0; i < keyset->key_count; i++) {
            struct own_key *own = &keyset->keys[i];
            own->reads_waiter = !keyset->alone && first_waiter(own->queue);
            ops += (size_t)1 + keyset->verified + own->reads_waiter;
        }
        if (!make_room(txn, ops, 0, keyset->alone)) {
            return;
        }
        list_append(&txn->batch->removals, link);
        keyset->in_batch = true;
        for (size_t i = 0; i < keyset->key_count; i++) {
            const struct queue_entry *entry = &keyset->keys[i].entry;
            if (keyset->guarded) {
                add_compare(txn, entry->key, entry->create_rev);
            } else if (keyset->verified) {
                add_key_read(txn, entry->key);
            }
            txn->ops[txn->op_count++] = (struct etcd_op){.kind = ETCD_OP_DELETE, .key = entry->key};
        }
    }
}

static void add_join(struct txn_builder *txn, struct keyset *keyset)
{
    list_append(&txn->batch->joins, &keyset->state_link);
    for (size_t i = 0; i < keyset->key_count; i++) {
        const struct own_key *own = &keyset->keys[i];
        add_compare(txn, own->entry.key, 0);
        txn->ops[txn->op_count++] = (struct etcd_op){
            .kind = ETCD_OP_PUT,
            .key = own->entry.key,
            .value = {keyset->request->value, keyset->request->value_size},
            .lease = lfi_lease_id(keyset->locks->lease),
        };
        list_append(&txn->batch->reads, &own->queue->read_link);
    }
}

/* A ready request is the first joiner of each of its queues. So no txn has two joins for one name,
 * which would tie. */
static void gather_joins(struct locks *locks, struct txn_builder *txn)
{
    LIST_EACH (link, &locks->requests.ready) {
        struct request *request = CONTAINER_OF(link, struct request, state_link);
        const size_t count = request->name_count;
        if (!lfi_request_may_join(request)) {
            list_remove(link);
            continue;
        }
        if (!make_room(txn, 2 * count, count * request->value_size, request->alone)) {
            return;
        }
        list_remove(link);
        struct keyset *keyset = lfi_keyset_new(request);
        if (keyset) {
            add_join(txn, keyset);
        } else {
            txn->batch->item_count--;
            lfi_request_fail(request, LF_ENOMEM, "out of memory");
        }
    }
}

static void gather_reads(struct locks *locks, struct txn_builder *txn)
{
    LIST_EACH (link, &txn->batch->reads) {
        txn->ops[txn->op_count++] =
            lfi_queue_read(CONTAINER_OF(link, struct queue, read_link), true);
    }
    LIST_EACH (link, &locks->queues.readers) {
        struct queue *queue = CONTAINER_OF(link, struct queue, read_link);
        if (!make_room(txn, 1, 0, queue->alone)) {
            return;
        }
        list_append(&txn->batch->reads, link);
        txn->ops[txn->op_count++] = lfi_queue_read(queue, false);
    }
}

/* Seeing the successor's key in the txn that removes its predecessor is all that a grant needs. */
static void add_waiter_reads(struct txn_builder *txn)
{
    LIST_EACH (link, &txn->batch->removals) {
        const struct keyset *keyset = keyset_at(link);
        for (size_t i = 0; i < keyset->key_count; i++) {
            if (keyset->keys[i].reads_waiter) {
                add_key_read(txn, first_waiter(keyset->keys[i].queue)->key);
            }
        }
    }
}

static bool send_batch(struct locks *locks, struct batch *batch)
{
    /* The arrays are large, and only their counted part is used. */
    struct txn_builder txn;
    txn.batch = batch;
    txn.ops_promised = txn.bytes_promised = txn.compare_count = txn.op_count = 0;
    txn.closed = false;
    batch->item_count = 0;

    gather_removals(locks, &txn);
    if (lfi_lease_id(locks->lease)) {
        gather_joins(locks, &txn);
    }
    batch->write_op_count = txn.op_count;
    gather_reads(locks, &txn);
    add_waiter_reads(&txn);
    if (txn.op_count == 0) {
        return false;
    }
    struct etcd_request rpc = txn_of(txn.ops, txn.op_count);
    rpc.compares = txn.compares;
    rpc.compare_count = txn.compare_count;
    lfi_call_send(locks->conn, &batch->call, &rpc, lfi_batch_done);
    return true;
}

void lfi_batches_send(struct locks *locks)
{
    for (size_t i = 0; i < BATCH_CALLS_MAX; i++) {
        if (!call_busy(&locks->batches[i].call) && !send_batch(locks, &locks->batches[i])) {
            return;
        }
    }
}

void lfi_batches_init(struct locks *locks)
{
    for (size_t i = 0; i < BATCH_CALLS_MAX; i++) {
        locks->batches[i].locks = locks;
        list_init(&locks->batches[i].removals);
        list_init(&locks->batches[i].joins);
        list_init(&locks->batches[i].reads);
    }
}

void lfi_batches_cancel(struct locks *locks)
{
    for (size_t i = 0; i < BATCH_CALLS_MAX; i++) {
        lfi_call_cancel(&locks->batches[i].call);
    }
}
