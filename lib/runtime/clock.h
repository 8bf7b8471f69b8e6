/* The clock of every deadline. Unlike CLOCK_MONOTONIC, it counts a suspend. */
#ifndef LF_RUNTIME_CLOCK_H
#define LF_RUNTIME_CLOCK_H

#include "util/timer.h"

#include <time.h>

static inline int64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* For a timeout of the public API, where a negative one never ends. */
static inline int64_t clock_span(int timeout_ms)
{
    return timeout_ms < 0 ? NEVER : timeout_ms * MILLISECOND;
}

static inline int64_t clock_after(int64_t span)
{
    return span == NEVER ? NEVER : clock_now() + span;
}

#endif
