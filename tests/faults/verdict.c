#include "verdict.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define FINDINGS_SHOWN 12 /* of each sort: losses and others */
#define SAMPLES_NEEDED 60

static const struct {
    const char *name;
    int64_t allowance;
} gauges[GAUGES] = {[GAUGE_RESIDENT_KB] = {"resident KiB", 1024},
                    [GAUGE_HEAP_KB] = {"heap KiB", 256},
                    [GAUGE_DESCRIPTORS] = {"descriptors", 4}};

struct trial {
    const struct story *story;
    struct verdict verdict;
};

__attribute__((format(printf, 4, 5))) static void
report(const struct trial *trial, int *count, const struct event *event, const char *format, ...)
{
    if (++*count > FINDINGS_SHOWN) {
        return;
    }
    printf("  ! %.3f s, %s: ", (double)(event->at_ms - trial->story->begin_ms) / 1000,
           actor_names[event->actor]);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

#define VIOLATION(trial, ...) report(trial, &(trial)->verdict.violations, __VA_ARGS__)

static void check_write(struct trial *trial, const struct write *write)
{
    const struct event *attempt = write->attempt;
    const char *store = store_names[attempt->store];
    const struct write *parent = story_write(trial->story, attempt->store, attempt->previous);
    if (story_lost(trial->story, write)) {
        report(trial, &trial->verdict.lost[attempt->store], attempt,
               "the %s lost an acknowledged write of token %" PRId64, store, attempt->token);
    }
    if (write->result && write->result->kind == EVENT_REFUSED) {
        trial->verdict.refused[attempt->store]++;
        if (write->kept) {
            VIOLATION(trial, attempt, "the %s kept a write that it had refused", store);
        }
    }
    if (!parent && attempt->previous != 0) {
        VIOLATION(trial, attempt, "read a value from the %s that nobody wrote", store);
    }
    if (parent && write->kept && attempt->token < parent->attempt->token) {
        VIOLATION(trial, attempt, "the %s took token %" PRId64 " after token %" PRId64, store,
                  attempt->token, parent->attempt->token);
    }
}

static void check_writes(struct trial *trial, enum store store)
{
    const struct story *story = trial->story;
    int written = 0;
    int unknown = 0;
    for (size_t i = 0; i < story->write_count; i++) {
        const struct write *write = &story->writes[i];
        if (write->attempt->store == store) {
            check_write(trial, write);
            written += write->result && write->result->kind == EVENT_WRITTEN;
            unknown += !write->result || write->result->kind == EVENT_UNKNOWN;
        }
    }
    const struct event *final = story->finals[store];
    if (!final) {
        VIOLATION(trial, story->history.events, "the history lacks the %s's final value",
                  store_names[store]);
    } else if (!story_write(story, store, final->value)) {
        VIOLATION(trial, final, "the %s ends with a value that nobody wrote", store_names[store]);
    }
    printf("  %s: %d writes acknowledged, %d lost, %d refused, %d of unknown outcome\n",
           store_names[store], written, trial->verdict.lost[store], trial->verdict.refused[store],
           unknown);
}

/* A leader of etcd that wakes from a freeze can confirm a renewal falsely, or revoke a sound lease.
 * Either shows within a TTL or so. */
static bool etcd_may_have_broken_its_word(const struct story *story, int64_t at_ms)
{
    for (size_t i = 0; i < story->fault_count; i++) {
        const struct event *onset = story->faults[i].onset;
        if (onset->kind == EVENT_FAULT && onset->actor >= WORKERS &&
            strcmp(onset->note, "frozen") == 0 && at_ms >= onset->at_ms &&
            at_ms <= story->faults[i].end_ms + 2 * TTL_MS) {
            return true;
        }
    }
    return false;
}

/* In the order of their tokens, each hold must begin after all before it have ended. */
static void check_holds(struct trial *trial)
{
    const struct story *story = trial->story;
    const struct hold *latest[STORES] = {NULL};
    int excused = 0;
    for (size_t i = 0; i < story->hold_count; i++) {
        const struct hold *hold = &story->holds[i];
        const struct event *first = hold->first;
        const char *lock = store_names[first->store];
        if (i > 0 && hold[-1].first->store == first->store &&
            hold[-1].first->token == first->token) {
            VIOLATION(trial, first, "token %" PRId64 " of lock %s was granted twice", first->token,
                      lock);
        }
        if (hold->end_ms <= first->at_ms) {
            continue;
        }
        const struct hold *lower = latest[first->store];
        if (lower && first->at_ms < lower->end_ms) {
            if (etcd_may_have_broken_its_word(story, first->at_ms)) {
                excused++;
            } else {
                VIOLATION(trial, first,
                          "token %" PRId64 " held lock %s %" PRId64
                          " ms before the end of %s's token %" PRId64,
                          first->token, lock, lower->end_ms - first->at_ms,
                          actor_names[lower->first->actor], lower->first->token);
            }
        }
        if (!lower || hold->end_ms > lower->end_ms) {
            latest[first->store] = hold;
        }
    }
    printf("  holds: %zu, of which %d began early around the freeze of a member\n",
           story->hold_count, excused);
}

static void check_calm(struct trial *trial, const struct event *calm)
{
    const struct history *history = &trial->story->history;
    bool written[ACTOR_RUN + 1][STORES] = {{false}};
    for (const struct event *event = calm;
         event < history->events + history->count && event->kind != EVENT_STORM; event++) {
        if (event->kind == EVENT_WRITTEN) {
            written[event->actor][event->store] = true;
        }
    }
    for (int worker = 0; worker < WORKERS; worker++) {
        for (enum store store = 0; store < STORES; store++) {
            if (!written[worker][store]) {
                VIOLATION(trial, calm, "%s had no turn at the %s in this calm", actor_names[worker],
                          store_names[store]);
            }
        }
    }
}

static void check_calms_and_errors(struct trial *trial)
{
    const struct history *history = &trial->story->history;
    int calms = 0;
    for (size_t i = 0; i < history->count; i++) {
        const struct event *event = &history->events[i];
        if (event->kind == EVENT_CALM) {
            check_calm(trial, event);
            calms++;
        } else if (event->kind == EVENT_ERROR) {
            VIOLATION(trial, event, "%s", event->note);
        }
    }
    int on_workers = 0;
    int on_members = 0;
    int on_links = 0;
    for (size_t i = 0; i < trial->story->fault_count; i++) {
        const struct event *onset = trial->story->faults[i].onset;
        ++*(onset->kind == EVENT_LINK_FAULT ? &on_links
            : onset->actor < WORKERS        ? &on_workers
                                            : &on_members);
    }
    printf("  faults: %d on workers, %d on members, %d on client links; %d calms\n", on_workers,
           on_members, on_links, calms);
}

/* The lowest reading among the worker's samples `from` to `to`: a leak raises the floor, while
 * work in flight only makes peaks. */
static int64_t floor_of(const struct history *history, int worker, int gauge, int from, int to)
{
    int64_t lowest = INT64_MAX;
    int index = 0;
    for (size_t i = 0; i < history->count && index < to; i++) {
        const struct event *event = &history->events[i];
        if (event->kind == EVENT_SAMPLE && event->actor == worker && index++ >= from &&
            event->gauges[gauge] < lowest) {
            lowest = event->gauges[gauge];
        }
    }
    return lowest;
}

/* The first quarter of the samples is left out, because pools and caches fill in it. */
static void check_growth(struct trial *trial, int worker)
{
    const struct history *history = &trial->story->history;
    const struct event *last = NULL;
    int count = 0;
    for (size_t i = 0; i < history->count; i++) {
        if (history->events[i].kind == EVENT_SAMPLE && history->events[i].actor == worker) {
            last = &history->events[i];
            count++;
        }
    }
    if (count < SAMPLES_NEEDED) {
        printf("  %s: %d samples, too few to judge its growth\n", actor_names[worker], count);
        return;
    }
    for (int gauge = 0; gauge < GAUGES; gauge++) {
        const int64_t early = floor_of(history, worker, gauge, count / 4, count / 2);
        const int64_t late = floor_of(history, worker, gauge, count - count / 4, count);
        printf("  %s: %s %" PRId64 ", then %" PRId64 "\n", actor_names[worker], gauges[gauge].name,
               early, late);
        if (late - early > gauges[gauge].allowance) {
            VIOLATION(trial, last, "grew by %" PRId64 " %s", late - early, gauges[gauge].name);
        }
    }
}

struct verdict verdict_reach(const struct story *story)
{
    struct trial trial = {.story = story};
    for (enum store store = 0; store < STORES; store++) {
        check_writes(&trial, store);
    }
    check_holds(&trial);
    check_calms_and_errors(&trial);
    for (int worker = 0; worker < LONG_LIVED_WORKERS; worker++) {
        check_growth(&trial, worker);
    }
    printf("  in %" PRId64 " s: %d writes lost, %d other violations\n",
           (story->end_ms - story->begin_ms) / 1000,
           trial.verdict.lost[STORE_FILE] + trial.verdict.lost[STORE_TABLE],
           trial.verdict.violations);
    return trial.verdict;
}

bool verdict_is_clean(const struct verdict *verdict)
{
    return !verdict->lost[STORE_FILE] && !verdict->lost[STORE_TABLE] && !verdict->violations;
}
