#include "hold-log.h"

#include "common.h"
#include "harness/support.h"

#include <inttypes.h>

void hold_log_add(struct hold_log *log, struct timed_hold hold)
{
    log->holds = with_room(log->holds, log->count, sizeof hold);
    log->holds[log->count++] = hold;
}

void hold_log_free(struct hold_log *log)
{
    free(log->holds);
    *log = (struct hold_log){0};
}

static int by_lock_and_time(const void *left, const void *right)
{
    const struct timed_hold *a = left;
    const struct timed_hold *b = right;
    const int64_t difference = a->lock != b->lock ? a->lock - b->lock : a->began_ns - b->began_ns;
    return (difference > 0) - (difference < 0);
}

static const struct timed_hold *predecessor(const struct hold_log *log, size_t index)
{
    const struct timed_hold *holds = log->holds;
    return index > 0 && holds[index - 1].lock == holds[index].lock ? &holds[index - 1] : NULL;
}

static const char *hold_text(const struct timed_hold *hold)
{
    return format_text("thread %" PRId64 " with token %" PRId64 " from %" PRId64 " to %" PRId64
                       " ns",
                       hold->thread, hold->token, hold->began_ns, hold->ended_ns);
}

const char *hold_log_check(struct hold_log *log, bool has_tokens)
{
    qsort(log->holds, log->count, sizeof *log->holds, by_lock_and_time);
    for (size_t i = 0; i < log->count; i++) {
        const struct timed_hold *hold = &log->holds[i];
        const struct timed_hold *before = predecessor(log, i);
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

int64_t hold_log_first_ns(const struct hold_log *log)
{
    int64_t first = 0;
    for (size_t i = 0; i < log->count; i++) {
        if (i == 0 || log->holds[i].began_ns < first) {
            first = log->holds[i].began_ns;
        }
    }
    return first;
}

static bool began_in(const struct timed_hold *hold, struct time_window window)
{
    return hold->began_ns >= window.from_ns && hold->began_ns < window.to_ns;
}

size_t hold_log_turns(const struct hold_log *log, struct time_window window, int64_t thread)
{
    size_t turns = 0;
    for (size_t i = 0; i < log->count; i++) {
        const struct timed_hold *hold = &log->holds[i];
        turns += began_in(hold, window) && (thread < 0 || hold->thread == thread);
    }
    return turns;
}

void hold_log_times(const struct hold_log *log, struct time_window window,
                    struct series *acquires_ms, struct series *gaps_ms)
{
    for (size_t i = 0; i < log->count; i++) {
        const struct timed_hold *hold = &log->holds[i];
        const struct timed_hold *before = predecessor(log, i);
        if (!began_in(hold, window)) {
            continue;
        }
        series_add(acquires_ms, (double)(hold->began_ns - hold->asked_ns) / (double)NS_PER_MS);
        if (before) {
            series_add(gaps_ms, (double)(hold->began_ns - before->ended_ns) / (double)NS_PER_MS);
        }
    }
}
