#ifndef FAULTS_NEMESIS_H
#define FAULTS_NEMESIS_H

#include "stage.h"

/* Injects faults in storms, with a calm after each, for about that long. Call it once, on the main
 * thread. */
void nemesis_run(struct stage *chosen, int64_t duration_ms);

#endif
