/* Random faults. Each run draws which kinds it has, so that no kind always hides another. */
#ifndef SIMULATION_NEMESIS_H
#define SIMULATION_NEMESIS_H

#include "client.h"

/* Starts the clients. Unless the run is faultless, it also strikes until `until`. */
void nemesis_start(struct client *const *clients, size_t client_count, int64_t until);

#endif
