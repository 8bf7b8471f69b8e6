#include "core/lock/key_check.h"

struct key_check {
    struct retried_call call;
    key_check_done done;
    void *context;
    struct etcd_op ranges[]; /* the keys follow */
};

static void answered(struct retried_call *call, int code, const struct etcd_reply *reply,
                     const char *error)
{
    (void)error;
    const struct key_check *check = CONTAINER_OF(call, struct key_check, call);
    check->done(check->context, code == 0 ? reply : NULL);
}

struct key_check *lfi_key_check_start(struct conn *conn, const struct queue_entry *const *entries,
                                      size_t count, key_check_done done, void *context)
{
    size_t key_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        key_bytes += entries[i]->key.size + 1;
    }
    struct key_check *check = malloc(sizeof *check + count * sizeof *check->ranges + key_bytes);
    if (!check) {
        return NULL;
    }
    *check = (struct key_check){
        .call = {.background = true, .done = answered},
        .done = done,
        .context = context,
    };
    char *storage = (char *)(check->ranges + count);
    for (size_t i = 0; i < count; i++) {
        /* From etcd 3.7 on, only a read with values shows leases. A stray's may be large. */
        check->ranges[i] = (struct etcd_op){.key = bytes_store(storage, entries[i]->key),
                                            .keys_only = !entries[i]->own};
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
