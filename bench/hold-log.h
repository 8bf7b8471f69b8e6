/* The holds of one run: whether they were safe, and how they followed each other. */
#ifndef BENCH_HOLD_LOG_H
#define BENCH_HOLD_LOG_H

#include "series.h"

#include <stdbool.h>
#include <stdint.h>

struct timed_hold {
    int64_t lock;
    int64_t thread;
    int64_t token;
    int64_t asked_ns; /* when the acquire was called */
    int64_t began_ns;
    int64_t ended_ns;
};

/* Zeroed, it is empty. */
struct hold_log {
    struct timed_hold *holds;
    size_t count;
};

/* The part of a run that counts. */
struct time_window {
    int64_t from_ns;
    int64_t to_ns;
};

void hold_log_add(struct hold_log *log, struct timed_hold hold);
void hold_log_free(struct hold_log *log);

/* Sorts the holds, and describes the first overlap or token that does not rise; else NULL. */
const char *hold_log_check(struct hold_log *log, bool has_tokens);

/* When the first hold began. */
int64_t hold_log_first_ns(const struct hold_log *log);

/* How many holds began in the window: those of one thread, or of all if it is -1. */
size_t hold_log_turns(const struct hold_log *log, struct time_window window, int64_t thread);

/* For each of those, after the check: adds the milliseconds that its acquire took, and those for
 * which its lock had stood free. */
void hold_log_times(const struct hold_log *log, struct time_window window,
                    struct series *acquires_ms, struct series *gaps_ms);

#endif
