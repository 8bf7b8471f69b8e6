#include "analysis.h"

#include "harness/support.h"

#include <stdlib.h>

static int compare(int64_t one, int64_t other)
{
    return (one > other) - (one < other);
}

static int compare_holds(const void *one, const void *other)
{
    const struct history_event *a = ((const struct hold_span *)one)->first;
    const struct history_event *b = ((const struct hold_span *)other)->first;
    return a->store != b->store ? compare(a->store, b->store) : compare(a->token, b->token);
}

static int compare_writes(const void *one, const void *other)
{
    return compare(((const struct traced_write *)one)->attempt->value,
                   ((const struct traced_write *)other)->attempt->value);
}

struct traced_write *analysis_find_write(const struct analysis *analysis, enum store_id store,
                                         int64_t value)
{
    const struct traced_write key = {.attempt = &(struct history_event){.value = value}};
    struct traced_write *found =
        bsearch(&key, analysis->writes, analysis->write_count, sizeof key, compare_writes);
    return found && found->attempt->store == store ? found : NULL;
}

bool analysis_is_lost(const struct analysis *analysis, const struct traced_write *write)
{
    return analysis->finals[write->attempt->store] && write->result &&
           write->result->kind == EVENT_WRITTEN && !write->kept;
}

/* What an actor has begun and not ended. */
struct open_spans {
    struct hold_span *holds[STORES];
    struct traced_write *write;
    struct fault_span *fault;
    struct fault_span *link_fault;
};

static void follow_hold(struct analysis *analysis, struct hold_span **current,
                        const struct history_event *event)
{
    struct hold_span *hold = *current && (*current)->first->token == event->token ? *current : NULL;
    if (event->kind == EVENT_RELEASE) {
        if (hold && event->at_ms < hold->end_ms) {
            hold->end_ms = event->at_ms;
        }
        *current = NULL;
    } else if (!hold) {
        *current = &analysis->holds[analysis->hold_count++];
        **current = (struct hold_span){event, event->until_ms};
    } else if (event->until_ms > event->at_ms && event->until_ms > hold->end_ms) {
        hold->end_ms = event->until_ms;
    }
}

static void follow_fault(struct analysis *analysis, struct fault_span **current,
                         const struct history_event *event)
{
    if (event->kind == EVENT_FAULT || event->kind == EVENT_LINK_FAULT) {
        *current = &analysis->faults[analysis->fault_count++];
        **current = (struct fault_span){event, analysis->end_ms};
    } else if (*current) {
        (*current)->end_ms = event->at_ms;
    }
}

static void follow(struct analysis *analysis, struct open_spans *pending,
                   const struct history_event *event)
{
    switch (event->kind) {
    case EVENT_BEGIN:
        analysis->title = event->note;
        break;
    case EVENT_HOLDS:
    case EVENT_RELEASE:
        follow_hold(analysis, &pending->holds[event->store], event);
        break;
    case EVENT_TRY:
        pending->write = &analysis->writes[analysis->write_count++];
        pending->write->attempt = event;
        break;
    case EVENT_WRITTEN:
    case EVENT_REFUSED:
    case EVENT_UNKNOWN:
        if (pending->write && pending->write->attempt->value == event->value) {
            pending->write->result = event;
        }
        break;
    case EVENT_FAULT:
    case EVENT_HEAL:
        follow_fault(analysis, &pending->fault, event);
        break;
    case EVENT_LINK_FAULT:
    case EVENT_LINK_HEAL:
        follow_fault(analysis, &pending->link_fault, event);
        break;
    case EVENT_FINAL:
        analysis->finals[event->store] = event;
        break;
    default:
        break;
    }
}

static void trace_ancestors(const struct analysis *analysis, const struct history_event *final)
{
    struct traced_write *write = analysis_find_write(analysis, final->store, final->value);
    while (write && !write->kept) {
        write->kept = true;
        write = analysis_find_write(analysis, final->store, write->attempt->previous);
    }
}

const struct analysis *analysis_read(const char *path)
{
    struct analysis *analysis = harness_alloc(sizeof *analysis);
    analysis->history = history_read(path, 0);
    const struct history_event *events = analysis->history.events;
    const size_t count = analysis->history.count;
    if (count == 0 || events[0].kind != EVENT_BEGIN) {
        harness_fail("%s is not the history of a fault run", path);
    }
    analysis->begin_ms = events[0].at_ms;
    analysis->end_ms = events[count - 1].at_ms;
    analysis->holds = harness_alloc(count * sizeof *analysis->holds);
    analysis->writes = harness_alloc(count * sizeof *analysis->writes);
    analysis->faults = harness_alloc(count * sizeof *analysis->faults);

    struct open_spans pending[ACTOR_RUN + 1] = {0};
    for (size_t i = 0; i < count; i++) {
        follow(analysis, &pending[events[i].actor], &events[i]);
    }
    qsort(analysis->holds, analysis->hold_count, sizeof *analysis->holds, compare_holds);
    qsort(analysis->writes, analysis->write_count, sizeof *analysis->writes, compare_writes);
    for (enum store_id store = 0; store < STORES; store++) {
        if (analysis->finals[store]) {
            trace_ancestors(analysis, analysis->finals[store]);
        }
    }
    return analysis;
}
