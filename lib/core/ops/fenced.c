#include "core/ops/fenced.h"

#include "util/error.h"

#include <inttypes.h>
#include <stdio.h>

static struct fenced_txn *txn_at(struct operation *operation)
{
    return CONTAINER_OF(operation, struct fenced_txn, lookup.operation);
}

static bool writes(const struct fenced_txn *txn)
{
    return txn->proclaimed || steps_write(&txn->steps);
}

void lfi_fenced_fail(struct operation *operation, const char *name, int64_t token, bool writes,
                     int code, const char *error)
{
    if (token == 0) {
        lfi_operation_fail(operation, code, "read without a token: %s", error);
    } else {
        lfi_operation_fail(operation, code, "fenced %s under token %" PRId64 " of lock \"%s\": %s",
                           writes ? "write" : "read", token, name, error);
    }
}

static void fail(struct fenced_txn *txn, int code, const char *error)
{
    lfi_fenced_fail(&txn->lookup.operation, txn->lookup.name, txn->lookup.token, writes(txn), code,
                    error);
}

static void explain_refusal(struct holder_lookup *lookup, int code, const char *error)
{
    (void)error;
    if (code == 0) {
        lfi_holder_refuse(lookup);
    } else {
        lfi_operation_fail(&lookup->operation, LF_ESTALE,
                           "token %" PRId64 " no longer holds lock \"%s\"", lookup->token,
                           lookup->name);
    }
}

static void refuse(struct fenced_txn *txn)
{
    if (txn->proclaimed) {
        lfi_operation_fail(&txn->lookup.operation, LF_ELOST,
                           "election \"%s\": the term with token %" PRId64 " is not running",
                           txn->lookup.name, txn->lookup.token);
    } else {
        /* The queue is read for the message alone. */
        lfi_holder_look_up(&txn->lookup, true, explain_refusal);
    }
}

static size_t lease_compare_count(const struct steps *steps)
{
    size_t count = 0;
    while (count < steps->compare_count && steps->compares[count].target == ETCD_COMPARE_LEASE) {
        count++;
    }
    return count;
}

/* The compares that were sent last have held, so those next in order are the ones that failed. */
static void blame_compares(struct fenced_txn *txn)
{
    const struct etcd_compare *first = &txn->steps.compares[txn->compares_sent];
    const bool leased = first->target == ETCD_COMPARE_LEASE;
    const size_t end = leased ? lease_compare_count(&txn->steps) : txn->steps.compare_count;
    const char *others = end - txn->compares_sent > 1 ? ", or another in the txn," : "";
    char error[ERROR_TEXT_MAX / 2];
    if (leased) {
        snprintf(error, sizeof error,
                 "the prefix \"%.500s\"%s covers a key on a lease, such as a request for a lock: "
                 "nothing was deleted",
                 first->key.data, others);
    } else {
        snprintf(error, sizeof error, "the key \"%.500s\"%s is not at the expected revision",
                 first->key.data, others);
    }
    fail(txn, leased ? LF_EINVAL : LF_ECONFLICT, error);
}

/* An RPC with the fence and so many of the other compares, which only reads one key. Without that
 * read, one member alone, perhaps a stale one, would answer. */
static struct etcd_request check_of(struct fenced_txn *txn, size_t compare_count)
{
    const bool fenced = txn->lookup.token != 0;
    struct etcd_compare *compares =
        compare_count ? txn->steps.compares - fenced : &txn->holder_stands;
    if (fenced) {
        *compares =
            (struct etcd_compare){.key = bytes_of(txn->holder_key), .operand = txn->lookup.token};
    }
    txn->compares_sent = compare_count;
    txn->own_op = (struct etcd_op){.key = compares->key, .keys_only = true};
    struct etcd_request rpc = txn_of(&txn->own_op, 1);
    rpc.compares = compares;
    rpc.compare_count = compare_count + fenced;
    return rpc;
}

static void take_check(struct operation *operation, int code, const struct etcd_reply *reply,
                       const char *error);

/* etcd does not say which compare has failed, so ever fewer are tried. A token that holds now has
 * held all along. */
static void find_failed_compare(struct fenced_txn *txn)
{
    const size_t lease_compares = lease_compare_count(&txn->steps);
    if (txn->lookup.token == 0) {
        txn->compares_sent = 0;
        blame_compares(txn);
    } else if (txn->compares_sent == 0) {
        refuse(txn);
    } else {
        lfi_operation_send(&txn->lookup.operation,
                           check_of(txn, txn->compares_sent > lease_compares ? lease_compares : 0),
                           REPEATABLE, take_check);
    }
}

