/* One request in the core, as its handles see it. The client's mutex guards all of it.
 *
 * A handle has one bid at a time, plus those it is still releasing. Re-entrant handles share one.
 */
#ifndef LF_API_BID_H
#define LF_API_BID_H

#include "api/handle.h"

enum bid_state {
    BID_WAITING,
    BID_HELD, /* as far as the core has told: the handle's validity has the last word */
    BID_OVER, /* lost, or ended by the close; not yet released */
    BID_RELEASING,
};

struct bid {
    struct owner owner;
    lf_client *client;
    struct request *request; /* NULL after its last notice */
    enum bid_state state;
    bool blocked; /* it is known to wait behind others */
    struct rule rule;
    struct list handles;
    struct sleeper *sleeper; /* of a blocking acquire or release */
    struct list reentries;

    /* While RELEASING. */
    lf_lock *releaser;
    struct list release_link;
    uint64_t hold; /* which of the releaser's holds it was; 0 for a wait */
};

/* A limit of a century is as good as none, and does not overflow. */
static inline int64_t hold_limit_of(int64_t limit_ms)
{
    return min64(limit_ms, NEVER / MILLISECOND / 3) * MILLISECOND;
}

/* Whether the handle waits or holds, or owes the release of a re-entrant hold. */
bool lfi_bid_in_use(lf_lock *lock);

/* Gives a handle that is not in use a new bid. With a sleeper, that gets the result in place of an
 * event. Failures have their cause recorded. */
int lfi_bid_start(lf_lock *lock, struct bytes value, int64_t timeout, struct sleeper *sleeper);

/* Adds a handle to the hold that `holder` has, once more if it is there already. */
void lfi_bid_share(const lf_lock *holder, lf_lock *lock);

/* Takes back one acquire, of a handle that has a bid. If etcd has to be asked, it returns true, and
 * the result goes to the sleeper or else to an event; otherwise it is in *code. */
bool lfi_bid_release(lf_lock *lock, struct sleeper *sleeper, int *code);

/* Gives up all that the handle has, without events. */
void lfi_bids_abandon(lf_lock *lock);

/* Records why the handle's hold has ended, and gives LF_ELOST. */
int lfi_bid_lost(const lf_lock *lock);

#endif
