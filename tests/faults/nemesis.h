#ifndef FAULTS_NEMESIS_H
#define FAULTS_NEMESIS_H

#include "testbed.h"

/* Injects faults in phases, with a recovery after each, for about that long. Call it once, on the
 * main thread. */
void nemesis_run(struct testbed *chosen, int64_t duration_ms);

#endif