static void take_check(struct operation *operation, int code, const struct etcd_reply *reply,
                       const char *error)
{
    if (code != 0) {
        fail(txn_at(operation), code, error);
    } else if (reply->succeeded) {
        blame_compares(txn_at(operation));
    } else {
        find_failed_compare(txn_at(operation));
    }
}

static void take_reply(struct operation *operation, int code, const struct etcd_reply *reply,
                       const char *error)
{
    struct fenced_txn *txn = txn_at(operation);
    if (code != 0) {
        fail(txn, code, error);
    } else if (!reply->succeeded) {
        find_failed_compare(txn);
    } else if (txn->proclaimed && lfi_locks_set_value(operation->operations->locks, txn->request_id,
                                                      *txn->proclaimed) != 0) {
        fail(txn, LF_ENOMEM, "out of memory");
    } else {
        txn->reply = reply;
        lfi_operation_succeed(operation);
    }
}

static bool reply_may_be_too_large(const struct steps *steps)
{
    return steps->op_count > SURE_READS_MAX ||
           (steps->op_count > 0 && steps->ops->limit > SURE_READS_MAX);
}

/* The holder's key was once the oldest of its queue. Nobody can join ahead, so it holds while it
 * stands. */
static void send_txn(struct fenced_txn *txn)
{
    struct etcd_request rpc = check_of(txn, txn->steps.compare_count);
    if (txn->proclaimed) {
        txn->own_op = (struct etcd_op){.kind = ETCD_OP_PUT,
                                       .key = bytes_of(txn->holder_key),
                                       .value = *txn->proclaimed,
                                       .ignore_lease = true};
    } else if (txn->steps.op_count > 0) {
        rpc.ops = txn->steps.ops;
        rpc.op_count = txn->steps.op_count;
    }
    const enum retry_policy read = reply_may_be_too_large(&txn->steps) ? LARGE_READ : REPEATABLE;
    lfi_operation_send(&txn->lookup.operation, rpc, writes(txn) ? ONCE : read, take_reply);
}

static void take_holder(struct holder_lookup *lookup, int code, const char *error)
{
    struct fenced_txn *txn = txn_at(&lookup->operation);
    if (code != 0) {
        fail(txn, code, error);
    } else if (!lookup->matches || !entry_can_lead(lookup->entry)) {
        lfi_holder_refuse(lookup);
    } else {
        /* It is no stray, so it has the form of a request, which fits. */
        bytes_store(txn->holder_key, lookup->entry->key);
        lfi_holder_forget(lookup);
        send_txn(txn);
    }
}

/* The key of the first operation that would reach into the queue of a lock in use, or NULL. */
static const struct bytes *key_in_a_queue(const struct fenced_txn *txn, struct key_parts *parts)
{
    const struct locks *locks = txn->lookup.operation.operations->locks;
    for (size_t i = 0; i < txn->steps.op_count; i++) {
        const struct etcd_op *op = &txn->steps.ops[i];
        const bool reads = op->kind == ETCD_OP_RANGE;
        if (!(reads && op->range_end.size > 0) && lfi_key_parse(op->key, parts) &&
            (bytes_equal(parts->name, bytes_of(txn->lookup.name)) ||
             (!reads && lfi_locks_use_name(locks, parts->name)))) {
            return &op->key;
        }
    }
    return NULL;
}

void lfi_fenced_start(struct operation *operation)
{
    struct fenced_txn *txn = txn_at(operation);
    if (txn->lookup.token == 0) {
        send_txn(txn);
        return;
    }
    struct key_parts parts;
    const struct bytes *misplaced = key_in_a_queue(txn, &parts);
    if (misplaced) {
        lfi_operation_fail(operation, LF_EINVAL,
                           "the key \"%.1100s\" is directly under \"%.*s/\", where every key is a "
                           "request for the lock: keep data elsewhere, or one level further down",
                           misplaced->data, (int)parts.name.size, parts.name.data);
        return;
    }
    const struct held_key held = lfi_locks_held_key(operation->operations->locks,
                                                    bytes_of(txn->lookup.name), txn->lookup.token);
    if (held.key.size > 0) {
        bytes_store(txn->holder_key, held.key);
        txn->request_id = held.request_id;
        send_txn(txn);
    } else if (txn->proclaimed) {
        refuse(txn);
    } else {
        lfi_holder_look_up(&txn->lookup, false, take_holder);
    }
}
