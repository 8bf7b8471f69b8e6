/* Follows an election from outside: one read, then every event in order.
 *
 * It keeps a view of its own. A queue's view takes knowledge from wherever it comes first, which
 * would skip leaders and values here. */
#include "core/observer.h"

#include "core/job.h"
#include "core/scan.h"
#include "core/state.h"
#include "core/watch.h"

/* How long a watch may trail a periodic read before it counts as broken. */
#define WATCH_GRACE (250 * MILLISECOND)

#define VALUES_PER_READ 16

struct observer {
    struct list link;
    void *owner; /* NULL once stopped */
    struct watch watch;
    struct timer timer;

    struct scan scan;
    struct list *unvalued; /* the scan's first entry whose value is being read */
    struct etcd_op ranges[VALUES_PER_READ];
    struct etcd_request request;
    struct job job;
    bool reading;

    bool in_step;           /* the candidates follow the watch; until then events are kept */
    struct list kept;       /* events, as entries seen at their revision */
    struct list candidates; /* oldest first */
    int64_t revision;

    uint64_t reports;
    struct entry *reported; /* NULL for "nobody leads" */
};

static struct entry *first_of(const struct list *entries)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that a removal updates the head */
    return list_empty(entries) ? NULL : CONTAINER_OF(entries->next, struct entry, link);
}

/* A shared or counted request has no token, so it does not lead. */
static const struct entry *leader_of(const struct list *entries)
{
    const struct entry *oldest = first_of(entries);
    return oldest && oldest->rule.mode == LF_MODE_EXCLUSIVE ? oldest : NULL;
}

static bool same_leader(const struct entry *left, const struct entry *right)
{
    if (!left || !right) {
        return left == right;
    }
    return left->created == right->created && bytes_equal(left->value, right->value);
}

static void stop_reading(struct core *core, struct observer *observer)
{
    if (observer->reading) {
        lfi_job_cancel(core, &observer->job);
        observer->reading = false;
    }
    lfi_scan_rewind(&observer->scan);
}

static void destroy(struct core *core, struct observer *observer)
{
    stop_reading(core, observer);
    lfi_watch_stop(core, &observer->watch);
    disarm(core, &observer->timer);
    list_remove(&observer->link);
    lfi_entries_free(&observer->kept);
    lfi_entries_free(&observer->candidates);
    lfi_scan_clear(&observer->scan);
    free(observer->reported);
    free(observer);
}

static void notify(const struct core *core, const struct observer *observer, struct notice notice)
{
    if (observer->owner) {
        core->options.hooks.notify(core->options.hooks.context, observer->owner, &notice);
    }
}

static void fail(struct core *core, struct observer *observer, int code, const char *error)
{
    notify(core, observer,
           (struct notice){.type = LF_EVENT_FAILED, .last = true, .code = code, .error = error});
    destroy(core, observer);
}

static void schedule(struct core *core, struct observer *observer,
                     void (*fire)(struct core *, struct timer *), int64_t delay)
{
    if (observer->owner) {
        observer->timer.fire = fire;
        arm_in(core, &observer->timer, delay);
    }
}

static void start_again(struct core *core, struct timer *timer)
{
    lfi_watch_reopen(core, &CONTAINER_OF(timer, struct observer, timer)->watch);
}

static void fall_out_of_step(struct core *core, struct observer *observer)
{
    observer->in_step = false;
    stop_reading(core, observer);
    schedule(core, observer, start_again, WATCH_GRACE);
}

/* False without memory. */
static bool report(const struct core *core, struct observer *observer)
{
    const struct entry *leader = leader_of(&observer->candidates);
    if (observer->reports > 0 && same_leader(leader, observer->reported)) {
        return true;
    }
    struct notice notice = {.type = LF_EVENT_LEADER};
    struct entry *copy = NULL;
    if (leader) {
        copy = lfi_entry_new(
            &(struct etcd_kv){.value = leader->value, .create_revision = leader->created}, 0);
        if (!copy) {
            return false;
        }
        notice.token = leader->created;
        notice.value = leader->value;
    }
    free(observer->reported);
    observer->reported = copy;
    observer->reports++;
    notify(core, observer, notice);
    return true;
}

