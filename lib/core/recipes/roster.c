#include "core/recipes/roster.h"

#include <stdio.h>

#define PAGE_KEYS 1024

/* How long a watch may trail a read before it counts as broken. A failed read waits as long. */
#define WATCH_GRACE (250 * MILLISECOND)

/* NULL for a key that is in none of the group's queues. */
static struct list *queue_of(const struct roster *roster, struct bytes key)
{
    const size_t prefix_size = roster->pager.prefix.size;
    struct key_parts parts;
    char name[sizeof MEMBERS_NAME];
    if (!lfi_key_parse(key, &parts) || parts.name.size <= prefix_size ||
        parts.name.size - prefix_size >= sizeof name) {
        return NULL;
    }
    const struct bytes last = {key.data + prefix_size, parts.name.size - prefix_size};
    if (bytes_equal(last, bytes_of(MEMBERS_NAME))) {
        return &roster->queues[roster->shard_count];
    }
    const long shard = strtol(bytes_store(name, last).data, NULL, 10);
    char canonical[24];
    snprintf(canonical, sizeof canonical, "%ld", shard);
    return shard >= 0 && shard < roster->shard_count && bytes_equal(last, bytes_of(canonical))
               ? &roster->queues[shard]
               : NULL;
}

/* Takes the entry. One for a deletion has no create revision. */
static void apply(struct roster *roster, struct queue_entry *entry)
{
    struct list *queue = queue_of(roster, entry->key);
    struct list *position = queue;
    LIST_EACH (link, queue) {
        struct queue_entry *known = entry_at(link);
        if (bytes_equal(known->key, entry->key)) {
            list_remove(link);
            free(known);
        } else if (position == queue && lfi_entry_compare(known, entry) > 0) {
            position = link;
        }
    }
    if (entry->create_rev && !entry->stray) {
        list_append(position, &entry->link);
    } else {
        free(entry);
    }
}

static void apply_pending(struct roster *roster, int64_t until_rev)
{
    LIST_EACH (link, &roster->pending) {
        if (entry_at(link)->seen_rev <= until_rev) {
            list_remove(link);
            apply(roster, entry_at(link));
        }
    }
}

/* A number that nearly any change of the keys alters. */
static uint64_t checksum(const struct roster *roster)
{
    uint64_t sum = 0;
    for (int i = 0; i <= roster->shard_count; i++) {
        LIST_EACH (link, &roster->queues[i]) {
            sum += (uint64_t)entry_at(link)->create_rev;
        }
    }
    return sum;
}

static void empty_queues(struct roster *roster)
{
    for (int i = 0; i <= roster->shard_count; i++) {
        lfi_entries_free(&roster->queues[i]);
    }
}

static void schedule(struct roster *roster, void (*fire)(struct timer *), int64_t delay)
{
    roster->timer.fire = fire;
    timer_arm_in(&roster->timer, delay);
}

static void stop_reading(struct roster *roster)
{
    lfi_retry_cancel(&roster->read);
    lfi_pager_rewind(&roster->pager);
    lfi_entries_free(&roster->scanned);
    lfi_entries_free(&roster->pending);
}

static void read_page(struct timer *timer)
{
    struct roster *roster = CONTAINER_OF(timer, struct roster, timer);
    roster->range = lfi_pager_next(&roster->pager, PAGE_KEYS);
    roster->read.rpc = txn_of(&roster->range, 1);
    lfi_retry_start(roster->conn, &roster->read, NEVER);
}

static void reopen_watch(struct timer *timer)
{
    struct roster *roster = CONTAINER_OF(timer, struct roster, timer);
    schedule(roster, read_page, roster->poll_interval);
    lfi_watch_reopen(&roster->watch);
}

static void use_scan(struct roster *roster)
{
    const bool followed_watch = roster->read_rev != 0;
    roster->read_rev = roster->pager.revision;
    apply_pending(roster, roster->read_rev);
    const uint64_t by_watch = checksum(roster);
    empty_queues(roster);
    for (struct list *link; (link = list_pop(&roster->scanned));) {
        apply(roster, entry_at(link));
    }
    if (followed_watch && checksum(roster) != by_watch) {
        schedule(roster, reopen_watch, WATCH_GRACE);
    } else {
        schedule(roster, read_page, roster->poll_interval);
    }
    apply_pending(roster, NEVER);
    lfi_pager_rewind(&roster->pager);
    roster->changed(roster);
}

