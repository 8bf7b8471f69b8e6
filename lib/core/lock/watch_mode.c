#include "core/lock/watch_mode.h"

#include "core/lock/internal.h"
#include "core/lock/key_check.h"
#include "core/lock/keyset_check.h"

/* A distant waiter is in no hurry to check a gap or to poll, and is often woken before that. */
#define DISTANT_GAP_DELAY (250 * MILLISECOND)
#define DISTANT_POLL_FACTOR 3

/* A poll checks this client's oldest key, and the nearest in its way. */
#define POLLED_KEYS_MAX 2

static void take_put(struct queue *queue, const struct etcd_kv *kv)
{
    if (kv->create_revision == kv->mod_revision) {
        queue->read_due |= queue->looks_for_waiters;
        return;
    }
    const struct queue_entry *entry = lfi_cache_find(&queue->cache, kv);
    if (entry && entry_request(entry) && kv->lease != entry->own->keyset->lease) {
        lfi_keyset_moved(entry->own->keyset);
    }
}

static void take_events(struct watch *watch, const struct etcd_watch_reply *reply)
{
    struct queue *queue = CONTAINER_OF(watch, struct queue, watch);
    for (size_t i = 0; i < reply->event_count; i++) {
        const struct etcd_event *event = &reply->events[i];
        if (!lfi_key_in_queue(event->kv.key, queue->name)) {
            continue;
        }
        if (event->deleted) {
            lfi_cache_delete(&queue->cache, event->kv.key, event->kv.mod_revision);
        } else {
            take_put(queue, &event->kv);
        }
    }
    if (queue->watch_mode == WATCH_ONE_KEY && reply->event_count > 0) {
        lfi_queue_want_read(queue);
    }
    lfi_queue_touch(queue);
}

/* A holder needs the puts too: they show a break, and those who join behind it. */
static void watch_queue(struct queue *queue, bool with_puts)
{
    if (queue->watch_mode != WATCH_QUEUE || (with_puts && queue->watch.request.deletes_only)) {
        lfi_queue_stop_watching(queue);
        queue->watch_mode = WATCH_QUEUE;
        const struct pager *range = &queue->scan.pager;
        const struct etcd_watch_request request = {
            .key = range->start, .range_end = range->end, .deletes_only = !with_puts};
        lfi_watch_start(queue->locks->conn, &queue->watch, request, take_events);
    }
}

/* Without memory, the periodic read is what wakes the waiter. */
static void watch_one_key(struct queue *queue, struct bytes key)
{
    if (queue->watch_mode == WATCH_ONE_KEY && bytes_equal(queue->watch.request.key, key)) {
        return;
    }
    lfi_queue_stop_watching(queue);
    queue->watched_key = bytes_duplicate(key);
    if (queue->watched_key) {
        queue->watch_mode = WATCH_ONE_KEY;
        const struct etcd_watch_request request = {.key = {queue->watched_key, key.size},
                                                   .deletes_only = true};
        lfi_watch_start(queue->locks->conn, &queue->watch, request, take_events);
    }
}

/* Counts the keys of other clients that stand in the waiter's way, and finds the nearest. This
 * client's own need no watch: it is the one that removes them. */
static size_t count_obstacles(const struct queue *queue, const struct queue_entry *waiter,
                              const struct queue_entry **nearest)
{
    size_t count = 0;
    for (struct list *link = queue->cache.entries.next; link != &waiter->link; link = link->next) {
        const struct queue_entry *entry = entry_at(link);
        if (!entry->own &&
            (waiter->rule.mode == LF_MODE_COUNTED || !lfi_rules_mix(entry->rule, waiter->rule))) {
            *nearest = entry;
            count++;
        }
    }
    return count;
}

