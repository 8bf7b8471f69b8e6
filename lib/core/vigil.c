#include "core/vigil.h"

#include "core/state.h"

void lfi_vigil_end(struct core *core, struct queue *queue)
{
    lfi_watch_stop(core, &queue->watch);
    free(queue->sleep_key);
    queue->sleep_key = NULL;
    queue->vigil = VIGIL_NONE;
}

static void heard(struct core *core, struct watch *watch, const struct etcd_watch_reply *reply)
{
    struct queue *queue = CONTAINER_OF(watch, struct queue, watch);
    for (size_t i = 0; i < reply->event_count; i++) {
        const struct etcd_event *event = &reply->events[i];
        if (event->deleted && lfi_key_in_queue(event->kv.key, queue->name)) {
            lfi_view_delete(core, &queue->view, event->kv.key, event->kv.mod_revision);
        }
    }
    if (queue->vigil == VIGIL_SLEEP && reply->event_count > 0) {
        lfi_queue_want_read(core, queue);
    }
    lfi_queue_touch(core, queue);
}

static void follow(struct core *core, struct queue *queue)
{
    if (queue->vigil != VIGIL_FOLLOW) {
        lfi_vigil_end(core, queue);
        queue->vigil = VIGIL_FOLLOW;
        const struct span *span = &queue->scan.span;
        lfi_watch_start(core, &queue->watch,
                        (struct etcd_watch_request){span->start, span->end, true}, heard);
    }
}

/* Without memory, the periodic read is what wakes the waiter. */
static void sleep_on(struct core *core, struct queue *queue, struct bytes key)
{
    if (queue->vigil == VIGIL_SLEEP && bytes_equal(queue->watch.request.key, key)) {
        return;
    }
    lfi_vigil_end(core, queue);
    queue->sleep_key = bytes_duplicate(key);
    if (queue->sleep_key) {
        queue->vigil = VIGIL_SLEEP;
        const struct etcd_watch_request request = {.key = {queue->sleep_key, key.size},
                                                   .deletes_only = true};
        lfi_watch_start(core, &queue->watch, request, heard);
    }
}

/* Counts the keys of other clients that stand in the waiter's way, and finds the nearest. This
 * client's own need no watch: it is the one that removes them. */
static size_t count_obstacles(const struct queue *queue, const struct entry *waiter,
                              const struct entry **nearest)
{
    size_t count = 0;
    for (struct list *link = queue->view.entries.next; link != &waiter->link; link = link->next) {
        const struct entry *entry = CONTAINER_OF(link, struct entry, link);
        if (!entry->place &&
            (waiter->rule.mode == LF_MODE_COUNTED || !lfi_rules_mix(entry->rule, waiter->rule))) {
            *nearest = entry;
            count++;
        }
    }
    return count;
}

void lfi_vigil_choose(struct core *core, struct queue *queue, const struct entry *waiter,
                      bool guards_holder)
{
    if (guards_holder) {
        follow(core, queue);
        return;
    }
    /* A sleeper's view is old, so it chooses again only after its read. */
    if (queue->vigil == VIGIL_SLEEP && waiter && (queue->read_due || queue_reading(queue))) {
        return;
    }
    const struct entry *nearest = NULL;
    const size_t count = waiter ? count_obstacles(queue, waiter, &nearest) : 0;
    if (count == 0) {
        if (queue->vigil == VIGIL_SLEEP) {
            lfi_vigil_end(core, queue);
        }
    } else if (count <= FOLLOW_WITHIN || waiter->rule.mode == LF_MODE_COUNTED) {
        /* No one key has to go before a counted waiter's turn, so it cannot sleep on one. */
        follow(core, queue);
    } else {
        queue->crowded = true;
        sleep_on(core, queue, nearest->key);
    }
}

bool lfi_vigil_covers(const struct queue *queue, const struct entry *entry)
{
    return queue->vigil == VIGIL_FOLLOW && queue->watch.live && entry->seen >= queue->watch.from;
}

bool lfi_vigil_has_gap(const struct queue *queue)
{
    if (!queue->watch.live) {
        return false;
    }
    LIST_EACH (link, &queue->view.entries) {
        if (CONTAINER_OF(link, struct entry, link)->seen < queue->watch.from) {
            return true;
        }
    }
    return false;
}
