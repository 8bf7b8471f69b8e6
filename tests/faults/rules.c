#include "rules.h"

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

struct checker {
    const struct analysis *analysis;
    struct findings findings;
};

__attribute__((format(printf, 4, 5))) static void report(const struct checker *checker, int *count,
                                                         const struct history_event *event,
                                                         const char *format, ...)
{
    if (++*count > FINDINGS_SHOWN) {
        return;
    }
    printf("  ! %.3f s, %s: ", (double)(event->at_ms - checker->analysis->begin_ms) / 1000,
           actor_names[event->actor]);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

#define VIOLATION(checker, ...) report(checker, &(checker)->findings.violations, __VA_ARGS__)

static void check_write(struct checker *checker, const struct traced_write *write)
{
    const struct history_event *attempt = write->attempt;
    const char *store = store_names[attempt->store];
    const struct traced_write *parent =
        analysis_find_write(checker->analysis, attempt->store, attempt->previous);
    if (analysis_is_lost(checker->analysis, write)) {
        report(checker, &checker->findings.lost[attempt->store], attempt,
               "the %s lost an acknowledged write of token %" PRId64, store, attempt->token);
    }
    if (write->result && write->result->kind == EVENT_REFUSED) {
        checker->findings.refused[attempt->store]++;
        if (write->kept) {
            VIOLATION(checker, attempt, "the %s kept a write that it had refused", store);
        }
    }
    if (!parent && attempt->previous != 0) {
        VIOLATION(checker, attempt, "read a value from the %s that nobody wrote", store);
    }
    if (parent && write->kept && attempt->token < parent->attempt->token) {
        VIOLATION(checker, attempt, "the %s took token %" PRId64 " after token %" PRId64, store,
                  attempt->token, parent->attempt->token);
    }
}

static void check_writes(struct checker *checker, enum store_id store)
{
    const struct analysis *analysis = checker->analysis;
    int written = 0;
    int unknown = 0;
    for (size_t i = 0; i < analysis->write_count; i++) {
        const struct traced_write *write = &analysis->writes[i];
        if (write->attempt->store == store) {
            check_write(checker, write);
            written += write->result && write->result->kind == EVENT_WRITTEN;
            unknown += !write->result || write->result->kind == EVENT_UNKNOWN;
        }
    }
    const struct history_event *final = analysis->finals[store];
    if (!final) {
        VIOLATION(checker, analysis->history.events, "the history lacks the %s's final value",
                  store_names[store]);
    } else if (!analysis_find_write(analysis, store, final->value)) {
        VIOLATION(checker, final, "the %s ends with a value that nobody wrote", store_names[store]);
    }
    printf("  %s: %d writes acknowledged, %d lost, %d refused, %d of unknown outcome\n",
           store_names[store], written, checker->findings.lost[store],
           checker->findings.refused[store], unknown);
}

/* Before 3.4.31 and 3.5.13, a leader whose disk stalls goes on acting as one. */
static bool disk_stall_acts_as_freeze(const struct analysis *analysis)
{
    const char *etcd = strstr(analysis->title, "etcd 3.");
    return etcd && (strverscmp(etcd, "etcd 3.4.31") < 0 ||
                    (strverscmp(etcd, "etcd 3.5") >= 0 && strverscmp(etcd, "etcd 3.5.13") < 0));
}

/* A leader of etcd that wakes from a freeze can confirm a renewal falsely, or revoke a sound lease.
 * Either shows within a TTL or so. */
static bool etcd_may_have_ended_a_lease_early(const struct analysis *analysis, int64_t at_ms)
{
    for (size_t i = 0; i < analysis->fault_count; i++) {
        const struct history_event *onset = analysis->faults[i].onset;
        if (onset->kind == EVENT_FAULT && onset->actor >= WORKERS &&
            (strcmp(onset->note, "frozen") == 0 ||
             (strcmp(onset->note, "disk stalled") == 0 && disk_stall_acts_as_freeze(analysis))) &&
            at_ms >= onset->at_ms && at_ms <= analysis->faults[i].end_ms + 2 * TTL_MS) {
            return true;
        }
    }
    return false;
}

/* In the order of their tokens, each hold must begin after all before it have ended. */
static void check_holds(struct checker *checker)
{
    const struct analysis *analysis = checker->analysis;
    const struct hold_span *latest[STORES] = {NULL};
    int excused = 0;
    for (size_t i = 0; i < analysis->hold_count; i++) {
        const struct hold_span *hold = &analysis->holds[i];
        const struct history_event *first = hold->first;
        const char *lock = store_names[first->store];
        if (i > 0 && hold[-1].first->store == first->store &&
            hold[-1].first->token == first->token) {
            VIOLATION(checker, first, "token %" PRId64 " of lock %s was granted twice",
                      first->token, lock);
        }
        if (hold->end_ms <= first->at_ms) {
            continue;
        }
        const struct hold_span *lower = latest[first->store];
        if (lower && first->at_ms < lower->end_ms) {
            if (etcd_may_have_ended_a_lease_early(analysis, first->at_ms)) {
                excused++;
            } else {
                VIOLATION(checker, first,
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
           analysis->hold_count, excused);
}

static void check_recovery(struct checker *checker, const struct history_event *recovery)
{
    const struct fault_history *history = &checker->analysis->history;
    bool written[ACTOR_RUN + 1][STORES] = {{false}};
    for (const struct history_event *event = recovery;
         event < history->events + history->count && event->kind != EVENT_FAULT_PHASE; event++) {
        if (event->kind == EVENT_WRITTEN) {
            written[event->actor][event->store] = true;
        }
    }
    for (int worker = 0; worker < WORKERS; worker++) {
        for (enum store_id store = 0; store < STORES; store++) {
            if (!written[worker][store]) {
                VIOLATION(checker, recovery, "%s had no turn at the %s in this recovery",
                          actor_names[worker], store_names[store]);
            }
        }
    }
}

static void check_recoveries_and_errors(struct checker *checker)
{
    const struct fault_history *history = &checker->analysis->history;
    int recoveries = 0;
    for (size_t i = 0; i < history->count; i++) {
        const struct history_event *event = &history->events[i];
        if (event->kind == EVENT_RECOVERY) {
            check_recovery(checker, event);
            recoveries++;
        } else if (event->kind == EVENT_ERROR) {
            VIOLATION(checker, event, "%s", event->note);
        }
    }
    int on_workers = 0;
    int on_members = 0;
    int on_links = 0;
    for (size_t i = 0; i < checker->analysis->fault_count; i++) {
        const struct history_event *onset = checker->analysis->faults[i].onset;
        ++*(onset->kind == EVENT_LINK_FAULT ? &on_links
            : onset->actor < WORKERS        ? &on_workers
                                            : &on_members);
    }
    printf("  faults: %d on workers, %d on members, %d on client links; %d recoveries\n",
           on_workers, on_members, on_links, recoveries);
}

/* The lowest reading among the worker's samples `from` to `to`: a leak raises the floor, while
 * work in flight only makes peaks. */
static int64_t floor_of(const struct fault_history *history, int worker, int gauge, int from,
                        int to)
{
    int64_t lowest = INT64_MAX;
    int index = 0;
    for (size_t i = 0; i < history->count && index < to; i++) {
        const struct history_event *event = &history->events[i];
        if (event->kind == EVENT_SAMPLE && event->actor == worker && index++ >= from &&
            event->gauges[gauge] < lowest) {
            lowest = event->gauges[gauge];
        }
    }
    return lowest;
}

/* The first quarter of the samples is left out, because pools and caches fill in it. */
static void check_growth(struct checker *checker, int worker)
{
    const struct fault_history *history = &checker->analysis->history;
    const struct history_event *last = NULL;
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
            VIOLATION(checker, last, "grew by %" PRId64 " %s", late - early, gauges[gauge].name);
        }
    }
}

struct findings rules_check(const struct analysis *analysis)
{
    struct checker checker = {.analysis = analysis};
    for (enum store_id store = 0; store < STORES; store++) {
        check_writes(&checker, store);
    }
    check_holds(&checker);
    check_recoveries_and_errors(&checker);
    for (int worker = 0; worker < LONG_LIVED_WORKERS; worker++) {
        check_growth(&checker, worker);
    }
    printf("  in %" PRId64 " s: %d writes lost, %d other violations\n",
           (analysis->end_ms - analysis->begin_ms) / 1000,
           checker.findings.lost[STORE_FILE] + checker.findings.lost[STORE_TABLE],
           checker.findings.violations);
    return checker.findings;
}

bool findings_are_empty(const struct findings *findings)
{
    return !findings->lost[STORE_FILE] && !findings->lost[STORE_TABLE] && !findings->violations;
}
