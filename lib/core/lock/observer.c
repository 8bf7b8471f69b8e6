/* Follows an election from outside: one read, then every event in order.
 *
 * It keeps a list of the candidates of its own. A queue's cache takes knowledge from wherever it
 * comes first, which would skip leaders and values here. */
#include "core/lock/observer.h"

#include "core/conn/watch.h"
#include "core/lock/internal.h"
#include "core/lock/scan.h"

/* How long a watch may trail a periodic read before it counts as broken. */
#define WATCH_GRACE (250 * MILLISECOND)

#define VALUES_PER_READ 16

struct observer {
    struct locks *locks;
    struct list link;
    struct owner *owner; /* NULL once stopped */
    struct watch watch;
    struct timer timer;

    struct scan scan;
    struct list *unvalued; /* the scan's first entry whose value is being read */
    struct etcd_op ranges[VALUES_PER_READ];
    struct retried_call read;

    bool follows_watch;     /* the candidates are up to date; until then events stay pending */
    struct list pending;    /* events, as entries seen at their revision */
    struct list candidates; /* oldest first */
    int64_t revision;

    uint64_t reports;
    uint64_t reports_before_scan;
    struct queue_entry *reported; /* NULL for "nobody leads" */
    int64_t scan_began_at;
    struct timer doubt;
    bool in_doubt; /* the owner has been told that the leader is unknown */
};

static const struct queue_entry *leader_of(const struct list *entries)
{
    return entry_can_lead(first_entry(entries)) ? first_entry(entries) : NULL;
}

static bool same_leader(const struct queue_entry *left, const struct queue_entry *right)
{
    if (!left || !right) {
        return left == right;
    }
    return left->create_rev == right->create_rev && bytes_equal(left->value, right->value);
}

static void stop_reading(struct observer *observer)
{
    lfi_retry_cancel(&observer->read);
    lfi_scan_rewind(&observer->scan);
}

static void destroy(struct observer *observer)
{
    stop_reading(observer);
    lfi_watch_stop(&observer->watch);
    lfi_timer_stop(&observer->timer);
    lfi_timer_stop(&observer->doubt);
    list_remove(&observer->link);
    lfi_entries_free(&observer->pending);
    lfi_entries_free(&observer->candidates);
    lfi_scan_clear(&observer->scan);
    free(observer->reported);
    free(observer);
}

static void notify(const struct observer *observer, struct notice notice)
{
    if (observer->owner) {
        observer->owner->notify(observer->owner, &notice);
    }
}

static void fail(struct observer *observer, int code, const char *error)
{
    notify(observer,
           (struct notice){.type = LF_EVENT_FAILED, .last = true, .code = code, .error = error});
    destroy(observer);
}

static void schedule(struct observer *observer, void (*fire)(struct timer *), int64_t due)
{
    if (observer->owner) {
        observer->timer.fire = fire;
        lfi_timer_arm_at(&observer->timer, due);
    }
}

static void reopen_watch(struct timer *timer)
{
    lfi_watch_reopen(&CONTAINER_OF(timer, struct observer, timer)->watch);
}

static void suspect_watch(struct observer *observer)
{
    schedule(observer, reopen_watch, time_after(observer->locks->timers, WATCH_GRACE));
}

static void lose_track(struct observer *observer)
{
    observer->follows_watch = false;
    stop_reading(observer);
    suspect_watch(observer);
}

static void tell_reported(const struct observer *observer, lf_event_type type)
{
    const struct queue_entry *leader = observer->reported;
    notify(observer, (struct notice){.type = type,
                                     .token = leader ? leader->create_rev : 0,
                                     .value = leader ? leader->value : (struct bytes){0}});
}

static void report_doubt(struct timer *timer)
{
    struct observer *observer = CONTAINER_OF(timer, struct observer, doubt);
    observer->in_doubt = true;
    tell_reported(observer, LF_EVENT_LEADER_UNKNOWN);
}

/* The latest scan agrees with what was reported. */
static void confirm(struct observer *observer)
{
    const int64_t due = observer->scan_began_at + lfi_lease_ttl(observer->locks->lease) / 10 * 9;
    lfi_timer_arm_at(&observer->doubt, due);
    if (observer->in_doubt && observer->locks->timers->now < due) {
        observer->in_doubt = false;
        tell_reported(observer, LF_EVENT_LEADER);
    } else if (observer->in_doubt) {
        lfi_timer_stop(&observer->doubt);
    }
}

