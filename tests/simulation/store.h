/* The state that etcd's members agree on: keys with their history, and leases. */
#ifndef SIMULATION_STORE_H
#define SIMULATION_STORE_H

#include "etcd/messages.h"

enum cause {
    CAUSE_CLIENT,  /* a request */
    CAUSE_EXPIRY,  /* a lease ran its full time */
    CAUSE_OUTSIDE, /* an operator, or etcd breaking its word */
};

struct change {
    struct etcd_event event;
    const struct change *previous; /* the put that it replaced or deleted */
    enum cause cause;
    int64_t time;
    bool unreported; /* some watch has lost the event */
};

struct stored_lease {
    struct stored_lease *next;
    int64_t id;
    int64_t ttl_s;
    int64_t promised; /* a TTL after the latest keepalive that the real leader saw */
    int64_t expires;  /* later than that after an election */
    int64_t ended_at;
    enum cause ended_by;
    bool gone;
    bool timed; /* its expiry is on the agenda */
    bool in_snapshot;
    unsigned era;
};

static inline bool lease_ended_early(const struct stored_lease *lease)
{
    return lease && lease->gone && lease->ended_by == CAUSE_OUTSIDE;
}

/* The latest put of each key, in the order of the keys. */
struct key_set {
    const struct change **puts;
    size_t count;
};

/* Others read it. */
extern struct store {
    int64_t revision;
    int64_t compacted;
    unsigned era; /* counts restores */
    struct change **log;
    size_t log_count;
    struct key_set keys;
    struct stored_lease *leases; /* ended ones too, newest first */
    int64_t page_max;            /* cuts ranges short, so that small queues need pages; or 0 */
    int64_t snapshot_revision;
} store;

void store_reset(void);

bool key_in_range(struct bytes key, struct bytes start, struct bytes end);

/* The keys of a range at a revision, compacted or not. Valid until the next call. */
struct key_set store_range(struct bytes start, struct bytes end, int64_t revision);

/* The revision that was the latest at that time. */
int64_t store_revision_at(int64_t time);

/* Fills in all of the reply but its header. A txn that only reads may do so at an old revision. */
void store_txn(const struct etcd_request *request, int64_t revision, struct etcd_reply *reply);

/* Each makes a revision of its own. */
void store_put(struct bytes key, struct bytes value, int64_t lease);
void store_delete(struct bytes key, enum cause cause);

struct stored_lease *store_find_lease(int64_t id); /* gone or not; NULL if never granted */
struct stored_lease *store_live_lease(int64_t id);
struct stored_lease *store_grant(int64_t id, int64_t ttl_s);
void store_revoke(struct stored_lease *lease, enum cause cause);
void store_list_keys(const struct stored_lease *lease, struct etcd_reply *reply);

void store_compact(void);

/* There is one snapshot, at first of an empty store. `bump` is etcdutl's --bump-revision. */
void store_snapshot(void);
void store_restore(int64_t bump);

#endif
