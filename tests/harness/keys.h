/*
 * Looking at and changing etcd behind the library's back, as root, in a millisecond or two. A call
 * goes to a member that serves, and is repeated while the cluster has no leader. Any thread may
 * call.
 */
#ifndef HARNESS_KEYS_H
#define HARNESS_KEYS_H

#include "cluster.h"

#include <stddef.h>
#include <stdint.h>

struct stored_key {
    const char *key;
    const char *value; /* with a NUL after it */
    size_t value_size;
    int64_t create_revision;
    int64_t mod_revision;
    int64_t lease;
};

struct stored_keys {
    size_t count;
    const struct stored_key *at; /* the oldest first, as in a queue */
};

/* The keys that start with `prefix`; "" is all. A lock's queue is under "name/". */
struct stored_keys cluster_list(const struct cluster *cluster, const char *prefix);
int cluster_count(const struct cluster *cluster, const char *prefix);

/* NULL if there is no such key. */
const struct stored_key *cluster_get(const struct cluster *cluster, const char *key);

/* Gives the revision of the write. A lease of 0 is none. */
int64_t cluster_put(const struct cluster *cluster, const char *key, const char *value,
                    int64_t lease);

/* Whether there was such a key. */
bool cluster_delete(const struct cluster *cluster, const char *key);

/* Gives the lease's id. An id of 0 lets etcd choose. */
int64_t cluster_grant(const struct cluster *cluster, int64_t id, int64_t ttl_s);

/* Whether there was such a lease. */
bool cluster_revoke(const struct cluster *cluster, int64_t lease);

/* The whole seconds that a lease has left, or -1 if it is gone. */
int64_t cluster_lease_ttl(const struct cluster *cluster, int64_t lease);

int64_t cluster_revision(const struct cluster *cluster);
void cluster_compact(const struct cluster *cluster, int64_t revision);

/* It rises with every write that etcd applies, also with one that changes nothing. */
int64_t cluster_applied_index(const struct cluster *cluster);

/* Any other request to the gateway. Gives the reply's body, which may be an error. */
const char *cluster_post(const struct cluster *cluster, const char *path, const char *body);

#endif
