/* A set of pids that needs no allocation, so that a tree which has used up the memory can still be
 * stopped. It takes 512 KiB: keep it in static storage. */
#ifndef LF_TOOLS_PID_SET_H
#define LF_TOOLS_PID_SET_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define PID_LIMIT (4 * 1024 * 1024) /* the kernel's PID_MAX_LIMIT */

struct pid_set {
    uint64_t bits[PID_LIMIT / 64];
};

static inline bool pid_set_contains(const struct pid_set *set, pid_t pid)
{
    return (set->bits[pid / 64] >> (pid % 64)) & 1;
}

static inline void pid_set_add(struct pid_set *set, pid_t pid)
{
    set->bits[pid / 64] |= UINT64_C(1) << (pid % 64);
}

static inline void pid_set_remove(struct pid_set *set, pid_t pid)
{
    set->bits[pid / 64] &= ~(UINT64_C(1) << (pid % 64));
}

/* The lowest pid in the set that is above `after`, or 0. */
static inline pid_t pid_set_next(const struct pid_set *set, pid_t after)
{
    for (pid_t pid = after + 1; pid < PID_LIMIT; pid += 64 - pid % 64) {
        const uint64_t rest = set->bits[pid / 64] >> (pid % 64);
        if (rest) {
            return pid + __builtin_ctzll(rest);
        }
    }
    return 0;
}

#endif
