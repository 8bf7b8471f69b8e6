#include "store.h"

#include "agenda.h"
#include "pool.h"
#include "timeline.h"

#include <inttypes.h>

#define KEYS_MAX 4096

struct store store;
static const struct change *live_puts[KEYS_MAX];
static const struct change *range_puts[KEYS_MAX];

void store_reset(void)
{
    store = (struct store){.revision = 1, .snapshot_revision = 1, .keys.puts = live_puts};
}

bool key_in_range(struct bytes key, struct bytes start, struct bytes end)
{
    return end.size ? bytes_compare(key, start) >= 0 && bytes_compare(key, end) < 0
                    : bytes_equal(key, start);
}

static size_t position_of(const struct key_set *set, struct bytes key)
{
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (bytes_compare(set->puts[middle]->event.kv.key, key) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static const struct change *find(const struct key_set *set, struct bytes key)
{
    const size_t at = position_of(set, key);
    return at < set->count && bytes_equal(set->puts[at]->event.kv.key, key) ? set->puts[at] : NULL;
}

/* Replaces `old` by `new`; either may be NULL. */
static void replace(struct key_set *set, const struct change *old, const struct change *new)
{
    const size_t at = position_of(set, (old ? old : new)->event.kv.key);
    const size_t rest = set->count - at - (old != NULL);
    if (at + 1 + rest > KEYS_MAX) {
        abort();
    }
    memmove(set->puts + at + (new != NULL), set->puts + at + (old != NULL), rest * sizeof(void *));
    set->count = at + (new != NULL) + rest;
    if (new) {
        set->puts[at] = new;
    }
}

static void undo(struct key_set *set, const struct change *change)
{
    replace(set, change->event.deleted ? NULL : change, change->previous);
}

struct key_set store_range(struct bytes start, struct bytes end, int64_t revision)
{
    struct key_set range = {range_puts, 0};
    for (size_t i = position_of(&store.keys, start);
         i < store.keys.count && key_in_range(store.keys.puts[i]->event.kv.key, start, end); i++) {
        range.puts[range.count++] = store.keys.puts[i];
    }
    for (size_t i = store.log_count; i-- > 0 && store.log[i]->event.kv.mod_revision > revision;) {
        if (key_in_range(store.log[i]->event.kv.key, start, end)) {
            undo(&range, store.log[i]);
        }
    }
    return range;
}

int64_t store_revision_at(int64_t time)
{
    int64_t revision = store.revision;
    for (size_t i = store.log_count; i-- > 0 && store.log[i]->time > time;) {
        revision = store.log[i]->event.kv.mod_revision - 1;
    }
    return revision;
}

/* Changes belong to the next revision until commit makes it the present one. */
static void record(struct etcd_event event, const struct change *previous, enum cause cause)
{
    struct change *change = pool_take(sizeof *change);
    *change = (struct change){event, previous, cause, agenda_now(), false};
    change->event.kv.mod_revision = store.revision + 1;
    store.log = pool_grow(store.log, store.log_count, sizeof(void *));
    store.log[store.log_count++] = change;
    replace(&store.keys, previous, event.deleted ? NULL : change);
    TELL("etcd", "revision %" PRId64 ": %s %s", store.revision + 1,
         event.deleted ? "delete" : "put", event.kv.key.data);
}

static void commit(void)
{
    if (store.log_count > 0) {
        store.revision =
            max64(store.revision, store.log[store.log_count - 1]->event.kv.mod_revision);
    }
}

static void put(const struct etcd_op *op, enum cause cause)
{
    const struct change *previous = find(&store.keys, op->key);
    const struct etcd_kv kv = {
        .key = pool_bytes(op->key),
        .value = previous && op->ignore_value ? previous->event.kv.value : pool_bytes(op->value),
        .create_revision = previous ? previous->event.kv.create_revision : store.revision + 1,
        .lease = previous && op->ignore_lease ? previous->event.kv.lease : op->lease,
    };
    record((struct etcd_event){.kv = kv}, previous, cause);
}

static bool erase(struct bytes key, enum cause cause)
{
    const struct change *previous = find(&store.keys, key);
    if (previous) {
        record((struct etcd_event){true, {.key = previous->event.kv.key}}, previous, cause);
    }
    return previous != NULL;
}

void store_put(struct bytes key, struct bytes value, int64_t lease)
{
    put(&(struct etcd_op){.key = key, .value = value, .lease = lease}, CAUSE_OUTSIDE);
    commit();
}

void store_delete(struct bytes key, enum cause cause)
{
    erase(key, cause);
    commit();
}

static int compare_newest_first(const void *left, const void *right)
{
    const int64_t first = ((const struct etcd_kv *)left)->create_revision;
    const int64_t second = ((const struct etcd_kv *)right)->create_revision;
    return (first < second) - (first > second);
}

static struct etcd_op_result read_range(const struct etcd_op *op, int64_t revision)
{
    const struct key_set range =
        store_range(op->key, op->range_end, op->revision ? op->revision : revision);
    struct etcd_kv *kvs = pool_take(range.count * sizeof *kvs);
    int64_t count = 0;
    for (size_t i = 0; i < range.count; i++) {
        const int64_t created = range.puts[i]->event.kv.create_revision;
        if (created >= op->min_create_revision &&
            (!op->max_create_revision || created <= op->max_create_revision)) {
            kvs[count] = range.puts[i]->event.kv;
            kvs[count++].value.size *= !op->keys_only;
        }
    }
    if (op->newest_first) {
        qsort(kvs, (size_t)count, sizeof *kvs, compare_newest_first);
    }
    const int64_t limit =
        op->limit ? min64(op->limit, store.page_max ? store.page_max : NEVER) : count;
    return (struct etcd_op_result){kvs, (size_t)min64(count, limit), count > limit, 0};
}

static bool refuse(struct etcd_reply *reply, enum etcd_outcome outcome, const char *error)
{
    reply->outcome = outcome;
    reply->error = error;
    return false;
}

static bool well_formed(const struct etcd_request *request, struct etcd_reply *reply)
{
    if (request->op_count > ETCD_TXN_OPS_MAX || request->compare_count > ETCD_TXN_OPS_MAX) {
        return refuse(reply, ETCD_REJECTED, "too many operations in txn request");
    }
    const struct etcd_op *const end = request->ops + request->op_count;
    for (const struct etcd_op *op = request->ops; op < end; op++) {
        for (const struct etcd_op *other = request->ops; op->kind == ETCD_OP_PUT && other < end;
             other++) {
            if (other != op && other->kind != ETCD_OP_RANGE &&
                key_in_range(op->key, other->key, other->range_end)) {
                return refuse(reply, ETCD_REJECTED, "duplicate key given in txn request");
            }
        }
    }
    return true;
}

static bool compare_holds(const struct etcd_compare *compare, const struct etcd_kv *kv)
{
    const int64_t fields[] = {[ETCD_COMPARE_CREATE_REVISION] = kv->create_revision,
                              [ETCD_COMPARE_MOD_REVISION] = kv->mod_revision,
                              [ETCD_COMPARE_LEASE] = kv->lease};
    return fields[compare->target] == compare->operand;
}

static bool compares_hold(const struct etcd_request *request)
{
    bool hold = true;
    for (size_t i = 0; i < request->compare_count; i++) {
        const struct etcd_compare *compare = &request->compares[i];
        const struct key_set range = store_range(compare->key, compare->range_end, NEVER);
        hold &= range.count > 0 || compare->operand == 0;
        for (size_t j = 0; j < range.count; j++) {
            hold &= compare_holds(compare, &range.puts[j]->event.kv);
        }
    }
    return hold;
}

static bool can_run(const struct etcd_op *op, int64_t revision, struct etcd_reply *reply)
{
    if (op->lease && !store_live_lease(op->lease)) {
        return refuse(reply, ETCD_NO_LEASE, "requested lease not found");
    }
    if ((op->ignore_lease || op->ignore_value) && !find(&store.keys, op->key)) {
        return refuse(reply, ETCD_REJECTED, "key not found");
    }
    if (op->revision && (op->revision < store.compacted || op->revision > revision)) {
        return refuse(reply, ETCD_COMPACTED, "required revision is compacted or in the future");
    }
    return true;
}

void store_txn(const struct etcd_request *request, int64_t revision, struct etcd_reply *reply)
{
    if (!well_formed(request, reply) || !compares_hold(request)) {
        return;
    }
    for (size_t i = 0; i < request->op_count; i++) {
        if (!can_run(&request->ops[i], revision, reply)) {
            return;
        }
    }
    struct etcd_op_result *results = pool_take(request->op_count * sizeof *results);
    for (size_t i = 0; i < request->op_count; i++) {
        const struct etcd_op *op = &request->ops[i];
        if (op->kind == ETCD_OP_PUT) {
            put(op, CAUSE_CLIENT);
        } else if (op->kind == ETCD_OP_DELETE) {
            const struct key_set range = store_range(op->key, op->range_end, NEVER);
            for (size_t k = 0; k < range.count; k++) {
                results[i].deleted += erase(range.puts[k]->event.kv.key, CAUSE_CLIENT);
            }
        } else {
            results[i] = read_range(op, revision < store.revision ? revision : NEVER);
        }
    }
    commit();
    reply->succeeded = true;
    reply->results = results;
    reply->result_count = request->op_count;
}

struct stored_lease *store_find_lease(int64_t id)
{
    struct stored_lease *lease = store.leases;
    while (lease && lease->id != id) {
        lease = lease->next;
    }
    return lease;
}

struct stored_lease *store_live_lease(int64_t id)
{
    struct stored_lease *lease = store_find_lease(id);
    return lease && !lease->gone ? lease : NULL;
}

struct stored_lease *store_grant(int64_t id, int64_t ttl_s)
{
    struct stored_lease *lease = pool_take(sizeof *lease);
    *lease =
        (struct stored_lease){.next = store.leases, .id = id, .ttl_s = ttl_s, .era = store.era};
    store.leases = lease;
    return lease;
}

void store_revoke(struct stored_lease *lease, enum cause cause)
{
    lease->gone = true;
    lease->ended_at = agenda_now();
    lease->ended_by = cause;
    for (size_t i = 0; i < store.keys.count;) {
        const struct etcd_kv *kv = &store.keys.puts[i]->event.kv;
        i += !(kv->lease == lease->id && erase(kv->key, cause));
    }
    commit();
}

void store_list_keys(const struct stored_lease *lease, struct etcd_reply *reply)
{
    struct bytes *keys = pool_take(store.keys.count * sizeof *keys);
    /* etcd promises no order, so this avoids the obvious one. */
    for (size_t i = store.keys.count; i-- > 0;) {
        if (store.keys.puts[i]->event.kv.lease == lease->id) {
            keys[reply->lease_key_count++] = store.keys.puts[i]->event.kv.key;
        }
    }
    reply->lease_keys = keys;
}

void store_compact(void)
{
    store.compacted = store.revision;
}

void store_snapshot(void)
{
    store.snapshot_revision = store.revision;
    for (struct stored_lease *lease = store.leases; lease; lease = lease->next) {
        lease->in_snapshot = !lease->gone;
    }
}

void store_restore(int64_t bump)
{
    while (store.log_count > 0 &&
           store.log[store.log_count - 1]->event.kv.mod_revision > store.snapshot_revision) {
        undo(&store.keys, store.log[--store.log_count]);
    }
    for (struct stored_lease *lease = store.leases; lease; lease = lease->next) {
        lease->gone = !lease->in_snapshot;
    }
    store.revision = store.snapshot_revision + bump;
    store.compacted = bump ? store.revision : min64(store.compacted, store.revision);
    store.era++;
}
