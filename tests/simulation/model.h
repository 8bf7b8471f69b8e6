/* A model of an etcd cluster: members, terms, the life of leases, logins, and known misbehaviour.
 * Raft itself is left out: a write commits in one step, once a leader with a quorum gets it. */
#ifndef SIMULATION_MODEL_H
#define SIMULATION_MODEL_H

#include "store.h"

#define MODEL_MEMBERS_MAX 3
#define MODEL_FORBIDDEN_NAME "z" /* with logins, the user's role does not cover it */

enum member_condition {
    CONDITION_UP,
    CONDITION_KILLED,
    CONDITION_FROZEN,   /* takes requests, and serves them when it wakes */
    CONDITION_ISOLATED, /* from its peers; clients still reach it */
};

struct model_member {
    enum member_condition condition;
    int64_t since;
    int64_t until;
    unsigned life; /* changes when its connections break */

    /* A deposed leader acknowledges keepalives in its old term, and they renew nothing. */
    uint64_t deposed_in;
    int64_t deposed_until;
};

/* Set the first two groups of fields freely. */
extern struct model {
    size_t member_count;
    int64_t election_timeout;
    int64_t expiry_delay;
    bool wants_login;

    int stale_read_percent;
    int64_t revoke_race; /* for this long after a revoke, keepalives still succeed */
    int64_t full_until;
    int64_t denying_until;
    bool behind_grpc_proxy;
    bool proxy_lags;    /* it answers keepalives with old replies */
    int64_t slow_until; /* until then a write, a read or a login takes this long */
    int64_t slowness;
    int64_t overloaded_until; /* until then most writes are turned away */
    int64_t watch_cost;       /* watches are created one at a time, and each takes this long */
    unsigned token_generation;

    struct model_member members[MODEL_MEMBERS_MAX];
    struct model_member *leader;
    uint64_t term;
    uint64_t cluster_id;
    bool served_stale_read;
    int64_t creating_until; /* when the last watch in line will have been created */
} model;

void model_reset(void);

/* 0 if the member can answer now; else the time at which to ask again. */
int64_t model_busy_until(size_t index, enum etcd_method method);

/* How long an RPC that arrives now waits for the disk, or for the check of a password. */
int64_t model_service_time(enum etcd_method method);

/* Whether a member that is not busy takes the request or watch. If not, the reply says why. */
bool model_accepts(size_t member, const char *token, const struct etcd_request *request,
                   struct etcd_reply *reply);

/* The reply lives in the pool. */
struct etcd_reply model_serve(size_t member, const char *token, const struct etcd_request *request);
struct etcd_header model_header(size_t index);

/* Whether it has noticed that it has no leader, which ends its watches. */
bool model_leaderless(size_t index);

/* Does nothing to a member that is not up. */
void model_fail_member(size_t index, enum member_condition condition, int64_t duration);
void model_change_leader(void);

/* Restarts every member from the store's snapshot. */
void model_restore(bool new_cluster_id, int64_t bump);

/* Ends every fault. */
void model_heal(void);

#endif