/* Takes the event. One for a deletion has no create revision. */
static void apply(struct observer *observer, struct entry *event)
{
    struct list *position = &observer->candidates;
    LIST_EACH (link, &observer->candidates) {
        struct entry *candidate = CONTAINER_OF(link, struct entry, link);
        if (bytes_equal(candidate->key, event->key)) {
            list_remove(link);
            free(candidate);
        } else if (position == &observer->candidates && lfi_entry_compare(candidate, event) > 0) {
            position = link;
        }
    }
    if (event->created) {
        list_append(position, &event->link);
    } else {
        free(event);
    }
}

/* Applies the kept events, and reports after each whole revision. */
static bool catch_up(const struct core *core, struct observer *observer)
{
    for (struct list *link; (link = list_pop(&observer->kept));) {
        struct entry *event = CONTAINER_OF(link, struct entry, link);
        const int64_t revision = event->seen;
        if (revision <= observer->revision) {
            free(event);
            continue;
        }
        apply(observer, event);
        if (list_empty(&observer->kept) || first_of(&observer->kept)->seen != revision) {
            observer->revision = revision;
            if (!report(core, observer)) {
                return false;
            }
        }
    }
    return true;
}

static void read_page(struct core *core, struct observer *observer)
{
    observer->ranges[0] = lfi_scan_next(&observer->scan);
    observer->request.op_count = 1;
    observer->reading = true;
    lfi_core_submit(core, &observer->job);
}

/* Pages hold keys only, since data of any size may lie among them. While the observer is in step,
 * only the leader's value matters. False if there is nothing left to read. */
static bool read_values(struct core *core, struct observer *observer)
{
    const struct list *entries = &observer->scan.entries;
    const struct list *end = observer->in_step ? entries->next->next : entries;
    size_t count = 0;
    for (struct list *link = observer->unvalued; link != end && count < VALUES_PER_READ;
         link = link->next) {
        observer->ranges[count++] = (struct etcd_op){
            .key = CONTAINER_OF(link, struct entry, link)->key,
            .revision = observer->scan.revision,
        };
    }
    observer->request.op_count = count;
    observer->reading = count > 0;
    if (observer->reading) {
        lfi_core_submit(core, &observer->job);
    }
    return observer->reading;
}

/* Takes a page, or the values that were asked for. False if that fails. */
static bool absorb(struct observer *observer, const struct etcd_reply *reply)
{
    struct scan *scan = &observer->scan;
    if (reply->result_count != observer->request.op_count) {
        return false;
    }
    if (!scan_done(scan)) {
        const int code = lfi_scan_absorb(scan, reply->results, reply->header.revision);
        observer->unvalued = scan->entries.next;
        return code == 0;
    }
    for (size_t i = 0; i < reply->result_count; i++) {
        const struct etcd_op_result *range = &reply->results[i];
        struct entry *valued = range->kv_count ? lfi_entry_new(range->kvs, scan->revision) : NULL;
        if (!valued) {
            return false;
        }
        struct list *bare = observer->unvalued;
        observer->unvalued = bare->next;
        list_append(bare, &valued->link);
        list_remove(bare);
        free(CONTAINER_OF(bare, struct entry, link));
    }
    return true;
}

static void check(struct core *core, struct timer *timer)
{
    struct observer *observer = CONTAINER_OF(timer, struct observer, timer);
    if (!observer->reading) {
        read_page(core, observer);
    }
}

