/* A client's membership of a group that shares out shards.
 *
 * Each shard is an exclusive lock, and that alone keeps two members from owning it. Membership is a
 * counted lock with a permit for each shard. A taker joins a shard's queue first, and only then is
 * the holder asked to give it up. */
#ifndef LF_CORE_RECIPES_GROUP_H
#define LF_CORE_RECIPES_GROUP_H

#include "core/lock/locks.h"
#include "util/list.h"

#define WHOLE_GROUP (-1)

/* The longest that a lock's name is past its group's. */
#define GROUP_SUFFIX_MAX (sizeof "/members" - 1)

struct group;

/* These run in the middle of a step, so they must not change the core. */
struct group_owner {
    /* For a shard: ACQUIRED, WANTED once for a hold, AT_RISK, SAFE and LOST. For the WHOLE_GROUP:
     * WAITING, which asks for lfi_group_proceed; and RELEASED or FAILED, which is the last. */
    void (*notify)(struct group_owner *owner, int shard, const struct notice *notice);

    /* As that of struct owner. */
    bool (*move_deadline)(struct group_owner *owner, int shard, int64_t deadline);
};

/* ---- For the wiring ---- */

struct groups {
    struct conn *conn;
    struct lease *lease;
    struct locks *locks;
    struct timers *timers;
    struct list all;
};

/* Makes each member leave, and end with that failure. */
void lfi_groups_fail(struct groups *groups, int code, const char *cause);

/* Ends every group and its holds at once, with LF_ECANCELED. */
void lfi_groups_close(struct groups *groups);

/* ---- A member ---- */

struct group_spec {
    const char *name;
    int shard_count;
    struct bytes value; /* of the member's key */
    struct group_owner *owner;
};

/* Gives 0, LF_ENOMEM, or LF_EINVAL if the client is a member already. The group lives until it is
 * abandoned, or a notice says `last`. */
int lfi_group_join(struct groups *groups, const struct group_spec *spec, struct group **out);

/* Lets it take the shards that are due, with that value. An owner that is stuck never calls this,
 * and so gets no shards that it would not serve. */
void lfi_group_proceed(struct group *group, struct bytes value);

/* The owner's work under that token has stopped. Ends the hold, unless it has ended already. */
void lfi_group_release(struct group *group, int shard, int64_t token);

/* Asks for every shard to be given up. The last notice follows the last release. */
void lfi_group_leave(struct group *group);

/* Ends the membership and every hold, with no further notice. */
void lfi_group_abandon(struct group *group);

#endif
