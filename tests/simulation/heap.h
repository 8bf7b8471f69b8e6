/* Counts the core's allocations, and makes some fail. It needs the linker's --wrap. */
#ifndef SIMULATION_HEAP_H
#define SIMULATION_HEAP_H

#include <stdbool.h>

extern struct heap {
    bool in_core; /* other allocations pass untouched */
    int fail_percent;
    long blocks;
} heap;

#endif
