#include "core/ops/break.h"

#include <inttypes.h>

#define TRIES_MAX 3

static struct lock_break *break_at(struct operation *operation)
{
    return CONTAINER_OF(operation, struct lock_break, lookup.operation);
}

static void take_removal(struct operation *operation, int code, const struct etcd_reply *reply,
                         const char *error)
{
    struct lock_break *breaking = break_at(operation);
    lfi_holder_forget(&breaking->lookup);
    if (code != 0) {
        lfi_operation_fail(operation, code, "%s", error);
    } else if (reply->succeeded) {
        lfi_operation_succeed(operation);
    } else if (++breaking->tries < TRIES_MAX) {
        /* The holder has left since the read. The next read tells who followed. */
        lfi_break_start(operation);
    } else {
        lfi_operation_fail(operation, LF_EUNAVAILABLE,
                           "etcd gives conflicting answers on lock \"%s\": try again",
                           breaking->lookup.name);
    }
}

static void take_holder(struct holder_lookup *lookup, int code, const char *error)
{
    struct lock_break *breaking = break_at(&lookup->operation);
    if (code != 0) {
        lfi_operation_fail(&lookup->operation, code, "%s", error);
    } else if (!lookup->entry) {
        lfi_operation_fail(&lookup->operation, LF_ENOTFOUND, "nobody holds lock \"%s\"",
                           lookup->name);
    } else if (!lookup->matches) {
        lfi_holder_refuse(lookup);
    } else {
        const struct bytes key = lookup->entry->key;
        breaking->stands = (struct etcd_compare){.key = key, .operand = lookup->token};
        breaking->removal = (struct etcd_op){.kind = ETCD_OP_DELETE, .key = key};
        /* A repeat could not tell its own deletion from the holder's release. */
        lfi_operation_send(&lookup->operation, txn_while(&breaking->stands, &breaking->removal, 1),
                           ONCE, take_removal);
    }
}

void lfi_break_start(struct operation *operation)
{
    lfi_holder_look_up(&break_at(operation)->lookup, false, take_holder);
}

static void take_revoke(struct operation *operation, int code, const struct etcd_reply *reply,
                        const char *error)
{
    (void)reply;
    if (code == 0 || code == LF_ENOTFOUND) {
        lfi_operation_succeed(operation);
    } else {
        lfi_operation_fail(operation, code, "cannot revoke lease %" PRIx64 ": %s",
                           (uint64_t)CONTAINER_OF(operation, struct lease_revoke, operation)->lease,
                           error);
    }
}

void lfi_revoke_start(struct operation *operation)
{
    const struct etcd_request revoke = {
        .method = ETCD_LEASE_REVOKE,
        .lease = CONTAINER_OF(operation, struct lease_revoke, operation)->lease};
    lfi_operation_send(operation, revoke, REPEATABLE, take_revoke);
}
