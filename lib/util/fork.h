/* Tells a forked child from the process that made an object. Unlike a pid, a page that the kernel
 * zeroes in the child costs no system call to check. Unlike a fork handler, it is not global. */
#ifndef LF_UTIL_FORK_H
#define LF_UTIL_FORK_H

#include <stdbool.h>

struct fork_detector {
    bool *is_parent;
};

/* A failure has its cause recorded. */
int lfi_fork_detector_init(struct fork_detector *detector);

/* Harmless on a zeroed detector. */
void lfi_fork_detector_clear(struct fork_detector *detector);

static inline bool has_forked(const struct fork_detector *detector)
{
    return !*detector->is_parent;
}

#endif
