#include "core/lock/key_check.h"

struct key_check {
    struct retried_call call;
    key_check_done done;
    void *context;
    struct etcd_op ranges[KEY_CHECK_MAX];
    int64_t create_revs[KEY_CHECK_MAX];
    char keys[];
};

static void answered(struct retried_call *call, int code, const struct etcd_reply *reply,
                     const char *error)
{
    (void)error;
    const struct key_check *check = CONTAINER_OF(call, struct key_check, call);
    bool all_stand = code == 0;
    for (size_t i = 0; all_stand && i < call->rpc.op_count; i++) {
        const struct etcd_op_result *range = &reply->results[i];
        all_stand = range->kv_count > 0 && range->kvs[0].create_revision == check->create_revs[i];
    }
    check->done(check->context, all_stand ? reply : NULL);
}

struct key_check *lfi_key_check_start(struct conn *conn, const struct queue_entry *const *entries,
                                      size_t count, key_check_done done, void *context)
{
    size_t key_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        key_bytes += entries[i]->key.size + 1;
    }
    struct key_check *check = malloc(sizeof *check + key_bytes);
    if (!check) {
        return NULL;
    }
    *check = (struct key_check){
        .call = {.background = true, .done = answered},
        .done = done,
        .context = context,
    };
    char *storage = check->keys;
    for (size_t i = 0; i < count; i++) {
        check->ranges[i] =
            (struct etcd_op){.key = bytes_store(storage, entries[i]->key), .keys_only = true};
        check->create_revs[i] = entries[i]->create_rev;
        storage += entries[i]->key.size + 1;
    }
    check->call.rpc = txn_of(check->ranges, count);
    lfi_retry_start(conn, &check->call, NEVER);
    return check;
}

void lfi_key_check_free(struct key_check *check)
{
    if (check) {
        lfi_retry_cancel(&check->call);
        free(check);
    }
}
