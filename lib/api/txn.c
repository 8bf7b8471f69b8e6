/* Reads and writes of etcd's keys that take effect only while a token holds its lock. */
#include "api/client.h"

#include <pthread.h>

struct lf_txn {
    lf_txn *self; /* through it, a commit locks a const txn */
    pthread_rwlock_t rwlock;
    struct etcd_op writes[LF_TXN_WRITES_MAX];
    char *storage[LF_TXN_WRITES_MAX]; /* each write's key and value */
    size_t count;
    size_t bytes;
};

/* `found` is for a range: it gets the key, or NULL. */
static int run_fenced(lf_client *client, const char *lock, int64_t token, const struct etcd_op *ops,
                      size_t op_count, struct queue_entry **found)
{
    struct fenced_txn txn = {
        .lookup = {.operation.kind = OPERATION_FENCED, .name = lock, .token = token},
        .ops = ops,
        .op_count = op_count,
    };
    int code = lfi_check_token(lock, token);
    code = code != 0 ? code : lfi_client_perform(client, &txn.lookup.operation);
    if (found) {
        *found = txn.found;
    }
    return code;
}

/* Checks the arguments, and borrows them into an operation of at most `room` bytes. */
static int make_op(enum etcd_op_kind kind, const char *key, struct bytes value, size_t room,
                   struct etcd_op *out)
{
    if (!key || !*key) {
        return FAIL(LF_EINVAL, "the key is empty");
    }
    if (!value.data && value.size > 0) {
        return FAIL(LF_EINVAL, "the value for \"%.1100s\" is NULL, but its size is not 0", key);
    }
    const size_t key_size = strnlen(key, room + 1);
    if (key_size > room || value.size > room - key_size) {
        return FAIL(LF_ELIMIT,
                    "\"%.200s\" is too large: the limit is %ld bytes for the keys and values of "
                    "one fenced call",
                    key, LF_TXN_BYTES_MAX);
    }
    *out = (struct etcd_op){.kind = kind, .key = {key, key_size}, .value = value};
    return 0;
}

int lf_kv_get(lf_client *client, const char *lock, int64_t token, const char *key, char **value,
              size_t *size)
{
    if (!value) {
        return FAIL(LF_EINVAL, "lf_kv_get needs a place for the value");
    }
    struct etcd_op op;
    struct queue_entry *found = NULL;
    int code = make_op(ETCD_OP_RANGE, key, (struct bytes){0}, LF_TXN_BYTES_MAX, &op);
    code = code != 0 ? code : run_fenced(client, lock, token, &op, 1, &found);
    if (code != 0) {
        return code;
    }
    return found ? hand_out_value(found, value, size)
                 : FAIL(LF_ENOTFOUND, "there is no key \"%s\"", key);
}

int lf_kv_put(lf_client *client, const char *lock, int64_t token, const char *key,
              const void *value, size_t size)
{
    struct etcd_op op;
    const int code = make_op(ETCD_OP_PUT, key, (struct bytes){value, size}, LF_TXN_BYTES_MAX, &op);
    return code != 0 ? code : run_fenced(client, lock, token, &op, 1, NULL);
}

int lf_kv_delete(lf_client *client, const char *lock, int64_t token, const char *key)
{
    struct etcd_op op;
    const int code = make_op(ETCD_OP_DELETE, key, (struct bytes){0}, LF_TXN_BYTES_MAX, &op);
    return code != 0 ? code : run_fenced(client, lock, token, &op, 1, NULL);
}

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
    pthread_rwlock_init(&txn->rwlock, NULL);
    *out = txn;
    return 0;
}

static int append(lf_txn *txn, enum etcd_op_kind kind, const char *key, struct bytes value)
{
    struct etcd_op op;
    const int code = make_op(kind, key, value, LF_TXN_BYTES_MAX - txn->bytes, &op);
    if (code != 0) {
        return code;
    }
    if (txn->count == LF_TXN_WRITES_MAX) {
        return FAIL(LF_ELIMIT, "too many writes: the limit is %d in one txn", LF_TXN_WRITES_MAX);
    }
    for (size_t i = 0; i < txn->count; i++) {
        if (bytes_equal(txn->writes[i].key, op.key)) {
            return FAIL(LF_EINVAL, "the txn already writes the key \"%s\"", key);
        }
    }
    char *storage = malloc(op.key.size + 1 + value.size + 1);
    if (!storage) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    op.key = bytes_store(storage, op.key);
    op.value = bytes_store(storage + op.key.size + 1, value);
    txn->storage[txn->count] = storage;
    txn->writes[txn->count++] = op;
    txn->bytes += op.key.size + value.size;
    return 0;
}

static int add_write(lf_txn *txn, enum etcd_op_kind kind, const char *key, struct bytes value)
{
    if (!txn) {
        return FAIL(LF_EINVAL, "the txn is NULL");
    }
    pthread_rwlock_wrlock(&txn->rwlock);
    const int code = append(txn, kind, key, value);
    pthread_rwlock_unlock(&txn->rwlock);
    return code;
}

int lf_txn_put(lf_txn *txn, const char *key, const void *value, size_t size)
{
    return add_write(txn, ETCD_OP_PUT, key, (struct bytes){value, size});
}

int lf_txn_delete(lf_txn *txn, const char *key)
{
    return add_write(txn, ETCD_OP_DELETE, key, (struct bytes){0});
}

int lf_txn_commit(const lf_txn *txn, lf_client *client, const char *lock, int64_t token)
{
    if (!txn) {
        return FAIL(LF_EINVAL, "the txn is NULL");
    }
    pthread_rwlock_rdlock(&txn->self->rwlock);
    const int code = run_fenced(client, lock, token, txn->writes, txn->count, NULL);
    pthread_rwlock_unlock(&txn->self->rwlock);
    return code;
}

void lf_txn_free(lf_txn *txn)
{
    if (!txn) {
        return;
    }
    for (size_t i = 0; i < txn->count; i++) {
        free(txn->storage[i]);
    }
    pthread_rwlock_destroy(&txn->rwlock);
    free(txn);
}