/* False without memory. */
static bool report(struct observer *observer)
{
    const struct queue_entry *leader = leader_of(&observer->candidates);
    if (observer->reports > 0 && same_leader(leader, observer->reported)) {
        return true;
    }
    struct queue_entry *copy = NULL;
    if (leader) {
        copy = lfi_entry_new(
            &(struct etcd_kv){.value = leader->value, .create_revision = leader->create_rev}, 0,
            false);
        if (!copy) {
            return false;
        }
    }
    free(observer->reported);
    observer->reported = copy;
    observer->reports++;
    if (!observer->in_doubt) {
        tell_reported(observer, LF_EVENT_LEADER);
    }
    return true;
}

/* Takes the event. One for a deletion has no create revision. */
static void apply(struct observer *observer, struct queue_entry *event)
{
    struct list *position = &observer->candidates;
    LIST_EACH (link, &observer->candidates) {
        struct queue_entry *candidate = entry_at(link);
        if (bytes_equal(candidate->key, event->key)) {
            list_remove(link);
            free(candidate);
        } else if (position == &observer->candidates && lfi_entry_compare(candidate, event) > 0) {
            position = link;
        }
    }
    if (event->create_rev) {
        list_append(position, &event->link);
    } else {
        free(event);
    }
}

/* Applies the pending events, and reports after each whole revision. */
static bool catch_up(struct observer *observer)
{
    for (struct list *link; (link = list_pop(&observer->pending));) {
        struct queue_entry *event = entry_at(link);
        const int64_t revision = event->seen_rev;
        if (revision <= observer->revision) {
            free(event);
            continue;
        }
        apply(observer, event);
        if (list_empty(&observer->pending) ||
            first_entry(&observer->pending)->seen_rev != revision) {
            observer->revision = revision;
            if (!report(observer)) {
                return false;
            }
        }
    }
    return true;
}

static void start_read(struct observer *observer, size_t range_count)
{
    observer->read.rpc = txn_of(observer->ranges, range_count);
    lfi_retry_start(observer->locks->conn, &observer->read, NEVER);
}

static void read_page(struct observer *observer)
{
    observer->ranges[0] = lfi_scan_next(&observer->scan);
    start_read(observer, 1);
}

/* Pages hold keys only, since data of any size may lie among them. While the observer follows
 * its watch, only the leader's value matters. False if there is nothing left to read. */
static bool read_values(struct observer *observer)
{
    const struct list *entries = &observer->scan.entries;
    const struct list *end = observer->follows_watch ? entries->next->next : entries;
    size_t count = 0;
    for (struct list *link = observer->unvalued; link != end && count < VALUES_PER_READ;
         link = link->next) {
        observer->ranges[count++] = (struct etcd_op){
            .key = entry_at(link)->key,
            .revision = observer->scan.pager.revision,
        };
    }
    if (count > 0) {
        start_read(observer, count);
    }
    return count > 0;
}

/* Takes a page, or the values that were asked for. False if that fails. */
static bool absorb(struct observer *observer, const struct etcd_reply *reply)
{
    struct scan *scan = &observer->scan;
    if (!scan_done(scan)) {
        const int code = lfi_scan_absorb(scan, reply->results, reply->header.revision);
        observer->unvalued = scan->entries.next;
        return code == 0;
    }
    for (size_t i = 0; i < reply->result_count; i++) {
        const struct etcd_op_result *range = &reply->results[i];
        struct queue_entry *bare = entry_at(observer->unvalued);
        observer->unvalued = observer->unvalued->next;
        if (range->kv_count == 0 || !lfi_entry_replace(bare, range->kvs)) {
            return false;
        }
    }
    return true;
}

static void read_queue(struct timer *timer)
{
    struct observer *observer = CONTAINER_OF(timer, struct observer, timer);
    if (!retry_busy(&observer->read)) {
        observer->reports_before_scan = observer->reports;
        observer->scan_began_at = observer->locks->timers->now;
        read_page(observer);
    }
}

static void plan_poll(struct observer *observer)
{
    schedule(observer, read_queue, poll_time(observer->locks, poll_interval(observer->locks)));
}

/* Whether a scan shows the same oldest key, unchanged. Its value then needs no read. */
static bool shows_no_change(const struct observer *observer)
{
    const struct queue_entry *known = first_entry(&observer->candidates);
    const struct queue_entry *read = first_entry(&observer->scan.entries);
    return observer->follows_watch &&
           (known && read ? known->mod_rev == read->mod_rev && bytes_equal(known->key, read->key)
                          : known == read);
}

