/* The state of a lease, and the calls between its two files. Private to this folder. */
#ifndef LF_CORE_LEASE_INTERNAL_H
#define LF_CORE_LEASE_INTERNAL_H

#include "core/conn/retry.h"
#include "core/lease/lease.h"
#include "util/error.h"

/* One reply or timer queues fewer than this. */
#define EVENTS_MAX 4

/* A keepalive, then a linearizable read that shows it came from the real leader. */
struct renewal {
    struct call call;
    struct lease *lease;
    int64_t sent_at;
    int64_t
        counts_from;   /* grpc-proxy may answer it with the reply to an earlier one of its round */
    int64_t known_rev; /* the highest seen by then */
    uint64_t raft_term;
    bool hedge;              /* not the first attempt of its round */
    uint64_t witness_serial; /* of the witness that it reads */
};

struct revocation {
    struct retried_call call;
    struct lease *lease;
    struct list link;
};

struct lease {
    struct conn *conn;
    struct timers *timers;
    struct telemetry *telemetry;
    int64_t asked_ttl_s;
    uint64_t random;
    struct lease_event events[EVENTS_MAX];
    size_t event_count;

    int64_t id; /* 0 while there is none */
    int64_t ttl;
    int64_t deadline;
    bool at_risk;
    bool denied; /* the latest renewal that ended lacked a permission */
    int64_t asked_id;
    struct call grant;

    struct renewal renewals[RENEWAL_CALLS_MAX];
    bool deferring;
    struct renewal *unconfirmed; /* the deadline counts from it, so no hold may rely on that */
    size_t attempts;             /* in this round */
    int64_t round_began;
    size_t last_member;
    bool renews_at_once; /* the attempts under way are too old to answer a question */
    struct timer renew;
    struct timer risk;
    struct timer expiry;

    /* The key stays when it is no witness any more, as one that this user is allowed to read. */
    char witness_key[WITNESS_KEY_MAX];
    int64_t witness_create_rev;
    uint64_t witness_serial;
    struct etcd_op witness_read;

    struct retried_call restore_check; /* while it runs, the lease is gone but not yet lost */
    lf_loss likely_loss;

    bool closing;
    struct list revocations;
    struct revocation first_revocation; /* so that a close needs no memory */
};

static inline void queue_event(struct lease *lease, struct lease_event event)
{
    ASSERT(lease->event_count < EVENTS_MAX);
    lease->events[lease->event_count++] = event;
}

static inline void cancel_renewals(struct lease *lease)
{
    for (size_t i = 0; i < RENEWAL_CALLS_MAX; i++) {
        lfi_call_cancel(&lease->renewals[i].call);
    }
    lease->attempts = 0;
}

/* lease.c: moves the deadline, and the timers that lead up to it. */
void lfi_lease_count_from(struct lease *lease, int64_t sent_at);

/* lease.c: the lease is gone. One read tells whether a restore is the cause. */
void lfi_lease_check_for_restore(struct lease *lease, lf_loss likely_loss);

/* renewal.c: fires the lease's `renew` timer. */
void lfi_lease_attempt_renewal(struct timer *timer);

#endif
