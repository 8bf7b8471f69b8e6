/* Timers in a pairing heap, which needs no allocation. Times are nanoseconds. */
#ifndef LF_CORE_TIMER_H
#define LF_CORE_TIMER_H

#include <stdbool.h>
#include <stdint.h>

#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

struct core;

/* Zeroed, with `fire` set, it is ready for use. */
struct timer {
    void (*fire)(struct core *core, struct timer *timer);
    int64_t due;
    uint64_t order; /* breaks ties; 0 while the timer is not armed */
    struct timer *child;
    struct timer *sibling;
    struct timer *back; /* the previous sibling, or else the parent */
};

struct timers {
    struct timer *root;
    uint64_t armings;
};

static inline bool timer_armed(const struct timer *timer)
{
    return timer->order != 0;
}

static inline int64_t min64(int64_t left, int64_t right)
{
    return left < right ? left : right;
}

static inline int64_t max64(int64_t left, int64_t right)
{
    return left > right ? left : right;
}

/* Replaces an earlier arming; NEVER only disarms. */
void lfi_timer_arm(struct timers *timers, struct timer *timer, int64_t due);
void lfi_timer_stop(struct timers *timers, struct timer *timer);

/* Disarms and returns the earliest timer that is due, or NULL. */
struct timer *lfi_timers_pop(struct timers *timers, int64_t now);
int64_t lfi_timers_next(const struct timers *timers);

#endif
