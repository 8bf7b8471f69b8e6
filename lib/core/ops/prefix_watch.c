#include "core/ops/prefix_watch.h"

#include "core/conn/watch.h"
#include "core/ops/key_pages.h"
#include "util/error.h"

#include <inttypes.h>
#include <stdio.h>

/* What a notice takes of the buffer, apart from its result. */
#define NOTICE_BYTES 256

/* Before it lists again or goes on without memory, so that a lasting cause makes no busy loop. */
#define SETBACK_DELAY (100 * MILLISECOND)

struct prefix_watch {
    struct list link;
    struct operations *operations;
    struct owner *owner; /* NULL once it has ended; the next step then frees it */
    struct timer next_step;
    bool own_hold; /* its token is of a hold of this client */
    size_t buffer;
    size_t buffered;

    /* At most one of these is in flight: `read`. */
    struct key_pages pages;
    struct commit probe;
    struct etcd_op probed;
    struct operation *read;
    struct timer probe_timer;

    struct watch changes;
    int64_t revision; /* the latest that the owner has whole; 0 during a listing */
    char name[];
};

static struct prefix_watch *watch_at(struct list *link)
{
    return CONTAINER_OF(link, struct prefix_watch, link);
}

static size_t cost_of(const lf_result *result)
{
    return NOTICE_BYTES + (result ? result->size : 0);
}

static void tell(struct prefix_watch *watch, lf_event_type type, lf_result *result)
{
    watch->buffered += cost_of(result);
    const struct notice notice = {.type = type, .token = watch->pages.token, .result = result};
    watch->owner->notify(watch->owner, &notice);
}

/* This leaves the transport alone, so any thread may call it. */
void lfi_prefix_watch_stop(struct prefix_watch *watch)
{
    watch->owner = NULL;
    timer_arm_in(&watch->next_step, 0);
}

static void fail(struct prefix_watch *watch, int code, const char *cause)
{
    struct owner *owner = watch->owner;
    if (!owner) {
        return;
    }
    char error[ERROR_TEXT_MAX];
    snprintf(error, sizeof error, "the watch on \"%.1100s\" has ended: %s",
             watch->pages.pager.prefix.data, cause);
    lfi_prefix_watch_stop(watch);
    owner->notify(owner, &(struct notice){.type = LF_EVENT_FAILED,
                                          .last = true,
                                          .code = code,
                                          .error = error,
                                          .token = watch->pages.token});
}

static void stop_asking(struct prefix_watch *watch)
{
    struct operation *read = watch->read;
    watch->read = NULL;
    if (read) {
        lfi_operation_cancel(read);
    }
    lfi_watch_stop(&watch->changes);
    lfi_timer_stop(&watch->probe_timer);
}

static void destroy(struct prefix_watch *watch)
{
    stop_asking(watch);
    lfi_timer_stop(&watch->next_step);
    lfi_pages_clear(&watch->pages);
    list_remove(&watch->link);
    free(watch);
}

static void start_over(struct prefix_watch *watch)
{
    stop_asking(watch);
    lfi_pager_rewind(&watch->pages.pager);
    watch->revision = 0;
    timer_arm_in(&watch->next_step, SETBACK_DELAY);
}

static bool hold_runs(const struct prefix_watch *watch)
{
    const struct operations *operations = watch->operations;
    return lfi_locks_held_key(operations->locks, bytes_of(watch->name), watch->pages.token)
               .deadline > operations->timers->now;
}

/* False if the watch has ended. */
static bool check_hold(struct prefix_watch *watch)
{
    if (watch->own_hold && !hold_runs(watch)) {
        char cause[ERROR_TEXT_MAX / 2];
        snprintf(cause, sizeof cause, "token %" PRId64 " no longer holds lock \"%s\"",
                 watch->pages.token, watch->name);
        fail(watch, LF_ESTALE, cause);
    }
    return watch->owner != NULL;
}

/* ---- Reads ---- */

static void begin_read(struct prefix_watch *watch, struct operation *read, enum operation_kind kind,
                       void (*done)(struct operation *, int code, const char *error))
{
    *read = (struct operation){.kind = kind, .timeout = NEVER, .done = done, .context = watch};
    watch->read = read;
    lfi_operation_begin(watch->operations, read);
}

/* False if its outcome no longer matters. */
static bool end_read(struct prefix_watch *watch)
{
    const bool wanted = watch->read && watch->owner;
    watch->read = NULL;
    return wanted;
}

static void take_page(struct operation *operation, int code, const char *error)
{
    struct prefix_watch *watch = operation->context;
    lf_result *page = code == 0 ? watch->pages.page : NULL;
    if (!end_read(watch)) {
        free(page);
    } else if (code == LF_ECONFLICT || code == LF_ENOMEM) {
        start_over(watch);
    } else if (code != 0) {
        fail(watch, code, error);
    } else {
        if (watch->pages.first) {
            tell(watch, LF_EVENT_RESET, NULL);
        }
        tell(watch, LF_EVENT_KEYS, page);
        if (pager_done(&watch->pages.pager)) {
            watch->revision = watch->pages.pager.revision;
            tell(watch, LF_EVENT_SYNCED, NULL);
        }
        timer_arm_in(&watch->next_step, 0);
    }
}

static void probe_later(struct prefix_watch *watch)
{
    if (!watch->own_hold) {
        timer_arm_in(&watch->probe_timer, lfi_conn_patience(watch->operations->conn));
    }
}

