/*
 * A real etcd cluster on loopback, which ends with the process that started it. $ETCD names the
 * server; etcdctl is taken from beside it, or else from PATH.
 *
 * A test that kills or restarts members, or uses peer proxies, starts its own cluster. Others may
 * share one from an unchecked fixture, each with lock names of its own.
 */
#ifndef HARNESS_CLUSTER_H
#define HARNESS_CLUSTER_H

#include "proxy.h"

#include <stdbool.h>
#include <sys/types.h>

#define CLUSTER_MEMBERS_MAX 3
#define CLUSTER_ROOT_PASSWORD "root-secret"

enum cluster_auth {
    CLUSTER_AUTH_OFF,
    CLUSTER_AUTH_SIMPLE, /* tokens that expire when idle */
    CLUSTER_AUTH_JWT     /* tokens with a fixed life, which go stale when a user or role changes */
};

/* All fields may be zero, and so may the pointer to them. */
struct cluster_options {
    int members;              /* 1 by default, or 3 */
    int election_ms;          /* 100 for one member and 500 for three, so that a TTL of 1 s holds */
    bool on_disk;             /* else in memory */
    bool tls;                 /* for clients; see cluster.cacert */
    bool client_certs;        /* required of clients; implies tls */
    enum cluster_auth auth;   /* with the user root and CLUSTER_ROOT_PASSWORD */
    int token_ttl_s;          /* 300 by default */
    bool gateway_off;         /* keys.h and cluster_leader do not work then; use cluster_etcdctl */
    bool ipv6;                /* clients connect to [::1] */
    bool peer_proxies;        /* needed by cluster_isolate */
    const char *const *flags; /* further flags for etcd: ARGV("--quota-backend-bytes=1000000") */
};

enum member_state {
    MEMBER_DOWN,
    MEMBER_RUNNING,
    MEMBER_FROZEN
};

struct cluster_member {
    const char *endpoint; /* http://127.0.0.1:port, or https, or [::1] */
    int port;
    pid_t pid;
    pid_t tracer; /* while its disk is delayed */
    enum member_state state;
    bool isolated;
    const char *log; /* the path of etcd's output */
    int peer_port;
    const char *peer_url;
    struct proxy *peer_proxy; /* carries what the other members send to this one */
};

/* Paths of PEM files. */
struct certificate {
    const char *cert;
    const char *key;
};

/* Tests read these fields, and never write them. */
struct cluster {
    struct cluster_options options;
    int size;
    struct cluster_member members[CLUSTER_MEMBERS_MAX];
    const char *endpoints;     /* of all members, with commas */
    const char *directory;     /* scratch space, which a test may use too */
    const char *cacert;        /* with tls: the authority behind all certificates */
    struct certificate client; /* with tls: a client certificate without a CN */
    struct certificate server;
    const char *const *flags; /* those that all members share */
    int identity;             /* changes with the cluster id */
};

/* Returns once every member serves requests. */
struct cluster *cluster_start(const struct cluster_options *options);

/* Kills all members, for a test that wants them gone before it ends. */
void cluster_stop(struct cluster *cluster);

/* ---- Faults. Members count from 0. ---- */

void cluster_freeze(struct cluster *cluster, int member);
void cluster_thaw(struct cluster *cluster, int member);
void cluster_kill(struct cluster *cluster, int member);

/* Kills the member if it is up, and starts it on the same ports and data. If a quorum is running,
 * it returns once the member serves requests. */
void cluster_restart(struct cluster *cluster, int member);

/* Cuts the member's raft traffic, both ways, while clients still reach it. */
void cluster_isolate(struct cluster *cluster, int member);
void cluster_rejoin(struct cluster *cluster, int member);

/* Delays each sync of the member's write-ahead log, or ends that with a delay of 0. It needs
 * strace, and gives false if this machine does not let that attach. The delay ends with the calling
 * thread. */
bool cluster_delay_disk(struct cluster *cluster, int member, int delay_ms);

/* Removes the member from the cluster, and adds a new one in its place, on other ports. */
void cluster_replace(struct cluster *cluster, int member);

/* Waits until the members that are running, and not isolated, agree on one of them. */
int cluster_leader(const struct cluster *cluster);

/* Saves a snapshot and gives its path. */
const char *cluster_snapshot(const struct cluster *cluster);

/* Kills all members and starts them from the snapshot, or empty if it is NULL. The cluster id stays
 * the same unless `new_id` is set. */
void cluster_restore(struct cluster *cluster, const char *snapshot, bool new_id);

/* ---- What etcd offers to put in front of a cluster, without TLS. Each gives its endpoint. ---- */

const char *cluster_start_grpc_proxy(const struct cluster *cluster);
const char *cluster_start_tcp_gateway(const struct cluster *cluster); /* `etcd gateway` */

/* ---- Credentials ---- */

/* A client certificate with that CN, or without one if it is NULL. */
struct certificate cluster_certificate(const struct cluster *cluster, const char *common_name);

/* Adds a user, and a role of the same name that may read and write under `prefix` alone. */
void cluster_add_user(const struct cluster *cluster, const char *name, const char *password,
                      const char *prefix);

/* ---- etcdctl, as root, on the members that are running ---- */

/* Runs it and gives its output: cluster_etcdctl(cluster, ARGV("get", "key")). It must succeed. */
const char *cluster_etcdctl(const struct cluster *cluster, const char *const *arguments);

/* The whole command line, for process_start or process_run. */
const char *const *cluster_etcdctl_argv(const struct cluster *cluster,
                                        const char *const *arguments);

/* Whether the member is running and not isolated. */
bool cluster_member_serves(const struct cluster *cluster, int member);

#endif
