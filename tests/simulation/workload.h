/* Random callers of the core: workers, candidates, observers, and other lock clients. */
#ifndef SIMULATION_WORKLOAD_H
#define SIMULATION_WORKLOAD_H

#include "client.h"

/* Gives the clients work of a size and mix that is drawn too. None is begun after `until`. Returns
 * the time in which what is left then can be done, one hold after another. */
int64_t workload_start(struct client *const *clients, size_t client_count, int64_t until);

#endif
