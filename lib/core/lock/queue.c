#include "core/lock/queue.h"

#include "core/lock/internal.h"
#include "core/lock/key_check.h"

/* An unused queue keeps its watch this long, so that a busy loop's next wait finds it open. */
#define LINGER (100 * MILLISECOND)

/* From this length on, a join reads only the keys that are new, where the rest is known. */
#define INCREMENTAL_FROM 4

struct queue *lfi_queue_find(const struct locks *locks, struct bytes name)
{
    return lfi_tree_find(&locks->queues.by_name, name);
}

void lfi_queue_touch(struct queue *queue)
{
    if (list_empty(&queue->unsettled_link)) {
        list_append(&queue->locks->queues.unsettled, &queue->unsettled_link);
    }
}

void lfi_queue_want_read(struct queue *queue)
{
    if (!queue->read_due) {
        queue->read_due = true;
        lfi_queue_touch(queue);
    }
}

void lfi_queue_stop_watching(struct queue *queue)
{
    lfi_watch_stop(&queue->watch);
    free(queue->watched_key);
    queue->watched_key = NULL;
    queue->watch_mode = WATCH_NOTHING;
}

void lfi_queue_set_distant(struct queue *queue, size_t waiters)
{
    queue->locks->requests.distant_count += waiters - queue->distant_waiters;
    queue->distant_waiters = waiters;
}

static void end_join_delay(struct timer *timer)
{
    lfi_queue_touch(CONTAINER_OF(timer, struct queue, join_delay));
}

static void reset(struct queue *queue)
{
    lfi_queue_stop_watching(queue);
    lfi_cache_reset(&queue->cache);
    lfi_scan_rewind(&queue->scan);
    lfi_key_check_free(queue->check);
    queue->check = NULL;
    list_remove(&queue->read_link);
    lfi_timer_stop(&queue->poll);
    lfi_timer_stop(&queue->join_delay);
    lfi_queue_set_distant(queue, 0);
    queue->in_flight = false;
    queue->notifies_holder = false;
    queue->looks_for_waiters = false;
    queue->read_due = false;
    queue->resting = false;
    if (queue->users > 0) {
        lfi_queue_touch(queue);
        return;
    }
    lfi_timer_stop(&queue->expiry);
    lfi_tree_remove(&queue->locks->queues.by_name, &queue->name);
    list_remove(&queue->link);
    list_remove(&queue->unsettled_link);
    lfi_scan_clear(&queue->scan);
    free(queue);
}

void lfi_queues_reset(struct locks *locks)
{
    LIST_EACH (link, &locks->queues.all) {
        reset(CONTAINER_OF(link, struct queue, link));
    }
}

static void expire(struct timer *timer)
{
    struct queue *queue = CONTAINER_OF(timer, struct queue, expiry);
    if (queue->in_flight) {
        timer_arm_in(timer, LINGER);
    } else {
        reset(queue);
    }
}

static struct queue *make(struct locks *locks, struct bytes name)
{
    struct queue *queue = calloc(1, sizeof *queue + name.size + 1);
    if (!queue) {
        return NULL;
    }
    queue->name = bytes_store(queue->name_storage, name);
    if (lfi_scan_init(&queue->scan, name) != 0 ||
        !lfi_tree_add(&locks->queues.by_name, &queue->name)) {
        lfi_scan_clear(&queue->scan);
        free(queue);
        return NULL;
    }
    queue->locks = locks;
    queue->expiry = timer_of(locks->timers, expire);
    queue->join_delay = timer_of(locks->timers, end_join_delay);
    lfi_cache_init(&queue->cache, &locks->keysets.vanished);
    list_init(&queue->link);
    list_init(&queue->unsettled_link);
    list_init(&queue->joiners);
    list_init(&queue->read_link);
    list_append(&locks->queues.all, &queue->link);
    return queue;
}

struct queue *lfi_queue_get(struct locks *locks, struct bytes name)
{
    struct queue *queue = lfi_queue_find(locks, name);
    if (!queue) {
        queue = make(locks, name);
    }
    if (queue && queue->users++ == 0) {
        lfi_timer_stop(&queue->expiry);
    }
    return queue;
}

void lfi_queue_put(struct queue *queue)
{
    if (--queue->users == 0) {
        lfi_timer_stop(&queue->poll);
        queue->resting = false;
        timer_arm_in(&queue->expiry, LINGER);
    }
}

/* Whether the client would hear of each key's deletion without reading it again. */
static bool worth_reading_only_new_keys(const struct queue *queue)
{
    size_t count = 0;
    LIST_EACH (link, &queue->cache.entries) {
        if (!entry_at(link)->own && !queue_watches(queue, entry_at(link))) {
            return false;
        }
        count++;
    }
    return count >= INCREMENTAL_FROM;
}

/* Keeps the replies of a hand-over small, however long the queue is. */
static void narrow_scan(struct queue *queue, bool joining)
{
    int64_t newest_own_rev = 0;
    bool shows_others = false;
    LIST_EACH (link, &queue->cache.entries) {
        const struct queue_entry *entry = entry_at(link);
        newest_own_rev = entry->own ? entry->create_rev : newest_own_rev;
        shows_others |= !entry->own;
    }
    if (!joining) {
        queue->scan.until_rev = queue->watch_mode == WATCH_ONE_KEY ? newest_own_rev : 0;
    } else if (!queue->read_due && queue->is_long && !shows_others) {
        /* The new key, and enough ahead of it to choose the watch mode. */
        queue->scan.newest = 1 + WATCH_QUEUE_WITHIN + 1;
    } else if (!queue->read_due && worth_reading_only_new_keys(queue)) {
        queue->scan.since_rev = queue->cache.complete_rev;
    }
}

struct etcd_op lfi_queue_read(struct queue *queue, bool joining)
{
    if (!scan_started(&queue->scan)) {
        /* A filtered or sorted range makes etcd load every nested key, whatever the limit. */
        if (!queue->has_nested_pages) {
            narrow_scan(queue, joining);
        }
        queue->is_long = queue->is_long && !joining;
        queue->read_due = false;
        lfi_cache_begin_read(&queue->cache);
    }
    queue->in_flight = true;
    return lfi_scan_next(&queue->scan);
}

static void end_read(struct queue *queue)
{
    queue->in_flight = false;
    lfi_scan_rewind(&queue->scan);
    lfi_cache_end_read(&queue->cache);
    lfi_queue_touch(queue);
}

void lfi_queue_read_failed(struct queue *queue, bool rest)
{
    queue->read_due = true;
    queue->resting |= rest;
    end_read(queue);
}

void lfi_queue_read_done(struct queue *queue, const struct etcd_op_result *page, int64_t revision)
{
    queue->alone = false;
    queue->read_at = queue->locks->timers->now;
    if (lfi_scan_absorb(&queue->scan, page, revision) != 0) {
        lfi_queue_read_failed(queue, true);
    } else if (!scan_done(&queue->scan)) {
        queue->has_nested_pages |= queue->scan.saw_nested;
        queue->in_flight = false;
        list_append(&queue->locks->queues.readers, &queue->read_link);
    } else {
        if (scan_from_oldest(&queue->scan)) {
            lfi_timer_stop(&queue->poll);
            queue->resting = false;
        }
        lfi_cache_merge(&queue->cache, &queue->scan);
        end_read(queue);
    }
}
