#include "core/ops/fenced.h"

#include <inttypes.h>

static struct fenced_txn *txn_at(struct operation *operation)
{
    return CONTAINER_OF(operation, struct fenced_txn, lookup.operation);
}

static bool writes(const struct fenced_txn *txn)
{
    return txn->proclaimed || (txn->op_count > 0 && txn->ops[0].kind != ETCD_OP_RANGE);
}

static void fail(struct fenced_txn *txn, int code, const char *error)
{
    lfi_operation_fail(&txn->lookup.operation, code,
                       "fenced %s under token %" PRId64 " of lock \"%s\": %s",
                       writes(txn) ? "write" : "read", txn->lookup.token, txn->lookup.name, error);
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

/* Keeps what the caller needs of a txn that has succeeded. False without memory. */
static bool keep_result(struct fenced_txn *txn, const struct etcd_reply *reply)
{
    if (txn->proclaimed) {
        return lfi_locks_set_value(txn->lookup.operation.operations->locks, txn->request_id,
                                   *txn->proclaimed) == 0;
    }
    if (writes(txn) || txn->op_count == 0 || reply->results[0].kv_count == 0) {
        return true;
    }
    txn->found = lfi_entry_new(reply->results[0].kvs, reply->header.revision, true);
    return txn->found != NULL;
}

static void take_reply(struct operation *operation, int code, const struct etcd_reply *reply,
                       const char *error)
{
    struct fenced_txn *txn = txn_at(operation);
    if (code != 0) {
        fail(txn, code, error);
    } else if (!reply->succeeded) {
        refuse(txn);
    } else if (!keep_result(txn, reply)) {
        fail(txn, LF_ENOMEM, "out of memory");
    } else {
        lfi_operation_succeed(operation);
    }
}

/* The holder's key was once the oldest of its queue. Nobody can join ahead, so it holds while it
 * stands. */
static void send_txn(struct fenced_txn *txn)
{
    const struct bytes key = bytes_of(txn->holder_key);
    txn->holder_stands = (struct etcd_compare){.key = key, .operand = txn->lookup.token};
    /* One member alone, perhaps a stale one, would answer a txn without operations. */
    txn->own_op = txn->proclaimed ? (struct etcd_op){.kind = ETCD_OP_PUT,
                                                     .key = key,
                                                     .value = *txn->proclaimed,
                                                     .ignore_lease = true}
                                  : (struct etcd_op){.key = key, .keys_only = true};
    const struct etcd_request rpc = txn->op_count > 0
                                        ? txn_while(&txn->holder_stands, txn->ops, txn->op_count)
                                        : txn_while(&txn->holder_stands, &txn->own_op, 1);
    lfi_operation_send(&txn->lookup.operation, rpc, writes(txn) ? ONCE : REPEATABLE, take_reply);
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
    for (const struct etcd_op *op = txn->ops; op < txn->ops + txn->op_count; op++) {
        if (lfi_key_parse(op->key, parts) &&
            (bytes_equal(parts->name, bytes_of(txn->lookup.name)) ||
             (op->kind != ETCD_OP_RANGE && lfi_locks_use_name(locks, parts->name)))) {
            return &op->key;
        }
    }
    return NULL;
}

void lfi_fenced_start(struct operation *operation)
{
    struct fenced_txn *txn = txn_at(operation);
    struct key_parts parts;
    const struct bytes *misplaced = txn->op_count > 0 ? key_in_a_queue(txn, &parts) : NULL;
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
