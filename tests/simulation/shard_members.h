/* The members of one group of shards. Each gain is checked: no two own a shard, and tokens rise. */
#ifndef SIMULATION_SHARD_MEMBERS_H
#define SIMULATION_SHARD_MEMBERS_H

#include "client.h"

#define GROUP_NAME "g"
#define GROUP_SHARDS_MAX 24

struct shard_hold {
    struct shard_member *member;
    int shard;
    int64_t token;
    int64_t deadline; /* by its client's clock; 0 once it has ended */
    bool asked;
};

struct shard_member {
    struct group_owner owner;
    struct shard_member *next;
    struct client *client;
    struct group *group; /* NULL while it is no member */
    bool stuck;          /* it renews its lease, but its loop never runs */
    int64_t drain_max;   /* from a request to give a shard up, to the release */
    int gains;
    struct shard_hold *holds[GROUP_SHARDS_MAX]; /* the latest of each shard, or NULL */
};

/* Call it after world_begin. */
void shard_members_reset(int shard_count);

struct shard_member *shard_member_new(struct client *client);

/* Its client must be open. */
void shard_member_join(struct shard_member *member);
void shard_member_leave(struct shard_member *member);
void shard_member_abandon(struct shard_member *member);

int shard_member_share(const struct shard_member *member);

/* Whether each shard has exactly one owner, who is not giving it up. */
bool shards_all_owned(void);

/* Whether, besides, no member has two shards more than another. */
bool shards_balanced(void);

#endif
