/* A random run of a group of shards. */
#ifndef SIMULATION_SHARD_TRIAL_H
#define SIMULATION_SHARD_TRIAL_H

#include "client.h"

/* Members come and go on the clients for `duration`. Then the faults stop, and the group must
 * settle within `patience`, and write nothing more. */
void shard_trial_run(struct client *const *clients, size_t client_count, int64_t duration,
                     int64_t patience);

#endif
