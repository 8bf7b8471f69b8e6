/* The holds of one run: whether they were safe, and how they followed each other. */
#ifndef BENCH_HISTORY_H
#define BENCH_HISTORY_H

#include "series.h"

#include <stdbool.h>
#include <stdint.h>

struct hold {
    int64_t lock;
    int64_t thread;
    int64_t token;
    int64_t began_ns;
    int64_t ended_ns;
};

/* Zeroed, it is empty. */
struct history {
    struct hold *holds;
    size_t count;
};

/* The part of a run that counts. */
struct window {
    int64_t from_ns;
    int64_t to_ns;
};

void history_add(struct history *history, struct hold hold);
void history_free(struct history *history);

/* Sorts the holds, and describes the first overlap or token that does not rise; else NULL. */
const char *history_check(struct history *history, bool has_tokens);

/* How many holds began in the window: those of one thread, or of all if it is -1. */
size_t history_turns(const struct history *history, struct window window, int64_t thread);

/* After the check: adds the milliseconds for which a lock stood free before each of those. */
void history_gaps(const struct history *history, struct window window, struct series *gaps_ms);

#endif
