/* Asks etcd who holds a lock, for operations that act on a token from any client. */
#ifndef LF_CORE_OPS_HOLDER_H
#define LF_CORE_OPS_HOLDER_H

#include "core/lock/scan.h"
#include "core/ops/operation.h"

struct holder_lookup;
typedef void (*lookup_done)(struct holder_lookup *lookup, int code, const char *error);

/* As an operation of its own, it gives the leader of `name` in `entry`, or LF_ENOTFOUND. */
struct holder_lookup {
    struct operation operation;
    const char *name;
    int64_t token;

    /* If set, a waiting entry matches too, and this runs with the queue before the lookup is done.
     */
    void (*inspect_queue)(struct holder_lookup *lookup, const struct list *entries);

    /* The admitted or stray entry whose create revision is the token, or else the oldest; NULL if
     * the queue is empty. The caller frees it. */
    struct queue_entry *entry;
    bool matches;

    /* Private. */
    struct scan scan;
    struct etcd_op range;
    bool wants_value_of_match;
    int scans;
    lookup_done done;
};

/* Reads the queue, and then the entry's value at the same revision. The value of an entry that
 * matches is read only on request. After a failure there is no entry. */
void lfi_holder_look_up(struct holder_lookup *lookup, bool wants_value_of_match, lookup_done done);

/* Ends the operation with LF_ESTALE, saying who holds. It frees the entry. */
void lfi_holder_refuse(struct holder_lookup *lookup);

/* Frees the entry. */
void lfi_holder_forget(struct holder_lookup *lookup);

void lfi_leader_start(struct operation *operation);

#endif
