/* Gathers and sends a batch. */
#include "core/queue.h"
#include "core/request.h"
#include "core/state.h"

/* Well inside etcd's 1.5 MiB. */
#define BATCH_BYTES_MAX ((size_t)512 * 1024)

struct draft {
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
static bool make_room(struct draft *draft, size_t ops, size_t value_bytes, bool alone)
{
    const size_t bytes = ops * 2 * KEY_MAX + value_bytes;
    if (draft->batch->item_count > 0 &&
        (draft->closed || alone || draft->ops_promised + ops > ETCD_TXN_OPS_MAX ||
         draft->bytes_promised + bytes > BATCH_BYTES_MAX)) {
        return false;
    }
    draft->batch->item_count++;
    draft->ops_promised += ops;
    draft->bytes_promised += bytes;
    draft->closed = alone;
    return true;
}

static void gather_removals(struct core *core, struct draft *draft)
{
    LIST_EACH (link, &core->removals) {
        struct ticket *ticket = CONTAINER_OF(link, struct ticket, work_link);
        size_t ops = 0;
        for (size_t i = 0; i < ticket->place_count; i++) {
            struct place *place = &ticket->places[i];
            place->peeked = !ticket->alone && lfi_queue_first_waiter(place->queue);
            ops += 1 + place->peeked;
        }
        if (!make_room(draft, ops, 0, ticket->alone)) {
            return;
        }
        list_append(&draft->batch->removals, link);
        for (size_t i = 0; i < ticket->place_count; i++) {
            const struct entry *entry = &ticket->places[i].entry;
            if (ticket->guarded) {
                draft->compares[draft->compare_count++] =
                    (struct etcd_compare){entry->key, entry->created};
            }
            draft->ops[draft->op_count++] =
                (struct etcd_op){.kind = ETCD_OP_DELETE, .key = entry->key};
        }
    }
}

/* Claims the request's queues for this batch. Two requests for one name in one txn would tie, and
 * a request that has to wait must not be overtaken. */
static bool claim_queues(const struct core *core, const struct request *request)
{
    bool all_free = true;
    for (size_t i = 0; i < request->queue_count; i++) {
        struct queue *queue = request->queues[i];
        all_free &= !queue_reading(queue) && queue->pass != core->batch_serial;
        queue->pass = core->batch_serial;
    }
    return all_free;
}

static void add_join(const struct core *core, struct draft *draft, struct ticket *ticket)
{
    list_append(&draft->batch->joins, &ticket->work_link);
    for (size_t i = 0; i < ticket->place_count; i++) {
        const struct place *place = &ticket->places[i];
        draft->compares[draft->compare_count++] = (struct etcd_compare){place->entry.key, 0};
        draft->ops[draft->op_count++] = (struct etcd_op){
            .kind = ETCD_OP_PUT,
            .key = place->entry.key,
            .value = {ticket->request->value, ticket->request->value_size},
            .lease = core->lease.id,
        };
        list_append(&draft->batch->reads, &place->queue->read_link);
    }
}

static void gather_joins(struct core *core, struct draft *draft)
{
    LIST_EACH (link, &core->joiners) {
        struct request *request = CONTAINER_OF(link, struct request, state_link);
        if (request->ticket || !claim_queues(core, request)) {
            continue;
        }
        const size_t count = request->queue_count;
        if (!make_room(draft, 2 * count, count * request->value_size, request->alone)) {
            return;
        }
        struct ticket *ticket = lfi_ticket_new(core, request);
        if (ticket) {
            add_join(core, draft, ticket);
        } else {
            draft->batch->item_count--;
            lfi_request_fail(core, request, LF_ENOMEM, "out of memory");
        }
    }
}

static void gather_reads(struct core *core, struct draft *draft)
{
    LIST_EACH (link, &draft->batch->reads) {
        draft->ops[draft->op_count++] =
            lfi_queue_read(CONTAINER_OF(link, struct queue, read_link), true);
    }
    LIST_EACH (link, &core->readers) {
        struct queue *queue = CONTAINER_OF(link, struct queue, read_link);
        /* A join is waiting for the queue, and will read it too. */
        if (queue->pass == core->batch_serial && !queue_reading(queue)) {
            continue;
        }
        if (!make_room(draft, 1, 0, queue->alone)) {
            return;
        }
        list_append(&draft->batch->reads, link);
        draft->ops[draft->op_count++] = lfi_queue_read(queue, false);
    }
}

/* Seeing the successor's key in the txn that removes its predecessor is all a grant needs. */
static void add_peeks(struct draft *draft)
{
    LIST_EACH (link, &draft->batch->removals) {
        struct ticket *ticket = CONTAINER_OF(link, struct ticket, work_link);
        for (size_t i = 0; i < ticket->place_count; i++) {
            const struct place *place = &ticket->places[i];
            if (place->peeked) {
                draft->ops[draft->op_count++] = (struct etcd_op){
                    .key = lfi_queue_first_waiter(place->queue)->key, .keys_only = true};
            }
        }
    }
}

static bool send_batch(struct core *core, struct batch *batch)
{
    /* The arrays are large, and only their counted part is used. */
    struct draft draft;
    draft.batch = batch;
    draft.ops_promised = draft.bytes_promised = draft.compare_count = draft.op_count = 0;
    draft.closed = false;
    batch->item_count = 0;
    core->batch_serial++;

    gather_removals(core, &draft);
    if (core->lease.id) {
        gather_joins(core, &draft);
    }
    gather_reads(core, &draft);
    add_peeks(&draft);
    if (draft.op_count == 0) {
        return false;
    }
    const struct etcd_request request = {
        .method = ETCD_TXN,
        .compares = draft.compares,
        .compare_count = draft.compare_count,
        .ops = draft.ops,
        .op_count = draft.op_count,
    };
    lfi_call_send(core, &batch->call, &request, lfi_batch_done);
    return true;
}

void lfi_batches_pump(struct core *core)
{
    for (size_t i = 0; i < BATCHES_MAX; i++) {
        if (!call_busy(&core->batches[i].call) && !send_batch(core, &core->batches[i])) {
            return;
        }
    }
}

void lfi_batches_init(struct core *core)
{
    for (size_t i = 0; i < BATCHES_MAX; i++) {
        list_init(&core->batches[i].removals);
        list_init(&core->batches[i].joins);
        list_init(&core->batches[i].reads);
    }
}

void lfi_batches_abort(struct core *core)
{
    for (size_t i = 0; i < BATCHES_MAX; i++) {
        lfi_call_cancel(core, &core->batches[i].call);
    }
}
