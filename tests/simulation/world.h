/* One run: the model, its clients and the referee, on one agenda. */
#ifndef SIMULATION_WORLD_H
#define SIMULATION_WORLD_H

#include "referee.h"

void world_begin(uint64_t seed);

/* A client under the referee's eye, not yet started. */
struct client *world_add_client(int64_t ttl_s);

/* Runs one action, unless none is due by `limit` or a rule is broken. */
bool world_step(int64_t limit);
void world_run_for(int64_t duration);

/* Stops every fault. Messages that are under way keep their delays. */
void world_heal(void);

/* These require what must happen once faults have stopped: that every caller is over within
 * `patience`; that ownerless keys go and observers catch up; that clients close in time. */
void world_finish_callers(int64_t patience);
void world_come_to_rest(void);
void world_close(void);

/* Frees the cores, and requires that they leave nothing behind. */
void world_end(void);

#endif