bool lfi_watch_mode_choose(struct queue *queue, const struct queue_entry *waiter,
                           bool guards_holder)
{
    if (guards_holder) {
        watch_queue(queue, true);
        return false;
    }
    /* With a watch on one key the cache is old, so the next choice waits for the read. */
    if (queue->watch_mode == WATCH_ONE_KEY && waiter && (queue->read_due || queue_reading(queue))) {
        return false;
    }
    const struct queue_entry *nearest = NULL;
    const size_t count = waiter ? count_obstacles(queue, waiter, &nearest) : 0;
    if (count == 0) {
        if (queue->watch_mode == WATCH_ONE_KEY) {
            lfi_queue_stop_watching(queue);
        }
    } else if (count <= WATCH_QUEUE_WITHIN || waiter->rule.mode == LF_MODE_COUNTED) {
        /* Any of the keys ahead of a counted waiter may be the one whose end admits it. */
        watch_queue(queue, false);
    } else {
        queue->is_long = true;
        watch_one_key(queue, nearest->key);
    }
    return count > 1 && waiter->rule.mode != LF_MODE_COUNTED &&
           nearest->rule.mode == LF_MODE_EXCLUSIVE;
}

/* Whether a watched key may have gone between its last read and the start of the watch. */
static bool has_gap(const struct queue *queue)
{
    if (!queue->watch.live) {
        return false;
    }
    LIST_EACH (link, &queue->cache.entries) {
        const struct queue_entry *entry = entry_at(link);
        if (entry->seen_rev < queue->watch.from_rev &&
            (queue->watch_mode == WATCH_QUEUE ||
             bytes_equal(entry->key, queue->watch.request.key))) {
            return true;
        }
    }
    return false;
}

static void take_check(void *context, const struct etcd_reply *reply)
{
    struct queue *queue = context;
    lfi_key_check_free(queue->check);
    queue->check = NULL;
    queue->read_due |= !reply;
    for (size_t i = 0; reply && i < reply->result_count; i++) {
        const struct etcd_op_result *range = &reply->results[i];
        queue->read_due |= range->kv_count == 0 ||
                           !lfi_cache_confirm(&queue->cache, range->kvs, reply->header.revision);
    }
    lfi_queue_touch(queue);
}

/* Picks the keys whose end would matter: this client's oldest, and the nearest in its way. Gives 0
 * if more would, so that only a read of the whole queue will do. */
static size_t pick_keys(const struct queue *queue, const struct queue_entry *keys[POLLED_KEYS_MAX])
{
    keys[0] = NULL;
    LIST_EACH (link, &queue->cache.entries) {
        const struct queue_entry *entry = entry_at(link);
        if (entry_request(entry) && (keys[0] || entry->rule.mode == LF_MODE_COUNTED)) {
            return 0;
        }
        keys[0] = entry_request(entry) ? entry : keys[0];
    }
    if (!keys[0]) {
        return 0;
    }
    return count_obstacles(queue, keys[0], &keys[1]) > 0 ? 2 : 1;
}

static void poll_queue(struct timer *timer)
{
    struct queue *queue = CONTAINER_OF(timer, struct queue, poll);
    const struct queue_entry *keys[POLLED_KEYS_MAX];
    const size_t count = queue->resting || queue->looks_for_waiters ? 0 : pick_keys(queue, keys);
    queue->resting = false;
    if (count == 1 && !has_gap(queue)) {
        lfi_queue_touch(queue); /* each renewal reads that key */
        return;
    }
    if (count > 0) {
        queue->check = lfi_key_check_start(queue->locks->conn, keys, count, take_check, queue);
    }
    queue->read_due |= !queue->check;
    lfi_queue_touch(queue);
}

static void poll_by(struct queue *queue, int64_t due)
{
    if (!timer_armed(&queue->poll)) {
        queue->poll = timer_of(queue->locks->timers, poll_queue);
    } else if (queue->poll.due <= due) {
        return;
    }
    lfi_timer_arm_at(&queue->poll, due);
}

void lfi_watch_mode_plan_poll(struct queue *queue, bool has_waiter)
{
    const struct locks *locks = queue->locks;
    const bool gap = has_gap(queue);
    queue->read_due |= gap && queue->watch_mode == WATCH_QUEUE;
    if (queue->check) {
        return;
    }
    const int64_t interval = !has_waiter ? lfi_lease_period(locks->lease)
                             : queue->distant_waiters && !queue->resting
                                 ? DISTANT_POLL_FACTOR * poll_interval(locks)
                                 : poll_interval(locks);
    poll_by(queue, poll_time(locks, interval));
    if (gap && queue->watch_mode == WATCH_ONE_KEY && !queue->resting) {
        poll_by(queue, time_after(locks->timers, DISTANT_GAP_DELAY));
    }
}
