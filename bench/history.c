#include "history.h"

#include "common.h"
#include "harness/support.h"

#include <inttypes.h>

void history_add(struct history *history, struct hold hold)
{
    history->holds = with_room(history->holds, history->count, sizeof hold);
    history->holds[history->count++] = hold;
}

void history_free(struct history *history)
{
    free(history->holds);
    *history = (struct history){0};
}

static int by_lock_and_time(const void *left, const void *right)
{
    const struct hold *a = left;
    const struct hold *b = right;
    const int64_t difference = a->lock != b->lock ? a->lock - b->lock : a->began_ns - b->began_ns;
    return (difference > 0) - (difference < 0);
}

static const struct hold *predecessor(const struct history *history, size_t index)
{
    const struct hold *holds = history->holds;
    return index > 0 && holds[index - 1].lock == holds[index].lock ? &holds[index - 1] : NULL;
}

static const char *hold_text(const struct hold *hold)
{
    return format_text("thread %" PRId64 " with token %" PRId64 " from %" PRId64 " to %" PRId64
                       " ns",
                       hold->thread, hold->token, hold->began_ns, hold->ended_ns);
}

const char *history_check(struct history *history, bool has_tokens)
{
    qsort(history->holds, history->count, sizeof *history->holds, by_lock_and_time);
    for (size_t i = 0; i < history->count; i++) {
        const struct hold *hold = &history->holds[i];
        const struct hold *before = predecessor(history, i);
        if (before && hold->began_ns < before->ended_ns) {
            return format_text("two holds overlap: %s, and %s", hold_text(before), hold_text(hold));
        }
        if (before && has_tokens && hold->token <= before->token) {
            return format_text("a token does not rise: %s, then %s", hold_text(before),
                               hold_text(hold));
        }
    }
    return NULL;
}

static bool began_in(const struct hold *hold, struct window window)
{
    return hold->began_ns >= window.from_ns && hold->began_ns < window.to_ns;
}

size_t history_turns(const struct history *history, struct window window, int64_t thread)
{
    size_t turns = 0;
    for (size_t i = 0; i < history->count; i++) {
        const struct hold *hold = &history->holds[i];
        turns += began_in(hold, window) && (thread < 0 || hold->thread == thread);
    }
    return turns;
}

void history_gaps(const struct history *history, struct window window, struct series *gaps_ms)
{
    for (size_t i = 0; i < history->count; i++) {
        const struct hold *hold = &history->holds[i];
        const struct hold *before = predecessor(history, i);
        if (before && began_in(hold, window)) {
            series_add(gaps_ms, (double)(hold->began_ns - before->ended_ns) / (double)NS_PER_MS);
        }
    }
}
