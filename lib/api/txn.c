/* Several reads and writes of etcd's keys as one step. */
#include "api/commit.h"

#include <inttypes.h>
#include <pthread.h>

/* A prefix is sent as the two ends of a range, for the delete and again for its compare. */
#define PREFIX_COPIES 4

struct lf_txn {
    lf_txn *self; /* through it, a commit locks a const txn */
    pthread_rwlock_t rwlock;
    struct steps steps;
    struct etcd_op ops[LF_TXN_WRITES_MAX];
    struct etcd_compare compares[LF_TXN_EXPECTS_MAX];
    char *storage[LF_TXN_WRITES_MAX + LF_TXN_EXPECTS_MAX]; /* the strings of each step */
    size_t storage_count;
    size_t bytes;
    int64_t timeout; /* 0 for the client's */
};

int lf_txn_new(lf_txn **out)
{
    if (!out) {
        return FAIL(LF_EINVAL, "lf_txn_new needs a place for the txn");
    }
    lf_txn *txn = calloc(1, sizeof *txn);
    if (!txn) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    txn->self = txn;
    txn->steps = (struct steps){.compares = txn->compares, .ops = txn->ops};
    pthread_rwlock_init(&txn->rwlock, NULL);
    *out = txn;
    return 0;
}

void lf_txn_free(lf_txn *txn)
{
    if (!txn) {
        return;
    }
    for (size_t i = 0; i < txn->storage_count; i++) {
        free(txn->storage[i]);
    }
    pthread_rwlock_destroy(&txn->rwlock);
    free(txn);
}

/* ---- Adding steps ---- */

/* Locks the txn for a change, which `leave` ends. */
static int enter(lf_txn *txn)
{
    if (!txn) {
        return FAIL(LF_EINVAL, "the txn is NULL");
    }
    pthread_rwlock_wrlock(&txn->rwlock);
    return 0;
}

static int leave(lf_txn *txn, int code)
{
    pthread_rwlock_unlock(&txn->rwlock);
    return code;
}

/* Makes the operation point to copies that the txn owns. */
static int keep_strings(lf_txn *txn, struct etcd_op *op, bool is_prefix)
{
    char *text = malloc((op->key.size + 1) * (is_prefix ? 2 : 1) + op->value.size + 1);
    if (!text) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    txn->storage[txn->storage_count++] = text;
    txn->bytes += op->key.size * (is_prefix ? PREFIX_COPIES : 1) + op->value.size;
    op->key = bytes_push(&text, op->key);
    op->value = bytes_push(&text, op->value);
    if (is_prefix) {
        op->range_end = bytes_end_of_prefix(text, op->key);
    }
    return 0;
}

static int check_op_fits(const lf_txn *txn, const struct etcd_op *op, bool is_prefix)
{
    if (txn->steps.op_count == LF_TXN_WRITES_MAX) {
        return FAIL(LF_ELIMIT, "too many writes and reads: the limit is %d in one txn",
                    LF_TXN_WRITES_MAX);
    }
    for (size_t i = 0; op->kind != ETCD_OP_RANGE && i < txn->steps.op_count; i++) {
        const struct etcd_op *other = &txn->ops[i];
        const bool overlap = bytes_equal(other->key, op->key) ||
                             (is_prefix && bytes_start_with(other->key, op->key)) ||
                             (other->range_end.size > 0 && bytes_start_with(op->key, other->key));
        if (other->kind != ETCD_OP_RANGE && overlap) {
            return FAIL(LF_EINVAL, "the txn already writes the key \"%s\"",
                        op->key.size > other->key.size ? op->key.data : other->key.data);
        }
    }
    return 0;
}

static int check_compare_fits(const lf_txn *txn)
{
    return txn->steps.compare_count < LF_TXN_EXPECTS_MAX
               ? 0
               : FAIL(LF_ELIMIT,
                      "too many expectations and deletes by prefix: the limit is %d in one txn",
                      LF_TXN_EXPECTS_MAX);
}

