/* Ends the holds of other clients. */
#include "api/holder.h"
#include "util/error.h"

#include <inttypes.h>

static int read_succeeded(const struct etcd_reply *reply, void *user)
{
    *(bool *)user = reply->succeeded;
    return 0;
}

/* An ordinary key under the name blocks the lock too, but it is somebody's data. */
static int delete_request(lf_client *client, const struct entry *holder, bool *deleted)
{
    struct fetched fetched;
    const int code = lfi_holder_fetch(client, holder, &fetched);
    free(fetched.value);
    if (code != 0) {
        return code == LF_ENOTFOUND ? 0 : code;
    }
    if (!lfi_is_request(holder->key, fetched.lease)) {
        return FAIL(LF_ENOTFOUND,
                    "\"%s\" is an ordinary key, not a holder: delete it with etcdctl if it is not "
                    "needed",
                    holder->key.data);
    }
    const struct etcd_compare stands = {holder->key, holder->created};
    const struct etcd_op removal = {.kind = ETCD_OP_DELETE, .key = holder->key};
    const struct etcd_request request = {
        .method = ETCD_TXN,
        .compares = &stands,
        .compare_count = 1,
        .ops = &removal,
        .op_count = 1,
    };
    /* A repeat could not tell its own deletion from the holder's release. */
    return lfi_client_call(client, &request, CALL_ONCE, read_succeeded, deleted);
}

static int try_break(lf_client *client, const char *name, int64_t token, bool *deleted)
{
    struct scan scan;
    int code = lfi_client_scan(client, name, &scan);
    if (code != 0) {
        return code;
    }
    const struct entry *holder = lfi_holder_find(&scan, token);
    if (holder) {
        code = delete_request(client, holder, deleted);
    } else if (lfi_holder_oldest(&scan)) {
        code = lfi_holder_refuse(client, &scan, token);
    } else {
        code = FAIL(LF_ENOTFOUND, "nobody holds lock \"%s\"", name);
    }
    lfi_scan_clear(&scan);
    return code;
}

int lf_break(lf_client *client, const char *name, int64_t token)
{
    bool deleted = false;
    int code = lfi_holder_check(name, token);
    /* If the holder leaves between the read and the deletion, the next read tells who followed. */
    for (int tries = 0; tries < 3 && code == 0 && !deleted; tries++) {
        code = try_break(client, name, token, &deleted);
    }
    if (code == 0 && !deleted) {
        return FAIL(LF_EUNAVAILABLE, "etcd gives conflicting answers on lock \"%s\": try again",
                    name);
    }
    return code;
}

int lf_lease_revoke(lf_client *client, int64_t lease)
{
    if (lease == 0) {
        return FAIL(LF_EINVAL, "0 is not a lease: a client has none before its first request");
    }
    const struct etcd_request request = {.method = ETCD_LEASE_REVOKE, .lease = lease};
    const int code = lfi_client_call(client, &request, CALL_REPEATABLE, NULL, NULL);
    if (code == 0 || code == LF_ENOTFOUND) {
        return 0;
    }
    return FAIL(code, "cannot revoke lease %" PRIx64 ": %s", (uint64_t)lease, lfi_error_text());
}