/* False without memory. */
static bool absorb(struct roster *roster, const struct etcd_reply *reply)
{
    const struct etcd_op_result *page = reply->results;
    const bool leases_shown = lfi_page_shows_leases(page);
    for (size_t i = 0; i < page->kv_count; i++) {
        if (queue_of(roster, page->kvs[i].key)) {
            struct queue_entry *entry = lfi_entry_new(&page->kvs[i], 0, leases_shown);
            if (!entry) {
                return false;
            }
            list_append(&roster->scanned, &entry->link);
        }
    }
    return lfi_pager_advance(&roster->pager, page, reply->header.revision) == 0;
}

static void read_done(struct retried_call *call, int code, const struct etcd_reply *reply,
                      const char *error)
{
    struct roster *roster = CONTAINER_OF(call, struct roster, read);
    if (code == LF_EAUTH) {
        roster->refused(roster, error);
    } else if (code != 0 || !absorb(roster, reply)) {
        stop_reading(roster);
        schedule(roster, read_page, WATCH_GRACE);
    } else if (pager_done(&roster->pager)) {
        use_scan(roster);
    } else {
        read_page(&roster->timer);
    }
}

/* Without memory the event is dropped, and the next read makes up for it. */
static void add_pending(struct roster *roster, const struct etcd_event *event)
{
    struct etcd_kv kv = event->kv;
    kv.value = (struct bytes){0};
    kv.create_revision = event->deleted ? 0 : kv.create_revision;
    struct queue_entry *entry =
        queue_of(roster, kv.key) ? lfi_entry_new(&kv, kv.mod_revision, true) : NULL;
    if (entry) {
        list_append(&roster->pending, &entry->link);
    }
}

static void take_events(struct watch *watch, const struct etcd_watch_reply *reply)
{
    struct roster *roster = CONTAINER_OF(watch, struct roster, watch);
    if (reply->outcome != ETCD_OK) {
        roster->refused(roster, reply->error);
        return;
    }
    if (reply->created) {
        stop_reading(roster);
        roster->read_rev = 0;
        schedule(roster, read_page, 0);
    }
    for (size_t i = 0; i < reply->event_count; i++) {
        if (reply->events[i].kv.mod_revision > roster->read_rev) {
            add_pending(roster, &reply->events[i]);
        } else if (roster->timer.fire == reopen_watch) {
            schedule(roster, read_page, roster->poll_interval); /* the watch only trailed */
        }
    }
    if (roster->read_rev != 0 && !retry_busy(&roster->read) && !list_empty(&roster->pending)) {
        apply_pending(roster, NEVER);
        roster->changed(roster);
    }
}

int lfi_roster_start(struct roster *roster, struct bytes group, struct timers *timers)
{
    roster->queues = calloc((size_t)roster->shard_count + 1, sizeof *roster->queues);
    if (!roster->queues || lfi_pager_init(&roster->pager, group, "/") != 0) {
        lfi_pager_clear(&roster->pager);
        free(roster->queues);
        return LF_ENOMEM;
    }
    for (int i = 0; i <= roster->shard_count; i++) {
        list_init(&roster->queues[i]);
    }
    list_init(&roster->scanned);
    list_init(&roster->pending);
    roster->timer = timer_of(timers, read_page);
    roster->read = (struct retried_call){.background = true, .done = read_done};
    const struct etcd_watch_request request = {.key = roster->pager.start,
                                               .range_end = roster->pager.end};
    lfi_watch_start(roster->conn, &roster->watch, request, take_events);
    return 0;
}

void lfi_roster_stop(struct roster *roster)
{
    stop_reading(roster);
    lfi_watch_stop(&roster->watch);
    lfi_timer_stop(&roster->timer);
    empty_queues(roster);
    free(roster->queues);
    lfi_pager_clear(&roster->pager);
}
