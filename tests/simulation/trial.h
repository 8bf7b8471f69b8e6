/* The random run that a seed stands for. */
#ifndef SIMULATION_TRIAL_H
#define SIMULATION_TRIAL_H

#include <stdint.h>

/* Gives the rule that the run broke, or NULL. */
const char *trial_run(uint64_t seed);

#endif
