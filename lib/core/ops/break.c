#include "core/ops/break.h"

#include <inttypes.h>

#define TRIES_MAX 3

/* Covers the time from the grant to the move, in case the breaker dies right after it. */
#define SPARE_TTL_S 1

static struct lock_break *break_at(struct operation *operation)
{
    return CONTAINER_OF(operation, struct lock_break, lookup.operation);
}

static void fail(struct operation *operation, int code, const char *error)
{
    lfi_holder_forget(&break_at(operation)->lookup);
    lfi_operation_fail(operation, code, "%s", error);
}

static void succeed(struct operation *operation, bool pending)
{
    break_at(operation)->pending = pending;
    lfi_holder_forget(&break_at(operation)->lookup);
    lfi_operation_succeed(operation);
}

/* The queue has changed since the read. The next read tells how. */
static void start_over(struct operation *operation)
{
    if (++break_at(operation)->tries < TRIES_MAX) {
        lfi_holder_forget(&break_at(operation)->lookup);
        lfi_break_start(operation);
    } else {
        fail(operation, LF_EUNAVAILABLE, "the lock keeps changing: try again");
    }
}

static void take_removal(struct operation *operation, int code, const struct etcd_reply *reply,
                         const char *error)
{
    if (code != 0) {
        fail(operation, code, error);
    } else if (reply->succeeded) {
        succeed(operation, false);
    } else {
        start_over(operation);
    }
}

static void remove_key(struct lock_break *breaking, bool while_blocked)
{
    breaking->write = (struct etcd_op){.kind = ETCD_OP_DELETE, .key = breaking->compares[0].key};
    struct etcd_request rpc = txn_while(breaking->compares, &breaking->write, 1);
    rpc.compare_count += while_blocked;
    /* A repeat could not tell its own deletion from the holder's release. */
    lfi_operation_send(&breaking->lookup.operation, rpc, ONCE, take_removal);
}

static void ask_of_break_lease(struct operation *operation, enum etcd_method method, int64_t ttl_s,
                               operation_step step)
{
    const struct queue_entry *entry = break_at(operation)->lookup.entry;
    const struct etcd_request rpc = {.method = method,
                                     .lease = lfi_break_lease(entry->lease, entry->create_rev),
                                     .ttl_s = ttl_s};
    lfi_operation_send(operation, rpc, REPEATABLE, step);
}

static void take_last_renewal(struct operation *operation, int code, const struct etcd_reply *reply,
                              const char *error)
{
    (void)reply;
    if (code == 0 || code == LF_ENOTFOUND) {
        succeed(operation, true);
    } else {
        fail(operation, code, error);
    }
}

static void take_move(struct operation *operation, int code, const struct etcd_reply *reply,
                      const char *error)
{
    if (code == 0 && reply->succeeded) {
        /* The holder's deadline may count from just before the move, so the TTL starts again. */
        ask_of_break_lease(operation, ETCD_LEASE_KEEPALIVE, 0, take_last_renewal);
    } else if (code == 0 || code == LF_ENOTFOUND) {
        start_over(operation);
    } else {
        fail(operation, code, error);
    }
}

static void move_key(struct operation *operation, int code, const struct etcd_reply *reply,
                     const char *error)
{
    (void)reply;
    struct lock_break *breaking = break_at(operation);
    const struct queue_entry *entry = breaking->lookup.entry;
    if (code != 0 && code != LF_ENOTFOUND) {
        fail(operation, code, error);
        return;
    }
    breaking->write = (struct etcd_op){.kind = ETCD_OP_PUT,
                                       .key = entry->key,
                                       .ignore_value = true,
                                       .lease = lfi_break_lease(entry->lease, entry->create_rev)};
    lfi_operation_send(operation, txn_while(breaking->compares, &breaking->write, 1), REPEATABLE,
                       take_move);
}

static void take_grant(struct operation *operation, int code, const struct etcd_reply *reply,
                       const char *error)
{
    if (code == LF_EINVAL) {
        /* An earlier try has granted it, perhaps long ago. */
        ask_of_break_lease(operation, ETCD_LEASE_KEEPALIVE, 0, move_key);
    } else {
        move_key(operation, code, reply, error);
    }
}

static void take_holders_lease(struct operation *operation, int code,
                               const struct etcd_reply *reply, const char *error)
{
    struct lock_break *breaking = break_at(operation);
    if (code != 0 && code != LF_ENOTFOUND) {
        fail(operation, code, error);
    } else if (code != 0 || reply->granted_ttl_s == 0) {
        remove_key(breaking, false);
    } else if (breaking->lookup.entry->breaking) {
        succeed(operation, true);
    } else {
        ask_of_break_lease(operation, ETCD_LEASE_GRANT, reply->granted_ttl_s + SPARE_TTL_S,
                           take_grant);
    }
}

/* Notes a key whose standing proves that the entry does not hold. */
static void find_blocker(struct holder_lookup *lookup, const struct list *entries)
{
    struct lock_break *breaking = break_at(&lookup->operation);
    breaking->compares[1] = (struct etcd_compare){0};
    for (struct list *link = entries->next; link != &lookup->entry->link; link = link->next) {
        const struct queue_entry *ahead = entry_at(link);
        if (!lfi_rules_mix(ahead->rule, lookup->entry->rule) && ahead->key.size < KEY_MAX) {
            breaking->compares[1] =
                (struct etcd_compare){.key = bytes_store(breaking->blocker_key, ahead->key),
                                      .operand = ahead->create_rev};
        }
    }
}

static void take_holder(struct holder_lookup *lookup, int code, const char *error)
{
    struct lock_break *breaking = break_at(&lookup->operation);
    const struct queue_entry *entry = lookup->entry;
    if (code != 0) {
        fail(&lookup->operation, code, error);
        return;
    }
    if (!entry) {
        lfi_operation_fail(&lookup->operation, LF_ENOTFOUND, "nobody holds lock \"%s\"",
                           lookup->name);
        return;
    }
    breaking->compares[0] = (struct etcd_compare){.key = entry->key, .operand = lookup->token};
    if (!lookup->matches) {
        lfi_holder_refuse(lookup);
    } else if (breaking->at_once || entry->stray) {
        remove_key(breaking, false);
    } else if (breaking->compares[1].operand != 0) {
        remove_key(breaking, true);
    } else {
        const struct etcd_request rpc = {.method = ETCD_LEASE_TIME_TO_LIVE, .lease = entry->lease};
        lfi_operation_send(&lookup->operation, rpc, REPEATABLE, take_holders_lease);
    }
}

void lfi_break_start(struct operation *operation)
{
    break_at(operation)->lookup.inspect_queue = find_blocker;
    /* Only a read with the value is sure to show the key's lease. */
    lfi_holder_look_up(&break_at(operation)->lookup, true, take_holder);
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
