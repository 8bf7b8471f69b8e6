/* The client's one lease, and the local deadline that every hold shares.
 *
 *   0           0.3 TTL          0.5 TTL            TTL - margin
 *   |-----------|--|--|--|--|--|-|--|--|--|--|--|--|
 *   last        attempts, each   at risk: holders  deadline: holds are lost
 *   confirmed   to the next      are told, and
 *   one sent    member           nothing is granted
 */
#ifndef LF_CORE_LEASE_H
#define LF_CORE_LEASE_H

#include "core/call.h"
#include "core/key.h"

/* A keepalive, then a linearizable read that shows it came from the real leader. */
struct renewal {
    struct call call;
    int64_t sent_at;
    uint64_t raft_term;
    bool hedge;              /* not the first attempt of its round */
    uint64_t witness_serial; /* the ticket whose key is read, or 0 */
};

struct lease {
    int64_t id; /* 0 while there is none */
    int64_t ttl;
    int64_t deadline;
    bool at_risk;
    int64_t asked_id;
    struct call grant;
    struct renewal renewals[RENEWALS_MAX];
    size_t attempts; /* in this round */
    size_t next_member;
    struct timer renew;
    struct timer risk;
    struct timer expiry;

    /* A key that this user may read, for when no request stands. */
    char readable_key[KEY_MAX];
};

void lfi_lease_init(struct core *core);

/* Asks for a lease, if a request needs one. */
void lfi_lease_pump(struct core *core);

int64_t lfi_lease_period(const struct lease *lease);

/* Whether a hold that began now would have a useful time to run. */
bool lfi_lease_healthy(const struct core *core);

void lfi_lease_renew_now(struct core *core);

/* Holders lose, waiters join again, and the id is never used again. */
void lfi_lease_lose(struct core *core, lf_loss reason);

/* Forgets the lease and all that stood on it. Requests must have let go of their tickets. */
void lfi_lease_drop(struct core *core, bool revoke);

#endif
