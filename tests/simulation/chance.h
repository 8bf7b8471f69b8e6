/* The one source of randomness. Draw at most once in an expression: compilers differ in the order
 * of evaluation, and a seed must mean the same to all of them. */
#ifndef SIMULATION_CHANCE_H
#define SIMULATION_CHANCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void chance_seed(uint64_t seed);
uint64_t chance_bits(void);
size_t chance_below(size_t bound);
bool chance_percent(int percent);

/* Both include their bounds. The second makes each order of magnitude as likely as another. */
int64_t chance_between(int64_t low, int64_t high);
int64_t chance_spread(int64_t low, int64_t high);

#endif