static void use_scan(struct core *core, struct observer *observer)
{
    struct scan *scan = &observer->scan;
    schedule(core, observer, check, poll_interval(core));
    if (observer->in_step) {
        if (scan->revision >= observer->revision &&
            !same_leader(leader_of(&scan->entries), observer->reported)) {
            schedule(core, observer, start_again, WATCH_GRACE);
        }
        return;
    }
    lfi_entries_free(&observer->candidates);
    for (struct list *link; (link = list_pop(&scan->entries));) {
        list_append(&observer->candidates, link);
    }
    observer->revision = scan->revision;
    observer->in_step = true;
    if (!report(core, observer) || !catch_up(core, observer)) {
        fall_out_of_step(core, observer);
    }
}

static void page_read(struct core *core, struct job *job, int code, const struct etcd_reply *reply,
                      const char *error)
{
    struct observer *observer = CONTAINER_OF(job, struct observer, job);
    observer->reading = false;
    if (code == LF_EAUTH) {
        fail(core, observer, code, error);
    } else if (code != 0 || !absorb(observer, reply)) {
        fall_out_of_step(core, observer);
    } else if (!scan_done(&observer->scan)) {
        read_page(core, observer);
    } else if (!read_values(core, observer)) {
        use_scan(core, observer);
        lfi_scan_rewind(&observer->scan);
    }
}

static bool keep(struct observer *observer, const struct etcd_event *event)
{
    if (!lfi_key_in_queue(event->kv.key, observer->scan.span.name)) {
        return true;
    }
    struct entry *entry = lfi_entry_new(&event->kv, event->kv.mod_revision);
    if (entry) {
        entry->created = event->deleted ? 0 : entry->created;
        list_append(&observer->kept, &entry->link);
    }
    return entry != NULL;
}

static void heard(struct core *core, struct watch *watch, const struct etcd_watch_reply *reply)
{
    struct observer *observer = CONTAINER_OF(watch, struct observer, watch);
    if (reply->outcome != ETCD_OK) {
        fail(core, observer, LF_EAUTH, reply->error);
        return;
    }
    if (reply->created) {
        observer->in_step = false;
        stop_reading(core, observer);
        lfi_entries_free(&observer->kept);
        schedule(core, observer, check, 0);
    }
    bool whole = true;
    for (size_t i = 0; i < reply->event_count; i++) {
        whole &= keep(observer, &reply->events[i]);
    }
    /* Events alone do not clear a watch of suspicion: it may have lost the one that matters. */
    const uint64_t reports = observer->reports;
    if (!whole || (observer->in_step && !catch_up(core, observer))) {
        fall_out_of_step(core, observer);
    } else if (observer->reports != reports && observer->timer.fire == start_again) {
        schedule(core, observer, check, poll_interval(core));
    }
}

struct observer *lfi_core_observe(struct core *core, struct bytes name, void *owner)
{
    struct observer *observer = calloc(1, sizeof *observer);
    if (!observer || lfi_scan_init(&observer->scan, name) != 0) {
        free(observer);
        return NULL;
    }
    observer->owner = owner;
    observer->request = (struct etcd_request){.method = ETCD_TXN, .ops = observer->ranges};
    observer->job = (struct job){.request = &observer->request, .done = page_read};
    list_init(&observer->link);
    list_init(&observer->kept);
    list_init(&observer->candidates);
    list_append(&core->observers, &observer->link);
    const struct span *span = &observer->scan.span;
    lfi_watch_start(core, &observer->watch,
                    (struct etcd_watch_request){span->start, span->end, false}, heard);
    return observer;
}

static void finish_stopping(struct core *core, struct timer *timer)
{
    destroy(core, CONTAINER_OF(timer, struct observer, timer));
}

void lfi_core_stop_observing(struct core *core, struct observer *observer)
{
    schedule(core, observer, finish_stopping, 0);
    observer->owner = NULL;
}

void lfi_observers_close(struct core *core)
{
    for (struct list *link; (link = list_pop(&core->observers));) {
        fail(core, CONTAINER_OF(link, struct observer, link), LF_ECANCELED, "the client is closed");
    }
}
