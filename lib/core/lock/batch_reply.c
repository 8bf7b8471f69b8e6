/* Hands the result of a batch to its parts. */
#include "core/lock/internal.h"
#include "core/lock/request.h"

#include <inttypes.h>

static struct keyset *pop_keyset(struct list *keysets)
{
    struct list *link = list_pop(keysets);
    return link ? keyset_at(link) : NULL;
}

static struct queue *pop_queue(struct list *queues)
{
    struct list *link = list_pop(queues);
    return link ? CONTAINER_OF(link, struct queue, read_link) : NULL;
}

static bool still_wanted(const struct keyset *keyset)
{
    return keyset->request && keyset->request->state == REQUEST_JOINING;
}

static void finish_join(struct keyset *keyset, int64_t revision)
{
    struct request *request = keyset->request;
    const int64_t spent_rev = lfi_conn_spent_revision(keyset->locks->conn);
    lfi_keyset_stand(keyset, revision);
    if (keyset->set_aside && revision > spent_rev) {
        lfi_keyset_set_aside(keyset);
        return;
    }
    if (!still_wanted(keyset)) {
        lfi_keyset_discard(keyset, 0);
        return;
    }
    lfi_request_move(request, REQUEST_WAITING);
    request->alone = false;
    if (revision <= spent_rev) {
        lfi_request_fail(
            request, LF_ESTALE,
            "etcd's revision has gone back to %" PRId64 ", as after a restore, so "
            "tokens would repeat: run \"leasefence advance --past N\" with N at least %" PRId64
            ", and above the marks of your stores",
            revision, spent_rev);
    }
}

/* Steps over the results for one key of a removal, and says whether the key stood until then. */
static bool removed_intact(const struct own_key *own, const struct etcd_op_result **next)
{
    const struct etcd_op_result *before = own->keyset->verified ? (*next)++ : NULL;
    const bool deleted = (*next)++->deleted > 0;
    const bool same_key = !before || shows_key(before, own->entry.create_rev);
    return own->keyset->doubted || (deleted && same_key);
}

static void finish_removals(struct batch *batch, const struct etcd_op_result *writes,
                            const struct etcd_op_result *waiter_reads, int64_t revision)
{
    for (struct keyset *keyset; (keyset = pop_keyset(&batch->removals));) {
        bool intact = true;
        for (size_t i = 0; i < keyset->key_count; i++) {
            struct own_key *own = &keyset->keys[i];
            intact &= removed_intact(own, &writes);
            lfi_cache_delete(&own->queue->cache, own->entry.key, revision);
            list_remove(&own->entry.link); /* from the vanished: this deletion is no news */
            const struct etcd_op_result *waiter = own->reads_waiter ? waiter_reads++ : NULL;
            if (waiter && waiter->kv_count > 0) {
                lfi_cache_confirm(&own->queue->cache, waiter->kvs, revision);
            }
        }
        struct request *request = keyset->request;
        keyset->reusable = keyset->guarded;
        lfi_keyset_free(keyset);
        if (request) {
            lfi_request_left(request, intact ? LF_LOSS_NONE : LF_LOSS_KEY_DELETED);
        }
    }
}

static void succeed(struct batch *batch, const struct etcd_reply *reply)
{
    const int64_t revision = reply->header.revision;
    const struct etcd_op_result *next = reply->results + batch->write_op_count;
    for (struct keyset *keyset; (keyset = pop_keyset(&batch->joins));) {
        finish_join(keyset, revision);
    }
    for (struct queue *queue; (queue = pop_queue(&batch->reads));) {
        lfi_queue_read_done(queue, next++, revision);
    }
    finish_removals(batch, reply->results, next, revision);
}

struct batch_failure {
    bool in_doubt;
    bool outdated; /* a compare failed: a key has vanished, or the txn arrived twice */
    bool split;    /* some part may be at fault: send each alone */
    const struct etcd_reply *refusal; /* the only part is at fault */
};

