#include "chance.h"

static uint64_t state;

void chance_seed(uint64_t seed)
{
    state = seed;
    state = chance_bits(); /* so that neighbouring seeds share no run of values */
}

uint64_t chance_bits(void)
{
    uint64_t mixed = state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ (mixed >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    mixed = (mixed ^ (mixed >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return mixed ^ (mixed >> 32);
}

size_t chance_below(size_t bound)
{
    return (size_t)(chance_bits() % bound);
}

bool chance_percent(int percent)
{
    return percent > 0 && (int)chance_below(100) < percent;
}

int64_t chance_between(int64_t low, int64_t high)
{
    return low + (int64_t)(chance_bits() % (uint64_t)(high - low + 1));
}

int64_t chance_spread(int64_t low, int64_t high)
{
    int64_t doublings = 0;
    while (low << (doublings + 1) < high) {
        doublings++;
    }
    const int64_t from = low << chance_between(0, doublings);
    return chance_between(from, 2 * from < high ? 2 * from : high);
}
