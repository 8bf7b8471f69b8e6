/* Repeatable random numbers: Knuth's 64-bit linear congruential generator. */
#ifndef FAULTS_DICE_H
#define FAULTS_DICE_H

#include <stdint.h>

struct dice {
    uint64_t state;
};

/* From `low` to `high`, both included. */
static inline int64_t dice_between(struct dice *dice, int64_t low, int64_t high)
{
    dice->state = dice->state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return low + (int64_t)(dice->state >> 33) % (high - low + 1);
}

static inline int dice_below(struct dice *dice, int count)
{
    return (int)dice_between(dice, 0, count - 1);
}

/* Each stream of a seed has numbers of its own. */
static inline struct dice dice_for(uint64_t seed, uint64_t stream)
{
    const uint64_t mixed = (seed + (stream << 32)) * UINT64_C(0x9e3779b97f4a7c15);
    return (struct dice){mixed ^ (mixed >> 29)};
}

#endif
