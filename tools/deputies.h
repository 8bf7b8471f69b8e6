/* The supervisor's work for `shards`: it runs each shard's command in a deputy of its own. */
#ifndef LF_TOOLS_DEPUTIES_H
#define LF_TOOLS_DEPUTIES_H

#include "execution.h"

/* For a message's `shard`. */
#define EVERY_SHARD (-1)

/* The shared memory has a part for each shard, after the wrapper's own. */
static inline struct supervisor_memory *shard_memory(struct supervisor_memory *shared, int shard)
{
    return &shared[1 + shard];
}

/* Passes the wrapper's messages to the deputies, and sends it a shard's number, as an int, when
 * that tree is gone. Returns if the wrapper or a deputy has died, once every tree is dead. */
void deputies_serve(const struct execution_context *context);

#endif