static int add_op(lf_txn *txn, enum etcd_op_kind kind, const char *key, struct bytes value,
                  bool is_prefix)
{
    int code = enter(txn);
    if (code != 0) {
        return code;
    }
    struct etcd_op op;
    const size_t room = (LF_TXN_BYTES_MAX - txn->bytes) / (is_prefix ? PREFIX_COPIES : 1);
    code = lfi_make_op(kind, key, value, room, &op);
    code = code != 0 ? code : check_op_fits(txn, &op, is_prefix);
    code = code != 0 || !is_prefix ? code : check_compare_fits(txn);
    code = code != 0 ? code : keep_strings(txn, &op, is_prefix);
    if (code == 0) {
        txn->ops[txn->steps.op_count++] = op;
    }
    if (code == 0 && is_prefix) {
        /* Every request for a lock is on a lease, whoever made it and whatever the lock's name. */
        memmove(txn->compares + 1, txn->compares,
                txn->steps.compare_count++ * sizeof *txn->compares);
        txn->compares[0] = (struct etcd_compare){
            .key = op.key, .range_end = op.range_end, .target = ETCD_COMPARE_LEASE};
    }
    return leave(txn, code);
}

int lf_txn_put(lf_txn *txn, const char *key, const void *value, size_t size)
{
    return add_op(txn, ETCD_OP_PUT, key, (struct bytes){value, size}, false);
}

int lf_txn_delete(lf_txn *txn, const char *key)
{
    return add_op(txn, ETCD_OP_DELETE, key, (struct bytes){0}, false);
}

int lf_txn_delete_prefix(lf_txn *txn, const char *prefix)
{
    return add_op(txn, ETCD_OP_DELETE, prefix, (struct bytes){0}, true);
}

int lf_txn_get(lf_txn *txn, const char *key)
{
    return add_op(txn, ETCD_OP_RANGE, key, (struct bytes){0}, false);
}

int lf_txn_expect(lf_txn *txn, const char *key, int64_t revision)
{
    int code =
        revision >= 0
            ? enter(txn)
            : FAIL(LF_EINVAL, "%" PRId64 " is not a revision, nor 0 for a missing key", revision);
    if (code != 0) {
        return code;
    }
    struct etcd_op op;
    code = lfi_make_op(ETCD_OP_RANGE, key, (struct bytes){0}, LF_TXN_BYTES_MAX - txn->bytes, &op);
    code = code != 0 ? code : check_compare_fits(txn);
    code = code != 0 ? code : keep_strings(txn, &op, false);
    if (code == 0) {
        txn->compares[txn->steps.compare_count++] = (struct etcd_compare){
            .key = op.key, .operand = revision, .target = ETCD_COMPARE_MOD_REVISION};
    }
    return leave(txn, code);
}

int lf_txn_set_timeout(lf_txn *txn, int timeout_ms)
{
    const int code = enter(txn);
    if (code != 0) {
        return code;
    }
    txn->timeout = clock_span(timeout_ms);
    return leave(txn, 0);
}

/* ---- Committing ---- */

/* With a callback it does not wait. Otherwise `out`, unless it is NULL, gets the result. */
static int commit_txn(const lf_txn *txn, lf_client *client, const char *lock, int64_t token,
                      lf_result **out, lf_event_fn callback, void *user)
{
    if (!txn) {
        return FAIL(LF_EINVAL, "the txn is NULL");
    }
    pthread_rwlock_rdlock(&txn->self->rwlock);
    struct commit commit;
    int code = lfi_make_commit(lock, token, txn->steps, &commit);
    commit.operation.timeout = txn->timeout;
    commit.wants_result = out != NULL;
    code = code != 0 ? code : lfi_client_enter(client);
    if (code == 0) {
        code = callback
                   ? lfi_client_leave(client, lfi_commit_async(client, &commit, callback, user))
                   : lfi_client_submit_and_wait(client, &commit.operation);
    }
    if (code == 0 && out) {
        *out = commit.result;
    }
    return leave(txn->self, code);
}

int lf_txn_commit(const lf_txn *txn, lf_client *client, const char *lock, int64_t token)
{
    return commit_txn(txn, client, lock, token, NULL, NULL, NULL);
}

int lf_txn_commit_result(const lf_txn *txn, lf_client *client, const char *lock, int64_t token,
                         lf_result **out)
{
    return out ? commit_txn(txn, client, lock, token, out, NULL, NULL)
               : FAIL(LF_EINVAL, "lf_txn_commit_result needs a place for the result");
}

int lf_txn_commit_async(const lf_txn *txn, lf_client *client, const char *lock, int64_t token,
                        lf_event_fn callback, void *user)
{
    return callback ? commit_txn(txn, client, lock, token, NULL, callback, user)
                    : FAIL(LF_EINVAL, "lf_txn_commit_async needs a callback");
}
