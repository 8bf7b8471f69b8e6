#include "core/ops/commit.h"

#include "core/ops/fenced.h"
#include "util/error.h"

#include <stdio.h>

/* It lives while it has commits. Those in the batch are the first ones. */
struct commit_queue {
    struct bytes name;
    struct operations *operations;
    struct list commits;
    struct commit_batch *batch; /* or NULL */
    struct timer sender;
    int64_t answered_at;
    char name_storage[];
};

/* It has its own copy of the steps, so a commit may end while the others' txn is in flight. */
struct commit_batch {
    struct fenced_txn txn;
    struct commit_queue *queue; /* NULL once nobody waits for it */
    bool shared;
    struct etcd_op ops[]; /* then the compares, and then the keys and values */
};

struct batch_size {
    size_t commits;
    size_t compares;
    size_t ops;
    size_t reads;
    size_t text;
};

static struct commit *commit_at(struct list *link)
{
    return CONTAINER_OF(link, struct commit, link);
}

static struct commit *first_commit(const struct commit_queue *queue)
{
    return list_empty(&queue->commits) ? NULL : commit_at(queue->commits.next);
}

static bool writes(const struct commit *commit)
{
    return commit->proclaims || steps_write(&commit->steps);
}

static void take_out(struct commit *commit)
{
    list_remove(&commit->link);
    lfi_timer_stop(&commit->expiry);
}

static void fail(struct commit *commit, int code, const char *error)
{
    lfi_fenced_fail(&commit->operation, commit->name, commit->token, writes(commit), code, error);
}

/* Ends every change of the queue. It frees an empty one. */
static void carry_on(struct commit_queue *queue)
{
    if (list_empty(&queue->commits)) {
        lfi_timer_stop(&queue->sender);
        lfi_tree_remove(&queue->operations->commit_queues, &queue->name);
        free(queue);
    } else if (!queue->batch) {
        timer_arm_within(&queue->sender, 0);
    }
}

/* ---- The end of a batch ---- */

/* Its commits wait for the next batch. */
static void unbatch(struct commit_queue *queue, bool alone)
{
    for (struct list *link = queue->commits.next;
         link != &queue->commits && commit_at(link)->batched; link = link->next) {
        commit_at(link)->batched = false;
        commit_at(link)->alone |= alone;
    }
}

static void succeed(struct commit *commit, const struct etcd_reply *reply)
{
    if (commit->wants_result) {
        commit->result = lfi_result_of_reads(commit->steps.ops, reply->results + commit->first_op,
                                             commit->steps.op_count, reply->header.revision);
    }
    if (commit->wants_result && !commit->result) {
        fail(commit, writes(commit) ? LF_EUNKNOWN : LF_ENOMEM, "out of memory for the result");
    } else {
        lfi_operation_succeed(&commit->operation);
    }
}

/* Ends the batch's commits. A token that was refused is refused for those next in turn, too. */
static void end_commits(struct commit_queue *queue, const struct fenced_txn *txn, int code,
                        const char *error)
{
    for (struct commit *commit; (commit = first_commit(queue));) {
        const bool refused =
            code == LF_ESTALE && commit->token == txn->lookup.token && !commit->proclaims;
        if (!commit->batched && !refused) {
            return;
        }
        take_out(commit);
        if (code == 0) {
            succeed(commit, txn->reply);
        } else {
            lfi_operation_fail(&commit->operation, code, "%s", error);
        }
    }
}

/* Whether nothing was written, and one commit may have been the cause. */
static bool one_may_be_at_fault(const struct commit_queue *queue, int code)
{
    return code == LF_ECONFLICT || code == LF_EINVAL || code == LF_ELIMIT ||
           (code == LF_EAUTH && lfi_conn_logged_in(queue->operations->conn));
}

static void batch_done(struct operation *operation, int code, const char *error)
{
    struct commit_batch *batch = operation->context;
    struct commit_queue *queue = batch->queue;
    if (queue) {
        queue->batch = NULL;
        if (code != LF_EUNAVAILABLE && code != LF_EUNKNOWN) {
            queue->answered_at = queue->operations->timers->now;
        }
        if (code == LF_EUNAVAILABLE || (batch->shared && one_may_be_at_fault(queue, code))) {
            unbatch(queue, code != LF_EUNAVAILABLE);
        } else {
            end_commits(queue, &batch->txn, code, error);
        }
        carry_on(queue);
    }
    free(batch);
}

