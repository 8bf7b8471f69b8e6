/* The keys of a group of shards as etcd shows them: a read, then every event, and a read again from
 * time to time. It may trail or be wrong for a while, so only advice may rest on it.
 *
 *   <group>/members/...   the queue of the members
 *   <group>/<shard>/...   the queue of each shard, numbered in decimal from 0 */
#ifndef LF_CORE_RECIPES_ROSTER_H
#define LF_CORE_RECIPES_ROSTER_H

#include "core/conn/pager.h"
#include "core/conn/retry.h"
#include "core/conn/watch.h"
#include "core/lock/queue_entry.h"

#define MEMBERS_NAME "members"

struct roster {
    /* The user sets these before the start. Neither call may change the core. */
    struct conn *conn;
    int shard_count;
    int64_t poll_interval;
    void (*changed)(struct roster *roster);
    void (*refused)(struct roster *roster, const char *error); /* by etcd, with LF_EAUTH */

    /* Of queue_entry, oldest first and without stray keys: each shard's, then the members'. */
    struct list *queues;

    /* Private. */
    struct watch watch;
    struct pager pager;
    struct etcd_op range;
    struct retried_call read;
    struct timer timer;
    struct list scanned; /* by the read that is under way */
    struct list pending; /* events that came during that read */
    int64_t read_rev;    /* of the last read */
};

static inline const struct list *roster_members(const struct roster *roster)
{
    return &roster->queues[roster->shard_count];
}

/* Gives 0 or LF_ENOMEM. After a failure there is nothing to stop. */
int lfi_roster_start(struct roster *roster, struct bytes group, struct timers *timers);

/* It touches the transport, so only a run may call it. */
void lfi_roster_stop(struct roster *roster);

#endif
