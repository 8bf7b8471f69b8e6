/* One request in the core, as its handles see it. The client's mutex guards all of it.
 *
 * A handle has one acquisition at a time, plus those it is still releasing. Re-entrant handles
 * share one.
 */
#ifndef LF_API_ACQUISITION_H
#define LF_API_ACQUISITION_H

#include "api/handle.h"

struct acquisition {
    struct owner owner;
    lf_client *client;
    struct request *request; /* NULL after its last notice */
    struct lock_rule rule;
    struct list handles;
    struct completion *completion; /* of a blocking acquire or release */
    struct list reentries;

    /* Set from a release on. */
    lf_lock *releaser;
    struct list release_link;
    uint64_t hold; /* which of the releaser's holds it was; 0 for a wait */
};

/* The core has the last word on this, and the handle's validity on whether a hold still runs. */
static inline struct request_status acquisition_status(const struct acquisition *acquisition)
{
    return lfi_runtime_status(acquisition->request);
}

/* For one that a handle has. A released one belongs to no handle, so a LEAVING one is a wait that
 * has yet to hear of its failure. */
static inline bool acquisition_waits(const struct acquisition *acquisition)
{
    const enum request_state state = acquisition_status(acquisition).state;
    return state == REQUEST_JOINING || state == REQUEST_WAITING || state == REQUEST_LEAVING;
}

/* It has been granted, and has heard of no loss yet. */
static inline bool acquisition_granted(const struct acquisition *acquisition)
{
    const enum request_state state = acquisition_status(acquisition).state;
    return state == REQUEST_HELD || state == REQUEST_ENDING;
}

/* A limit of a century is as good as none, and does not overflow. */
static inline int64_t hold_limit_of(int64_t limit_ms)
{
    return min64(limit_ms, NEVER / MILLISECOND / 3) * MILLISECOND;
}

/* Whether the handle waits or holds, or owes the release of a re-entrant hold. */
bool lfi_acquisition_in_use(lf_lock *lock);

/* Gives a handle that is not in use a new acquisition. With a completion, that gets the result in
 * place of an event. Failures have their cause recorded. */
int lfi_acquisition_start(lf_lock *lock, struct bytes value, int64_t timeout,
                          struct completion *completion);

/* Adds a handle to the hold that `holder` has, once more if it is there already. */
void lfi_acquisition_share(const lf_lock *holder, lf_lock *lock);

/* Takes back one acquire, of a handle that has an acquisition. If etcd has to be asked, it returns
 * true, and the result goes to the completion or else to an event; otherwise it is in *code. */
bool lfi_acquisition_release(lf_lock *lock, struct completion *completion, int *code);

/* Gives up all that the handle has, without events. */
void lfi_acquisitions_abandon(lf_lock *lock);

/* Records why the handle's hold has ended, and gives LF_ELOST. */
int lfi_acquisition_lost(const lf_lock *lock);

#endif