static void drop_batch(struct commit_queue *queue)
{
    struct commit_batch *batch = queue->batch;
    queue->batch = NULL;
    batch->queue = NULL;
    unbatch(queue, false);
    lfi_operation_cancel(&batch->txn.lookup.operation);
}

/* ---- Making a batch ---- */

/* The keys that its compares and operations name, by index. */
static struct bytes key_at(const struct steps *steps, size_t index)
{
    return index < steps->op_count ? steps->ops[index].key
                                   : steps->compares[index - steps->op_count].key;
}

static bool share_a_key(const struct steps *left, const struct steps *right)
{
    for (size_t i = 0; i < left->op_count + left->compare_count; i++) {
        for (size_t j = 0; j < right->op_count + right->compare_count; j++) {
            if (bytes_equal(key_at(left, i), key_at(right, j))) {
                return true;
            }
        }
    }
    return false;
}

static bool may_share(const struct commit *commit)
{
    for (size_t i = 0; i < commit->steps.op_count; i++) {
        if (commit->steps.ops[i].range_end.size > 0) {
            return false;
        }
    }
    return !commit->alone && !commit->proclaims;
}

/* Whether one txn has the same effect as those ahead of it and then this one. */
static bool may_join(const struct commit_queue *queue, const struct commit *commit)
{
    const struct commit *first = first_commit(queue);
    bool fits = may_share(first) && may_share(commit) && commit->token == first->token &&
                writes(commit) == writes(first);
    for (struct list *link = queue->commits.next; fits && link != &commit->link;
         link = link->next) {
        fits = !share_a_key(&commit_at(link)->steps, &commit->steps);
    }
    return fits;
}

/* How much of the queue the next batch takes: at least its first commit. */
static struct batch_size measure(const struct commit_queue *queue)
{
    struct batch_size size = {0};
    LIST_EACH (link, &queue->commits) {
        const struct steps *steps = &commit_at(link)->steps;
        const struct batch_size grown = {
            .commits = size.commits + 1,
            .compares = size.compares + steps->compare_count,
            .ops = size.ops + steps->op_count,
            .reads = size.reads + steps_read_count(steps),
            .text = size.text + steps_text_size(steps),
        };
        const bool too_large = grown.commits > ETCD_TXN_OPS_MAX || grown.ops > ETCD_TXN_OPS_MAX ||
                               grown.compares > LF_TXN_EXPECTS_MAX ||
                               grown.reads > SURE_READS_MAX || grown.text > LF_TXN_BYTES_MAX;
        if (size.commits > 0 && (too_large || !may_join(queue, commit_at(link)))) {
            break;
        }
        size = grown;
    }
    return size;
}

/* NULL without memory. */
static struct commit_batch *make_batch(struct commit_queue *queue)
{
    const struct batch_size size = measure(queue);
    const size_t fence = 1;
    struct commit_batch *batch =
        malloc(sizeof *batch + size.ops * sizeof(struct etcd_op) +
               (fence + size.compares) * sizeof(struct etcd_compare) + size.text);
    if (!batch) {
        return NULL;
    }
    const struct commit *first = first_commit(queue);
    struct etcd_compare *compares = (struct etcd_compare *)(batch->ops + size.ops) + fence;
    *batch = (struct commit_batch){
        .txn = {.lookup = {.name = queue->name.data, .token = first->token},
                .steps = {.compares = compares, .ops = batch->ops},
                .proclaimed = first->proclaims ? &first->proclaimed : NULL},
        .queue = queue,
        .shared = size.commits > 1,
    };
    char *text = (char *)(compares + size.compares);
    struct list *link = queue->commits.next;
    for (size_t i = 0; i < size.commits; i++, link = link->next) {
        commit_at(link)->batched = true;
        commit_at(link)->first_op = batch->txn.steps.op_count;
        steps_append(&batch->txn.steps, &commit_at(link)->steps, &text);
    }
    return batch;
}

