/* Decides what one member of a group should do about each shard. All members compute the same deal
 * from the same roster, so they seldom ask for the same shard.
 *
 * The oldest members have a quota of one more than the others. So a join lowers quotas only, and a
 * leave raises them only. Free shards go to those below their quota, and after them the shards of
 * those above it. */
#ifndef LF_CORE_RECIPES_SHARD_PLAN_H
#define LF_CORE_RECIPES_SHARD_PLAN_H

#include "core/recipes/roster.h"

enum shard_move {
    SHARD_STAY,
    SHARD_TAKE,     /* join its queue */
    SHARD_WITHDRAW, /* stop waiting for it */
    SHARD_GIVE_UP,  /* another member waits behind the hold */
};

/* What the member knows of its own request, which is newer than the roster. */
struct shard_claim {
    bool requested;
    int64_t token;        /* 0 unless it is held */
    enum shard_move move; /* the result */
};

struct shard_plan {
    const struct roster *roster;
    int64_t lease;              /* the member's */
    struct shard_claim *claims; /* one for each shard */

    /* So many times, the members who were dealt free shards have failed to take them. */
    int stalls;

    /* Results. */
    bool is_member;
    int free_count; /* shards that no member holds or waits for */
};

/* The number of shards that a member's key stands for. One permit is an exclusive lock. */
static inline int shard_count_of(const struct queue_entry *member)
{
    return member->rule.mode == LF_MODE_EXCLUSIVE ? 1 : member->rule.permits;
}

/* Gives 0 or LF_ENOMEM. */
int lfi_shard_plan(struct shard_plan *plan);

#endif
