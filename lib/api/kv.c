/* Reads and writes of etcd's keys that take effect only while a token holds its lock. */
#include "api/holder.h"
#include "util/error.h"

#include <inttypes.h>
#include <pthread.h>

struct lf_txn {
    lf_txn *self; /* through it, a commit locks a const txn */
    pthread_rwlock_t rwlock;
    struct etcd_op writes[LF_TXN_WRITES_MAX];
    char *storage[LF_TXN_WRITES_MAX]; /* each write's key and value */
    size_t count;
    size_t bytes;
};

struct fenced {
    const char *lock;
    int64_t token;
    const struct etcd_op *ops; /* one range, or writes; with none, only the token is checked */
    size_t op_count;
    bool applied;
    struct fetched *fetched; /* set for a range */
};

static int read_outcome(const struct etcd_reply *reply, void *user)
{
    struct fenced *fenced = user;
    fenced->applied = reply->succeeded;
    return reply->succeeded && fenced->fetched
               ? lfi_fetched_take(fenced->fetched, &reply->results[0])
               : 0;
}

/* `key` was once the oldest of its queue. Nobody can join ahead, so it holds while it stands. */
static int send_fenced(lf_client *client, struct fenced *fenced, struct bytes key)
{
    const struct etcd_compare stands = {key, fenced->token};
    /* One member alone, perhaps a stale one, would answer a txn without operations. */
    const struct etcd_op probe = {.kind = ETCD_OP_RANGE, .key = key, .keys_only = true};
    const struct etcd_request request = {
        .method = ETCD_TXN,
        .compares = &stands,
        .compare_count = 1,
        .ops = fenced->op_count > 0 ? fenced->ops : &probe,
        .op_count = fenced->op_count > 0 ? fenced->op_count : 1,
    };
    const bool writes = request.ops[0].kind != ETCD_OP_RANGE;
    const int code = lfi_client_call(client, &request, writes ? CALL_ONCE : CALL_REPEATABLE,
                                     read_outcome, fenced);
    if (code != 0) {
        return FAIL(code, "fenced %s under token %" PRId64 " of lock \"%s\": %s",
                    writes ? "write" : "read", fenced->token, fenced->lock, lfi_error_text());
    }
    return fenced->applied ? 0 : LF_ESTALE;
}

/* Reads the queue again, for the message alone. */
static int explain_refusal(lf_client *client, const struct fenced *fenced)
{
    struct scan scan;
    if (lfi_client_scan(client, fenced->lock, &scan) != 0) {
        return FAIL(LF_ESTALE, "token %" PRId64 " no longer holds lock \"%s\"", fenced->token,
                    fenced->lock);
    }
    const int code = lfi_holder_refuse(client, &scan, fenced->token);
    lfi_scan_clear(&scan);
    return code;
}

static int check_fenced(const lf_client *client, const struct fenced *fenced)
{
    if (!client) {
        return FAIL(LF_EINVAL, "the client is NULL");
    }
    const int code = lfi_holder_check(fenced->lock, fenced->token);
    for (size_t i = 0; i < fenced->op_count && code == 0; i++) {
        if (lfi_key_in_queue(fenced->ops[i].key, bytes_of(fenced->lock))) {
            return FAIL(LF_EINVAL,
                        "the key \"%.1100s\" is directly under \"%s/\", where every key is a "
                        "request for the lock: keep data elsewhere, or one level further down",
                        fenced->ops[i].key.data, fenced->lock);
        }
    }
    return code;
}

static int run_fenced(lf_client *client, struct fenced *fenced)
{
    int code = check_fenced(client, fenced);
    if (code != 0) {
        return code;
    }
    char own_key[KEY_MAX];
    if (lfi_client_held_key(client, fenced->lock, fenced->token, own_key)) {
        code = send_fenced(client, fenced, bytes_of(own_key));
        return code == LF_ESTALE ? explain_refusal(client, fenced) : code;
    }
    struct scan scan;
    code = lfi_client_scan(client, fenced->lock, &scan);
    if (code != 0) {
        return code;
    }
    const struct entry *holder = lfi_holder_find(&scan, fenced->token);
    if (holder && holder->rule.mode == LF_MODE_EXCLUSIVE) {
        code = send_fenced(client, fenced, holder->key);
        code = code == LF_ESTALE ? explain_refusal(client, fenced) : code;
    } else {
        code = lfi_holder_refuse(client, &scan, fenced->token);
    }
    lfi_scan_clear(&scan);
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

static int run_one(lf_client *client, struct fenced fenced, enum etcd_op_kind kind, const char *key,
                   struct bytes value)
{
    struct etcd_op op;
    const int code = make_op(kind, key, value, LF_TXN_BYTES_MAX, &op);
    fenced.ops = &op;
    fenced.op_count = 1;
    return code != 0 ? code : run_fenced(client, &fenced);
}

int lf_kv_get(lf_client *client, const char *lock, int64_t token, const char *key, char **value,
              size_t *size)
{
    if (!value) {
        return FAIL(LF_EINVAL, "lf_kv_get needs a place for the value");
    }
    struct fetched fetched = {0};
    const struct fenced fenced = {.lock = lock, .token = token, .fetched = &fetched};
    const int code = run_one(client, fenced, ETCD_OP_RANGE, key, (struct bytes){0});
    if (code != 0) {
        return code;
    }
    if (!fetched.value) {
        return FAIL(LF_ENOTFOUND, "there is no key \"%s\"", key);
    }
    *value = fetched.value;
    if (size) {
        *size = fetched.size;
    }
    return 0;
}

int lf_kv_put(lf_client *client, const char *lock, int64_t token, const char *key,
              const void *value, size_t size)
{
    const struct fenced fenced = {.lock = lock, .token = token};
    return run_one(client, fenced, ETCD_OP_PUT, key, (struct bytes){value, size});
}

int lf_kv_delete(lf_client *client, const char *lock, int64_t token, const char *key)
{
    const struct fenced fenced = {.lock = lock, .token = token};
    return run_one(client, fenced, ETCD_OP_DELETE, key, (struct bytes){0});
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
    struct fenced fenced = {
        .lock = lock, .token = token, .ops = txn->writes, .op_count = txn->count};
    const int code = run_fenced(client, &fenced);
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
