/* Hands the result of a batch to its parts. */
#include "core/queue.h"
#include "core/request.h"
#include "core/state.h"

static struct ticket *pop_ticket(struct list *tickets)
{
    struct list *link = list_pop(tickets);
    return link ? CONTAINER_OF(link, struct ticket, work_link) : NULL;
}

static struct queue *pop_queue(struct list *queues)
{
    struct list *link = list_pop(queues);
    return link ? CONTAINER_OF(link, struct queue, read_link) : NULL;
}

static size_t count_places(const struct list *tickets)
{
    size_t count = 0;
    LIST_EACH (link, tickets) {
        count += CONTAINER_OF(link, struct ticket, work_link)->place_count;
    }
    return count;
}

static bool still_wanted(const struct ticket *ticket)
{
    return ticket->request && ticket->request->state == REQUEST_JOINING;
}

static void note_peek(struct queue *queue, const struct etcd_op_result *peek, int64_t revision)
{
    struct entry *entry = peek->kv_count ? lfi_view_find(&queue->view, peek->kvs[0].key) : NULL;
    if (entry && entry->created == peek->kvs[0].create_revision) {
        entry->seen = max64(entry->seen, revision);
    }
}

static void finish_removals(struct core *core, struct batch *batch,
                            const struct etcd_op_result *deletes,
                            const struct etcd_op_result *peeks, int64_t revision)
{
    for (struct ticket *ticket; (ticket = pop_ticket(&batch->removals));) {
        bool intact = true;
        for (size_t i = 0; i < ticket->place_count; i++) {
            const struct place *place = &ticket->places[i];
            intact &= deletes++->deleted > 0 || ticket->doubted;
            lfi_view_delete(core, &place->queue->view, place->entry.key, revision);
            if (place->peeked) {
                note_peek(place->queue, peeks++, revision);
            }
        }
        struct request *request = ticket->request;
        ticket->reusable = ticket->guarded;
        lfi_ticket_free(core, ticket);
        if (request) {
            lfi_request_left(core, request, intact);
        }
    }
}

static void succeed(struct core *core, struct batch *batch, const struct etcd_reply *reply)
{
    const int64_t revision = reply->header.revision;
    const struct etcd_op_result *next =
        reply->results + count_places(&batch->removals) + count_places(&batch->joins);

    for (struct ticket *ticket; (ticket = pop_ticket(&batch->joins));) {
        lfi_ticket_stand(core, ticket, revision);
        if (still_wanted(ticket)) {
            lfi_request_joined(ticket->request);
        } else {
            lfi_ticket_discard(core, ticket, 0);
        }
    }
    for (struct queue *queue; (queue = pop_queue(&batch->reads));) {
        lfi_queue_read_done(core, queue, next++, revision);
    }
    finish_removals(core, batch, reply->results, next, revision);
}

/* How a batch went wrong. */
struct failure {
    bool in_doubt;
    bool outdated; /* a compare failed: a key has vanished, or the txn arrived twice */
    bool split;    /* some part may be at fault: send each alone */
    const struct etcd_reply *refusal; /* the only part is at fault */
};

static void fail_join(struct core *core, struct ticket *ticket, const struct failure *failure)
{
    struct request *request = ticket->request;
    const bool wanted = still_wanted(ticket);
    if (wanted || !failure->in_doubt) {
        lfi_ticket_detach(ticket);
    }
    if (failure->in_doubt) {
        lfi_ticket_discard(core, ticket, 0);
    } else {
        lfi_ticket_free(core, ticket);
    }
    if (wanted && failure->refusal) {
        lfi_request_fail(core, request, lfi_refusal_code(failure->refusal->outcome), "%s",
                         failure->refusal->error);
    } else if (wanted) {
        request->alone |= failure->split;
    } else if (request && !failure->in_doubt) {
        lfi_request_left(core, request, true);
    }
}

static void fail_removal(struct core *core, struct ticket *ticket, const struct failure *failure)
{
    if (!failure->refusal) {
        ticket->doubted |= failure->in_doubt && !failure->outdated;
        ticket->guarded &= !failure->in_doubt;
        ticket->alone |= failure->split;
        list_append(&core->removals, &ticket->work_link);
        return;
    }
    /* The audit comes back to the key. */
    struct request *request = ticket->request;
    lfi_log(core, LF_LOG_ERROR, ticket->places[0].queue->name.data, 0, "cannot delete the key: %s",
            failure->refusal->error);
    lfi_ticket_free(core, ticket);
    if (request) {
        lfi_request_cannot_leave(core, request, lfi_refusal_code(failure->refusal->outcome),
                                 failure->refusal->error);
    }
}

static void fail(struct core *core, struct batch *batch, const struct failure *failure)
{
    const bool only_reads = list_empty(&batch->joins) && list_empty(&batch->removals);
    for (struct queue *queue; (queue = pop_queue(&batch->reads));) {
        if (failure->refusal && only_reads) {
            lfi_queue_read_refused(core, queue, failure->refusal);
        } else {
            queue->alone |= failure->split;
            lfi_queue_read_failed(core, queue);
        }
    }
    for (struct ticket *ticket; (ticket = pop_ticket(&batch->joins));) {
        fail_join(core, ticket, failure);
    }
    for (struct ticket *ticket; (ticket = pop_ticket(&batch->removals));) {
        fail_removal(core, ticket, failure);
    }
}

void lfi_batch_done(struct core *core, struct call *call, enum verdict verdict,
                    const struct etcd_reply *reply)
{
    struct batch *batch = CONTAINER_OF(call, struct batch, call);
    if (verdict == VERDICT_DONE && reply->succeeded) {
        succeed(core, batch, reply);
        return;
    }
    if (reply->outcome == ETCD_NO_LEASE) {
        lfi_lease_lose(core, LF_LOSS_LEASE_GONE);
        return;
    }
    const bool refused = verdict == VERDICT_REFUSED;
    const struct failure failure = {
        .outdated = verdict == VERDICT_DONE,
        .in_doubt = verdict == VERDICT_IN_DOUBT || verdict == VERDICT_DONE ||
                    reply->outcome == ETCD_NO_SPACE,
        .split = (refused || reply->outcome == ETCD_BAD_REPLY) && batch->item_count > 1,
        .refusal = refused && batch->item_count == 1 ? reply : NULL,
    };
    fail(core, batch, &failure);
}
