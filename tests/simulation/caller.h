/* A caller's request for a lock, seen from outside the core: by its notices, by what it sends, and
 * by what lands in the store. It checks that each notice is in order and tells the truth. */
#ifndef SIMULATION_CALLER_H
#define SIMULATION_CALLER_H

#include "client.h"

#define CALLER_NAMES_MAX 4

struct caller_spec {
    const char *names[CALLER_NAMES_MAX]; /* the rest are NULL */
    struct lock_rule rule;
    int64_t timeout; /* 0 waits for ever, unless it is `trying` */
    bool trying;
    int64_t max_hold;
    bool campaign;
    bool notify_wanted;
    bool transferable;
    int64_t drain_time;
};

/* The keys that one txn puts for a caller. */
struct attempt {
    struct attempt *previous; /* of the same client */
    struct caller *maker;     /* its label is the value of the keys */
    struct caller *owner;     /* the maker, or one that a spare key was passed on to */
    bool granted;
    struct bytes keys[CALLER_NAMES_MAX];
    size_t key_count;
    const struct stored_lease *lease;
    int64_t seen_rev;             /* the highest that its client had seen when it sent the txn */
    int64_t created;              /* 0 until the txn lands */
    const struct change *removal; /* the first deletion of one of them */
    size_t removed_count;
    bool makes_room; /* a transfer has told it to */
    bool moved;      /* by a break */
    int64_t moved_at;
    int64_t busy_until; /* after that, its holder may go on until this deadline, on its clock */
};

struct hold {
    struct caller *caller;
    const struct attempt *attempt;
    int64_t token;
    int64_t deadline; /* this and the limits are on the client's clock */
    int64_t limit;
    int64_t limit_asked;
    bool at_risk;
    bool draining;
    bool drained;
    bool seen_expired;
    bool ended;
};

struct caller {
    struct owner owner;
    struct list link;
    struct client *client;
    const char *label;
    struct caller_spec spec;
    size_t name_count;
    struct request *request; /* NULL once it is over */

    struct attempt *attempt; /* the latest */
    struct hold *hold;       /* from the grant to the notice of its end */
    bool ignores_deadline; /* does not look at its deadline, so a late renewal may still move it */
    bool had_company;
    bool announced;
    bool displaced; /* it had a reason to join again at the back */
    const struct caller *overtaken_by;
    bool canceled;
    bool released;
    int64_t asked_at; /* as told to the core */
    int64_t timeout_at;
    int64_t due_by; /* on the client's clock, less its pauses */

    unsigned grants;
    unsigned losses;
    unsigned wanted; /* times that it was told so */
    lf_loss loss;
    int code;

    /* Hears of grants and of the end. It must not call the core. May be NULL. */
    void (*changed)(struct caller *caller);
    void *user;
};

void callers_reset(void);

/* The client must be open. Without memory, the caller is over at once. */
struct caller *caller_start(struct client *client, const struct caller_spec *spec);

/* These do nothing to a caller that is over. */
void caller_cancel(struct caller *caller);
void caller_release(struct caller *caller);
void caller_abandon(struct caller *caller);
void caller_extend(struct caller *caller, int64_t max_hold);

/* The caller that a queue key's value names, or NULL. */
struct caller *caller_of_value(struct bytes value);

/* What lf_lock_held would say now. NULL is no hold. */
bool hold_valid(const struct hold *hold);

/* Notes which spare keys the client has passed on. */
void callers_follow_keys(struct client *client);

/* The attempt that put this key, or that may have if `create_rev` is 0; else NULL. */
struct attempt *attempt_of(const struct etcd_kv *kv, int64_t create_rev);

/* For host.inspect. */
void callers_inspect(struct host *host, const struct etcd_request *request,
                     struct delivery *delivery);

#endif
