/* Stands between the libraries and the calls by which they take memory, on every thread; see
 * local.mk. The harness and Check are linked the same way, so they must be spared. */
#ifndef TESTS_MEMORY_ALLOCATOR_H
#define TESTS_MEMORY_ALLOCATOR_H

#include <stdbool.h>

/* Lets `successes` allocations through, and fails the next `failures`. Only those count that are
 * made while it is armed. */
void allocator_plan(int successes, int failures);
void allocator_set_armed(bool armed);

/* For a moment with the harness, while the library's threads go on. */
void allocator_spare_this_thread(bool spared);

/* How many have failed under the present plan. */
int allocator_failures(void);

#endif