static void send_batch(struct timer *timer)
{
    struct commit_queue *queue = CONTAINER_OF(timer, struct commit_queue, sender);
    struct commit *first = first_commit(queue);
    queue->batch = make_batch(queue);
    if (!queue->batch) {
        take_out(first);
        carry_on(queue);
        fail(first, LF_ENOMEM, "out of memory");
        return;
    }
    /* A timeout of the transport counts against the member, so an impatient caller sets none. And a
     * lost write must not hold up the queue for ever. */
    const int64_t wanted = first->operation.timeout == NEVER ? 0 : first->operation.timeout;
    struct operation *operation = &queue->batch->txn.lookup.operation;
    *operation = (struct operation){.kind = OPERATION_FENCED,
                                    .timeout = max64(wanted, queue->operations->connect_timeout),
                                    .done = batch_done,
                                    .context = queue->batch};
    lfi_operation_begin(queue->operations, operation);
    lfi_fenced_start(operation);
}

/* ---- The start and the early end of a commit ---- */

static void interrupt(struct operation *operation, int code, const char *cause, bool patient)
{
    struct commit *commit = CONTAINER_OF(operation, struct commit, operation);
    struct commit_queue *queue = commit->queue;
    const bool in_doubt =
        commit->batched && retry_in_doubt(&queue->batch->txn.lookup.operation.call);
    if (in_doubt && patient) {
        return;
    }
    take_out(commit);
    /* A write that has not been sent must never be. */
    const bool others_wait = first_commit(queue) && first_commit(queue)->batched;
    if (commit->batched && (!others_wait || (writes(commit) && !in_doubt))) {
        drop_batch(queue);
    }
    carry_on(queue);
    char doubt[ERROR_TEXT_MAX / 2];
    if (in_doubt) {
        snprintf(doubt, sizeof doubt, "the write may or may not have happened: %s", cause);
    }
    fail(commit, in_doubt ? LF_EUNKNOWN : code, in_doubt ? doubt : cause);
}

static void expire(struct timer *timer)
{
    struct commit *commit = CONTAINER_OF(timer, struct commit, expiry);
    const struct operations *operations = commit->operation.operations;
    const int64_t renewed = commit->queue->answered_at + commit->operation.timeout;
    if (commit->waits_its_turn && renewed > operations->timers->now) {
        lfi_timer_arm_at(timer, renewed);
        return;
    }
    char report[ERROR_TEXT_MAX / 4];
    interrupt(&commit->operation, LF_EUNAVAILABLE,
              lfi_conn_report(operations->conn, "cannot reach etcd in time", report, sizeof report),
              false);
}

/* NULL without memory. */
static struct commit_queue *queue_of(struct operations *operations, struct bytes name)
{
    struct commit_queue *queue = lfi_tree_find(&operations->commit_queues, name);
    if (queue) {
        return queue;
    }
    queue = calloc(1, sizeof *queue + name.size + 1);
    if (!queue) {
        return NULL;
    }
    queue->name = bytes_store(queue->name_storage, name);
    queue->operations = operations;
    queue->sender = timer_of(operations->timers, send_batch);
    list_init(&queue->commits);
    if (!lfi_tree_add(&operations->commit_queues, &queue->name)) {
        free(queue);
        return NULL;
    }
    return queue;
}

void lfi_commit_start(struct operation *operation)
{
    struct commit *commit = CONTAINER_OF(operation, struct commit, operation);
    commit->result = NULL;
    commit->batched = false;
    commit->alone = false;
    commit->queue = queue_of(operation->operations, bytes_of(commit->name));
    if (!commit->queue) {
        fail(commit, LF_ENOMEM, "out of memory");
        return;
    }
    operation->interrupt = interrupt;
    commit->expiry = timer_of(operation->operations->timers, expire);
    lfi_timer_arm_at(&commit->expiry, operation->deadline);
    list_init(&commit->link);
    list_append(&commit->queue->commits, &commit->link);
    carry_on(commit->queue);
}
