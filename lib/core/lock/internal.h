/* The state of a client's locks. Private to this folder. */
#ifndef LF_CORE_LOCK_INTERNAL_H
#define LF_CORE_LOCK_INTERNAL_H

#include "core/lock/batch.h"
#include "core/lock/lease_sweep.h"
#include "core/lock/locks.h"
#include "core/lock/sequence.h"
#include "util/tree.h"

struct locks {
    struct conn *conn;
    struct lease *lease;
    struct timers *timers;
    struct telemetry *telemetry;
    int64_t connect_timeout;
    int64_t release_timeout;

    struct {
        struct list all;
        struct list ready; /* their turn to join has come in every queue */
        struct list ending;
        size_t name_count;    /* of those that are not leaving */
        size_t distant_count; /* the sum of the queues' distant_waiters */
        uint64_t last_id;
    } requests;

    struct {
        struct list all;
        struct list standing; /* oldest first */
        struct list broken;   /* they keep the place of a hold that was broken */
        struct list removals;
        struct list vanished; /* entries of own keys that a cache has dropped */
        struct epochs epochs;
    } keysets;

    struct {
        struct tree by_name;
        struct list all;
        struct list unsettled;
        struct list readers; /* they wait for a batch to read them */
    } queues;

    struct batch batches[BATCH_CALLS_MAX];
    struct lease_sweep sweep;
    struct list observers;
};

/* How often waiters and observers read, since a watch's silence proves nothing. */
static inline int64_t poll_interval(const struct locks *locks)
{
    return min64(lfi_lease_period(locks->lease), 3 * SECOND);
}

/* A time up to `interval` from now. Periodic reads fall on the same few, and so share txns. */
static inline int64_t poll_time(const struct locks *locks, int64_t interval)
{
    const int64_t due = locks->timers->now + interval;
    return due - due % (interval / 4);
}

#endif