static void use_scan(struct observer *observer)
{
    struct scan *scan = &observer->scan;
    plan_poll(observer);
    if (observer->follows_watch) {
        if (observer->reports == observer->reports_before_scan &&
            !same_leader(leader_of(&scan->entries), observer->reported)) {
            suspect_watch(observer);
        } else {
            confirm(observer);
        }
        return;
    }
    lfi_entries_free(&observer->candidates);
    list_move_all(&observer->candidates, &scan->entries);
    observer->revision = scan->pager.revision;
    observer->follows_watch = true;
    if (!report(observer) || !catch_up(observer)) {
        lose_track(observer);
    } else {
        confirm(observer);
    }
}

static void read_done(struct retried_call *call, int code, const struct etcd_reply *reply,
                      const char *error)
{
    struct observer *observer = CONTAINER_OF(call, struct observer, read);
    if (code == LF_EAUTH) {
        fail(observer, code, error);
    } else if (code != 0 || !absorb(observer, reply)) {
        lose_track(observer);
    } else if (!scan_done(&observer->scan)) {
        read_page(observer);
    } else if (shows_no_change(observer)) {
        confirm(observer);
        plan_poll(observer);
        lfi_scan_rewind(&observer->scan);
    } else if (!read_values(observer)) {
        use_scan(observer);
        lfi_scan_rewind(&observer->scan);
    }
}

static bool add_pending(struct observer *observer, const struct etcd_event *event)
{
    if (!lfi_key_in_queue(event->kv.key, observer->scan.name)) {
        return true;
    }
    struct queue_entry *entry = lfi_entry_new(&event->kv, event->kv.mod_revision, true);
    if (entry) {
        entry->create_rev = event->deleted ? 0 : entry->create_rev;
        list_append(&observer->pending, &entry->link);
    }
    return entry != NULL;
}

static void take_events(struct watch *watch, const struct etcd_watch_reply *reply)
{
    struct observer *observer = CONTAINER_OF(watch, struct observer, watch);
    if (reply->outcome != ETCD_OK) {
        fail(observer, LF_EAUTH, reply->error);
        return;
    }
    if (reply->created) {
        observer->follows_watch = false;
        stop_reading(observer);
        lfi_entries_free(&observer->pending);
        schedule(observer, read_queue, 0);
    }
    bool whole = true;
    for (size_t i = 0; i < reply->event_count; i++) {
        whole &= add_pending(observer, &reply->events[i]);
    }
    /* Events alone do not clear a watch of suspicion: it may have lost the one that matters. */
    const uint64_t reports = observer->reports;
    if (!whole || (observer->follows_watch && !catch_up(observer))) {
        lose_track(observer);
    } else if (observer->reports != reports && observer->timer.fire == reopen_watch) {
        plan_poll(observer);
    }
}

struct observer *lfi_observer_start(struct locks *locks, struct bytes name, struct owner *owner)
{
    struct observer *observer = calloc(1, sizeof *observer);
    if (!observer || lfi_scan_init(&observer->scan, name) != 0) {
        free(observer);
        return NULL;
    }
    observer->locks = locks;
    observer->owner = owner;
    observer->timer = timer_of(locks->timers, read_queue);
    observer->doubt = timer_of(locks->timers, report_doubt);
    observer->read = (struct retried_call){.background = true, .done = read_done};
    list_init(&observer->link);
    list_init(&observer->pending);
    list_init(&observer->candidates);
    list_append(&locks->observers, &observer->link);
    const struct etcd_watch_request request = {.key = observer->scan.pager.start,
                                               .range_end = observer->scan.pager.end};
    lfi_watch_start(locks->conn, &observer->watch, request, take_events);
    return observer;
}

static void finish_stopping(struct timer *timer)
{
    destroy(CONTAINER_OF(timer, struct observer, timer));
}

/* Ending the watch touches the transport, which only a run may do. */
void lfi_observer_stop(struct observer *observer)
{
    schedule(observer, finish_stopping, 0);
    observer->owner = NULL;
}

bool lfi_observers_use_name(const struct locks *locks, struct bytes name)
{
    LIST_EACH (link, &locks->observers) {
        const struct observer *observer = CONTAINER_OF(link, struct observer, link);
        if (observer->owner && bytes_equal(observer->scan.name, name)) {
            return true;
        }
    }
    return false;
}

void lfi_locks_fail_observers(struct locks *locks, int code, const char *cause)
{
    for (struct list *link; (link = list_pop(&locks->observers));) {
        fail(CONTAINER_OF(link, struct observer, link), code, cause);
    }
}
