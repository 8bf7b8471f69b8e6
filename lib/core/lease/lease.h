/* The client's one lease, and the local deadline that every hold shares.
 *
 *   0           0.3 TTL          0.5 TTL            TTL - margin
 *   |-----------|--|--|--|--|--|-|--|--|--|--|--|--|
 *   last        attempts, each   at risk: holders  deadline: holds are lost
 *   confirmed   to the next      are told, and
 *   one sent    member           nothing is granted
 */
#ifndef LF_CORE_LEASE_LEASE_H
#define LF_CORE_LEASE_LEASE_H

#include "core/conn/conn.h"

/* Room for the key of any request. */
#define WITNESS_KEY_MAX (LF_NAME_MAX + 64)

struct lease;

enum lease_event_kind {
    LEASE_GRANTED,
    LEASE_REFUSED,       /* etcd refused to grant one: see `code` and `error` */
    LEASE_ALIVE,         /* etcd still had the lease after `time` */
    LEASE_RENEWED,       /* the deadline has moved; any witness stood on the lease after `time` */
    LEASE_SAFE_AGAIN,    /* likewise, and the lease is healthy again */
    LEASE_AT_RISK,       /* renewals are failing */
    LEASE_WITNESS_GONE,  /* the witness no longer stood at `revision` */
    LEASE_WITNESS_MOVED, /* it is on another lease */
    LEASE_ENDING,        /* it is gone, probably for `loss`; LEASE_LOST follows with the reason */
    LEASE_LOST,          /* see `loss`. The id is never used again. */
};

struct lease_event {
    enum lease_event_kind kind;
    lf_loss loss;
    int64_t time;
    int64_t revision;
    struct bytes witness_key;
    int64_t witness_create_rev;
    int code;
    const char *error; /* borrowed from the reply that is being handled */
};

/* The seed is for lease ids. For free(), once it is stopped. NULL without memory. */
struct lease *lfi_lease_new(struct conn *conn, int64_t ttl_s, uint64_t seed, struct timers *timers,
                            struct telemetry *telemetry);

/* Revokes the lease, and any whose grant is under way. */
void lfi_lease_close(struct lease *lease);

/* Revokes any lease in the background, until etcd answers or the client has closed. */
void lfi_lease_revoke(struct lease *lease, int64_t id);

/* Whether a close has nothing left to wait for. */
bool lfi_lease_closed(const struct lease *lease);

/* Drops all that is under way, and stops using the connection. */
void lfi_lease_stop(struct lease *lease);

/* Takes the next event. Drain them after every reply and every timer. */
bool lfi_lease_next_event(struct lease *lease, struct lease_event *event);

/* Asks etcd for a lease, unless there is one or it has been asked. The connection must be able to
 * send. */
void lfi_lease_ask(struct lease *lease);

/* 0 while there is none that new keys could use. */
int64_t lfi_lease_id(const struct lease *lease);

/* As etcd granted it; before that, as it is asked for. */
int64_t lfi_lease_ttl(const struct lease *lease);

/* The time between renewals. */
int64_t lfi_lease_period(const struct lease *lease);
int64_t lfi_lease_deadline(const struct lease *lease);

/* The deadline that a renewal sent at that time would give. */
int64_t lfi_lease_deadline_from(const struct lease *lease, int64_t sent_at);

/* Whether a hold that began now would have a useful time to run. */
bool lfi_lease_healthy(const struct lease *lease);

/* The witness is a key on the lease. A renewal counts only if it sees that key on the lease, with
 * that create revision. A create revision of 0 says that no key is on the lease. */
void lfi_lease_set_witness(struct lease *lease, struct bytes key, int64_t create_rev);

/* While nothing is held and no grant is near, keepalives go without the read that confirms them.
 * The lease is then not healthy, until the latest one is confirmed after all. */
void lfi_lease_defer_confirmation(struct lease *lease, bool deferring);

void lfi_lease_renew_now(struct lease *lease);

/* etcd has refused a write because it does not know the lease. */
void lfi_lease_report_gone(struct lease *lease);

/* Gives the lease up, and queues LEASE_LOST. */
void lfi_lease_lose(struct lease *lease, lf_loss reason);

#endif