static void take_probe(struct operation *operation, int code, const char *error)
{
    struct prefix_watch *watch = operation->context;
    if (!end_read(watch)) {
        return;
    }
    if (code == 0 || code == LF_ENOMEM) {
        probe_later(watch);
    } else {
        fail(watch, code, error);
    }
}

/* Silence proves nothing. A read shows a dead member, a restored cluster, and the end of another
 * client's hold. For a hold of this client, its renewals do that. */
static void probe(struct timer *timer)
{
    struct prefix_watch *watch = CONTAINER_OF(timer, struct prefix_watch, probe_timer);
    watch->probed = (struct etcd_op){.key = watch->pages.pager.start, .keys_only = true};
    watch->probe = (struct commit){
        .name = watch->name,
        .token = watch->pages.token,
        .steps = {.ops = &watch->probed, .op_count = watch->pages.token == 0},
    };
    begin_read(watch, &watch->probe.operation, OPERATION_COMMIT, take_probe);
    lfi_commit_start(&watch->probe.operation);
}

/* ---- Changes ---- */

/* False without memory. */
static bool tell_revisions(struct prefix_watch *watch, const struct etcd_watch_reply *reply)
{
    for (size_t first = 0, end = 0; first < reply->event_count; first = end) {
        const int64_t revision = reply->events[first].kv.mod_revision;
        while (end < reply->event_count && reply->events[end].kv.mod_revision == revision) {
            end++;
        }
        lf_result *result = lfi_result_of_events(reply->events + first, end - first);
        if (!result) {
            return false;
        }
        watch->revision = revision;
        tell(watch, LF_EVENT_KEYS, result);
    }
    return true;
}

static void take_changes(struct watch *changes, const struct etcd_watch_reply *reply)
{
    struct prefix_watch *watch = CONTAINER_OF(changes, struct prefix_watch, changes);
    if (!watch->owner) {
        return;
    }
    if (reply->outcome == ETCD_COMPACTED || reply->outcome == ETCD_BAD_REPLY) {
        start_over(watch);
    } else if (reply->outcome != ETCD_OK) {
        fail(watch, LF_EAUTH, reply->error);
    } else if (!tell_revisions(watch, reply)) {
        lfi_watch_stop(changes);
        timer_arm_in(&watch->next_step, SETBACK_DELAY);
    } else if (watch->buffered > watch->buffer) {
        /* etcd keeps the history, so nothing needs to be kept here. */
        lfi_watch_stop(changes);
    }
}

static void follow_changes(struct prefix_watch *watch)
{
    const struct etcd_watch_request request = {.key = watch->pages.pager.start,
                                               .range_end = watch->pages.pager.end,
                                               .start_revision = watch->revision};
    lfi_watch_start(watch->operations->conn, &watch->changes, request, take_changes);
    if (!watch->read) {
        probe_later(watch);
    }
}

static bool is_idle(const struct prefix_watch *watch)
{
    return watch->revision == 0 ? !watch->read : !watch_started(&watch->changes);
}

static bool has_room(const struct prefix_watch *watch)
{
    return watch->buffered <= watch->buffer / 2;
}

static void take_next_step(struct timer *timer)
{
    struct prefix_watch *watch = CONTAINER_OF(timer, struct prefix_watch, next_step);
    if (!watch->owner) {
        destroy(watch);
    } else if (!is_idle(watch) || !has_room(watch)) {
        return;
    } else if (watch->revision == 0) {
        begin_read(watch, &watch->pages.operation, OPERATION_PAGE, take_page);
        lfi_page_start(&watch->pages.operation);
    } else {
        follow_changes(watch);
    }
}

struct prefix_watch *lfi_prefix_watch_start(struct operations *operations,
                                            const struct prefix_watch_spec *spec)
{
    struct prefix_watch *watch = calloc(1, sizeof *watch + strlen(spec->name) + 1);
    if (!watch || lfi_pages_init(&watch->pages, bytes_of(spec->prefix)) != 0) {
        free(watch);
        return NULL;
    }
    watch->operations = operations;
    watch->owner = spec->owner;
    watch->buffer = spec->buffer;
    watch->pages.name = bytes_store(watch->name, bytes_of(spec->name)).data;
    watch->pages.token = spec->token;
    watch->own_hold =
        lfi_locks_held_key(operations->locks, bytes_of(spec->name), spec->token).key.size > 0;
    watch->next_step = timer_of(operations->timers, take_next_step);
    watch->probe_timer = timer_of(operations->timers, probe);
    list_init(&watch->link);
    list_append(&operations->prefix_watches, &watch->link);
    timer_arm_in(&watch->next_step, 0);
    return watch;
}

bool lfi_prefix_watch_consume(struct prefix_watch *watch, const lf_result *result)
{
    watch->buffered -= cost_of(result);
    if (is_idle(watch) && has_room(watch) && !timer_armed(&watch->next_step)) {
        timer_arm_in(&watch->next_step, 0);
    }
    return check_hold(watch);
}

void lfi_prefix_watches_check_holds(struct operations *operations)
{
    LIST_EACH (link, &operations->prefix_watches) {
        check_hold(watch_at(link));
    }
}

void lfi_prefix_watches_start_over(struct operations *operations)
{
    LIST_EACH (link, &operations->prefix_watches) {
        start_over(watch_at(link));
    }
}

void lfi_prefix_watches_fail(struct operations *operations, int code, const char *cause)
{
    for (struct list *link; (link = list_pop(&operations->prefix_watches));) {
        fail(watch_at(link), code, cause);
        destroy(watch_at(link));
    }
}