static void refuse_read(struct queue *queue, const struct etcd_reply *refusal)
{
    const bool passing = refusal->outcome == ETCD_COMPACTED;
    lfi_queue_read_failed(queue, !passing);
    LIST_EACH (link, &queue->cache.entries) {
        struct request *request = entry_request(entry_at(link));
        if (request && !passing) {
            lfi_request_fail(request, lfi_refusal_code(refusal->outcome), "%s", refusal->error);
        }
    }
}

static void fail_join(struct keyset *keyset, const struct batch_failure *failure)
{
    struct request *request = keyset->request;
    const bool wanted = still_wanted(keyset);
    if (wanted || !failure->in_doubt) {
        lfi_keyset_detach(keyset);
    }
    if (failure->in_doubt) {
        lfi_sweep_often(keyset->locks);
        lfi_keyset_discard(keyset, 0);
    } else {
        lfi_keyset_free(keyset);
    }
    if (wanted && failure->refusal) {
        lfi_request_fail(request, lfi_refusal_code(failure->refusal->outcome), "%s",
                         failure->refusal->error);
    } else if (wanted) {
        request->alone |= failure->split;
    } else if (request && !failure->in_doubt) {
        lfi_request_left(request, LF_LOSS_NONE);
    }
}

static void fail_removal(struct keyset *keyset, const struct batch_failure *failure)
{
    struct locks *locks = keyset->locks;
    if (!failure->refusal) {
        keyset->doubted |= failure->in_doubt && !failure->outdated;
        keyset->guarded &= !failure->in_doubt;
        keyset->alone |= failure->split;
        keyset->in_batch = false;
        list_append(&locks->keysets.removals, &keyset->state_link);
        return;
    }
    lfi_sweep_often(locks);
    struct request *request = keyset->request;
    lfi_log(locks->telemetry, LF_LOG_ERROR, keyset->keys[0].queue->name.data, 0,
            "cannot delete the key: %s", failure->refusal->error);
    lfi_keyset_free(keyset);
    if (request) {
        lfi_request_cannot_leave(request, lfi_refusal_code(failure->refusal->outcome),
                                 failure->refusal->error);
    }
}

static void fail(struct batch *batch, const struct batch_failure *failure)
{
    for (struct queue *queue; (queue = pop_queue(&batch->reads));) {
        if (failure->refusal && batch->write_op_count == 0) {
            refuse_read(queue, failure->refusal);
        } else {
            queue->alone |= failure->split;
            lfi_queue_read_failed(queue, false);
        }
    }
    for (struct keyset *keyset; (keyset = pop_keyset(&batch->joins));) {
        fail_join(keyset, failure);
    }
    for (struct keyset *keyset; (keyset = pop_keyset(&batch->removals));) {
        fail_removal(keyset, failure);
    }
}

void lfi_batch_done(struct call *call, enum verdict verdict, const struct etcd_reply *reply)
{
    struct batch *batch = CONTAINER_OF(call, struct batch, call);
    if (verdict == VERDICT_DONE && reply->succeeded) {
        succeed(batch, reply);
        return;
    }
    /* No part is at fault for a missing lease: all wait for the next one. */
    if (reply->outcome == ETCD_NO_LEASE) {
        lfi_lease_report_gone(batch->locks->lease);
        verdict = VERDICT_NOT_APPLIED;
    }
    const bool refused = verdict == VERDICT_REFUSED;
    const struct batch_failure failure = {
        .outdated = verdict == VERDICT_DONE,
        .in_doubt = verdict == VERDICT_IN_DOUBT || verdict == VERDICT_DONE ||
                    reply->outcome == ETCD_NO_SPACE,
        .split = (refused || reply->outcome == ETCD_BAD_REPLY) && batch->item_count > 1,
        .refusal = refused && batch->item_count == 1 ? reply : NULL,
    };
    fail(batch, &failure);
}
