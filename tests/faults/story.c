#include "story.h"

#include "harness/support.h"

#include <stdlib.h>

static int compare(int64_t one, int64_t other)
{
    return (one > other) - (one < other);
}

static int compare_holds(const void *one, const void *other)
{
    const struct event *a = ((const struct hold *)one)->first;
    const struct event *b = ((const struct hold *)other)->first;
    return a->store != b->store ? compare(a->store, b->store) : compare(a->token, b->token);
}

static int compare_writes(const void *one, const void *other)
{
    return compare(((const struct write *)one)->attempt->value,
                   ((const struct write *)other)->attempt->value);
}

struct write *story_write(const struct story *story, enum store store, int64_t value)
{
    const struct write key = {.attempt = &(struct event){.value = value}};
    struct write *found =
        bsearch(&key, story->writes, story->write_count, sizeof key, compare_writes);
    return found && found->attempt->store == store ? found : NULL;
}

bool story_lost(const struct story *story, const struct write *write)
{
    return story->finals[write->attempt->store] && write->result &&
           write->result->kind == EVENT_WRITTEN && !write->kept;
}

/* What an actor has begun and not ended. */
struct pending {
    struct hold *holds[STORES];
    struct write *write;
    struct fault *fault;
    struct fault *link_fault;
};

static void follow_hold(struct story *story, struct hold **current, const struct event *event)
{
    struct hold *hold = *current && (*current)->first->token == event->token ? *current : NULL;
    if (event->kind == EVENT_RELEASE) {
        if (hold && event->at_ms < hold->end_ms) {
            hold->end_ms = event->at_ms;
        }
        *current = NULL;
    } else if (!hold) {
        *current = &story->holds[story->hold_count++];
        **current = (struct hold){event, event->until_ms};
    } else if (event->until_ms > event->at_ms && event->until_ms > hold->end_ms) {
        hold->end_ms = event->until_ms;
    }
}

static void follow_fault(struct story *story, struct fault **current, const struct event *event)
{
    if (event->kind == EVENT_FAULT || event->kind == EVENT_LINK_FAULT) {
        *current = &story->faults[story->fault_count++];
        **current = (struct fault){event, story->end_ms};
    } else if (*current) {
        (*current)->end_ms = event->at_ms;
    }
}

static void follow(struct story *story, struct pending *pending, const struct event *event)
{
    switch (event->kind) {
    case EVENT_BEGIN:
        story->title = event->note;
        break;
    case EVENT_HOLDS:
    case EVENT_RELEASE:
        follow_hold(story, &pending->holds[event->store], event);
        break;
    case EVENT_TRY:
        pending->write = &story->writes[story->write_count++];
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
        follow_fault(story, &pending->fault, event);
        break;
    case EVENT_LINK_FAULT:
    case EVENT_LINK_HEAL:
        follow_fault(story, &pending->link_fault, event);
        break;
    case EVENT_FINAL:
        story->finals[event->store] = event;
        break;
    default:
        break;
    }
}

static void trace_ancestors(const struct story *story, const struct event *final)
{
    struct write *write = story_write(story, final->store, final->value);
    while (write && !write->kept) {
        write->kept = true;
        write = story_write(story, final->store, write->attempt->previous);
    }
}

const struct story *story_read(const char *path)
{
    struct story *story = harness_alloc(sizeof *story);
    story->history = history_read(path, 0);
    const struct event *events = story->history.events;
    const size_t count = story->history.count;
    if (count == 0 || events[0].kind != EVENT_BEGIN) {
        harness_fail("%s is not the history of a fault run", path);
    }
    story->begin_ms = events[0].at_ms;
    story->end_ms = events[count - 1].at_ms;
    story->holds = harness_alloc(count * sizeof *story->holds);
    story->writes = harness_alloc(count * sizeof *story->writes);
    story->faults = harness_alloc(count * sizeof *story->faults);

    struct pending pending[ACTOR_RUN + 1] = {0};
    for (size_t i = 0; i < count; i++) {
        follow(story, &pending[events[i].actor], &events[i]);
    }
    qsort(story->holds, story->hold_count, sizeof *story->holds, compare_holds);
    qsort(story->writes, story->write_count, sizeof *story->writes, compare_writes);
    for (enum store store = 0; store < STORES; store++) {
        if (story->finals[store]) {
            trace_ancestors(story, story->finals[store]);
        }
    }
    return story;
}
