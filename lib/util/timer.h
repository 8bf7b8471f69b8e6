/* Timers in a pairing heap, which needs no allocation. Times are nanoseconds. */
#ifndef LF_UTIL_TIMER_H
#define LF_UTIL_TIMER_H

#include <stdbool.h>
#include <stdint.h>

#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

/* The time as its owner last set it, and the timers that wait for a later one. */
struct timers {
    int64_t now;
    struct timer *root;
    uint64_t armings;
};

struct timer {
    struct timers *timers;
    void (*fire)(struct timer *timer);
    int64_t due;
    uint64_t order; /* breaks ties; 0 while the timer is not armed */
    struct timer *child;
    struct timer *sibling;
    struct timer *back; /* the previous sibling, or else the parent */
};

static inline int64_t min64(int64_t left, int64_t right)
{
    return left < right ? left : right;
}

static inline int64_t max64(int64_t left, int64_t right)
{
    return left > right ? left : right;
}

static inline int64_t time_after(const struct timers *timers, int64_t delay)
{
    return delay == NEVER ? NEVER : timers->now + delay;
}

static inline struct timer timer_of(struct timers *timers, void (*fire)(struct timer *))
{
    return (struct timer){.timers = timers, .fire = fire};
}

static inline bool timer_armed(const struct timer *timer)
{
    return timer->order != 0;
}

/* Replaces an earlier arming; NEVER only stops the timer. */
void lfi_timer_arm_at(struct timer *timer, int64_t due);

/* Harmless on a timer that is not armed, or is zeroed. */
void lfi_timer_stop(struct timer *timer);

static inline void timer_arm_in(struct timer *timer, int64_t delay)
{
    lfi_timer_arm_at(timer, time_after(timer->timers, delay));
}

/* Never postpones an armed timer. */
static inline void timer_arm_within(struct timer *timer, int64_t delay)
{
    if (!timer_armed(timer) || timer->due > timer->timers->now + delay) {
        timer_arm_in(timer, delay);
    }
}

/* Stops and returns the earliest timer that is due, or NULL. */
struct timer *lfi_timers_pop(struct timers *timers);
int64_t lfi_timers_next(const struct timers *timers);

#endif
