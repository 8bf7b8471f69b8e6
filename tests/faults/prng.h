/* Repeatable random numbers: Knuth's 64-bit linear congruential generator. */
#ifndef FAULTS_PRNG_H
#define FAULTS_PRNG_H

#include <stdint.h>

struct prng {
    uint64_t state;
};

/* From `low` to `high`, both included. */
static inline int64_t prng_between(struct prng *prng, int64_t low, int64_t high)
{
    prng->state = prng->state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return low + (int64_t)(prng->state >> 33) % (high - low + 1);
}

static inline int prng_below(struct prng *prng, int count)
{
    return (int)prng_between(prng, 0, count - 1);
}

/* Each stream of a seed has numbers of its own. */
static inline struct prng prng_seeded(uint64_t seed, uint64_t stream)
{
    const uint64_t mixed = (seed + (stream << 32)) * UINT64_C(0x9e3779b97f4a7c15);
    return (struct prng){mixed ^ (mixed >> 29)};
}

#endif
