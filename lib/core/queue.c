#include "core/queue.h"

#include "core/request.h"
#include "core/state.h"
#include "core/vigil.h"

/* An unused queue keeps its watch this long, so that a busy loop's next wait starts in step. */
#define LINGER (100 * MILLISECOND)

/* A distant waiter is in no hurry to check a gap, and is usually woken before that. */
#define SLEEP_GAP_DELAY (250 * MILLISECOND)

/* From this length on, a join reads only the keys that are new, where the rest is known. */
#define INCREMENTAL_FROM 4

struct queue *lfi_queue_find(const struct core *core, struct bytes name)
{
    return lfi_tree_find(&core->queue_tree, name);
}

static void reset(struct core *core, struct queue *queue)
{
    lfi_vigil_end(core, queue);
    lfi_view_reset(&queue->view);
    lfi_scan_rewind(&queue->scan);
    list_remove(&queue->read_link);
    list_remove(&queue->dirty_link);
    disarm(core, &queue->timer);
    queue->in_flight = false;
    queue->read_due = false;
    queue->resting = false;
    if (queue->users == 0) {
        lfi_tree_remove(&core->queue_tree, &queue->name);
        list_remove(&queue->link);
        lfi_scan_clear(&queue->scan);
        free(queue);
    }
}

void lfi_queues_reset(struct core *core)
{
    LIST_EACH (link, &core->queues) {
        reset(core, CONTAINER_OF(link, struct queue, link));
    }
}

static void poll_or_free(struct core *core, struct timer *timer)
{
    struct queue *queue = CONTAINER_OF(timer, struct queue, timer);
    queue->resting = false;
    if (queue->users > 0) {
        queue->read_due = true;
        lfi_queue_touch(core, queue);
    } else if (queue->in_flight) {
        arm_in(core, timer, LINGER);
    } else {
        reset(core, queue);
    }
}

static struct queue *make(struct core *core, struct bytes name)
{
    struct queue *queue = calloc(1, sizeof *queue);
    if (!queue || lfi_scan_init(&queue->scan, name) != 0) {
        free(queue);
        return NULL;
    }
    queue->name = queue->scan.span.name;
    if (!lfi_tree_add(&core->queue_tree, &queue->name)) {
        lfi_scan_clear(&queue->scan);
        free(queue);
        return NULL;
    }
    queue->timer.fire = poll_or_free;
    lfi_view_init(&queue->view);
    list_init(&queue->link);
    list_init(&queue->dirty_link);
    list_init(&queue->read_link);
    list_append(&core->queues, &queue->link);
    return queue;
}

struct queue *lfi_queue_get(struct core *core, struct bytes name)
{
    struct queue *queue = lfi_queue_find(core, name);
    if (!queue) {
        queue = make(core, name);
    }
    if (queue && queue->users++ == 0) {
        disarm(core, &queue->timer);
        queue->resting = false;
    }
    return queue;
}

void lfi_queue_put(struct core *core, struct queue *queue)
{
    if (--queue->users == 0) {
        arm_in(core, &queue->timer, LINGER);
    }
}

void lfi_queue_touch(struct core *core, struct queue *queue)
{
    if (list_empty(&queue->dirty_link)) {
        list_append(&core->dirty, &queue->dirty_link);
    }
}

void lfi_queue_want_read(struct core *core, struct queue *queue)
{
    if (!queue->read_due) {
        queue->read_due = true;
        lfi_queue_touch(core, queue);
    }
}

int64_t lfi_queue_proof(const struct queue *queue, const struct entry *entry)
{
    return lfi_vigil_covers(queue, entry) ? max64(entry->seen, queue->watch.reached) : entry->seen;
}

const struct entry *lfi_queue_first_waiter(const struct queue *queue)
{
    LIST_EACH (link, &queue->view.entries) {
        const struct entry *entry = CONTAINER_OF(link, struct entry, link);
        const struct request *request = entry_request(entry);
        if (request && request->state == REQUEST_WAITING) {
            return entry;
        }
    }
    return NULL;
}

/* What a walk along the queue has passed so far. */
struct survey {
    struct admission admission;
    int permits;   /* of the oldest counted request */
    bool leaver;   /* one of this client's keys, on its way out */
    bool standing; /* one of this client's requests */
    bool waiting;  /* one that is not granted yet */
    bool unread;   /* one whose place the view does not know yet */
    bool guards_holder;
    const struct entry *first_blocked;
};

static bool can_judge(const struct view *view, const struct entry *entry, bool admitted, bool fails)
{
    /* A watch may trail, so nothing fails on account of keys that no read has shown ahead of it. */
    if (fails) {
        return entry->created <= min64(view->known, view->whole);
    }
    /* The newest keys can show that it must wait, but not whether older permits agree with it. */
    const bool just_waits = !admitted && entry->rule.mode != LF_MODE_COUNTED;
    return entry->created <= view->known || (just_waits && entry->created <= view->glimpsed);
}

static void consider(struct core *core, struct queue *queue, struct survey *survey,
                     const struct entry *entry, bool admitted)
{
    struct place *place = entry->place;
    struct request *request = entry_request(entry);
    const bool conflicts =
        entry->rule.mode == LF_MODE_COUNTED && entry->rule.permits != survey->permits;
    if (!can_judge(&queue->view, entry, admitted, !admitted && (conflicts || request->trying))) {
        place->clear = 0;
        survey->unread = true;
    } else if (admitted) {
        if (place->clear == 0) {
            place->clear = max64(queue->view.gone, entry->created);
        }
        lfi_request_admitted(core, request);
    } else if (conflicts) {
        lfi_request_fail(core, request, LF_ECONFLICT,
                         "this request has %d permits, but one ahead of it has %d; all users of a "
                         "name must agree",
                         entry->rule.permits, survey->permits);
    } else {
        place->clear = 0;
        /* A try must not fail on account of this client's own release, which is under way. */
        if (!request->trying || !survey->leaver) {
            lfi_request_blocked(core, request);
        }
        if (!survey->first_blocked && entry_request(entry)) {
            survey->first_blocked = entry;
        }
    }
}

static struct survey walk(struct core *core, struct queue *queue)
{
    struct survey survey = {0};
    LIST_EACH (link, &queue->view.entries) {
        const struct entry *entry = CONTAINER_OF(link, struct entry, link);
        const bool admitted = lfi_admit(&survey.admission, entry->rule);
        if (survey.permits == 0) {
            survey.permits = entry->rule.permits;
        }
        const struct request *request = entry_request(entry);
        if (request && request->state == REQUEST_WAITING) {
            consider(core, queue, &survey, entry, admitted);
            request = entry_request(entry);
        }
        if (request) {
            survey.standing = true;
            survey.waiting |= request->state == REQUEST_WAITING;
            survey.guards_holder |= request->watched;
        } else if (entry->place && admitted && !timer_armed(&entry->place->ticket->delay)) {
            survey.leaver = true;
        }
    }
    return survey;
}

void lfi_queue_settle(struct core *core, struct queue *queue)
{
    const struct survey survey = walk(core, queue);
    if (!survey.standing) {
        queue->read_due = false;
    }
    if (survey.unread) {
        queue->read_due = true;
    }
    lfi_vigil_choose(core, queue, survey.first_blocked, survey.guards_holder);
    if (queue_reading(queue) || !survey.standing || queue->resting) {
        return;
    }
    if (survey.waiting) {
        arm_within(core, &queue->timer, poll_interval(core));
    }
    if (lfi_vigil_has_gap(queue)) {
        if (queue->vigil == VIGIL_SLEEP) {
            arm_within(core, &queue->timer, SLEEP_GAP_DELAY);
        } else {
            queue->read_due = true;
        }
    }
    if (queue->read_due && list_empty(&queue->read_link)) {
        list_append(&core->readers, &queue->read_link);
    }
}

/* Whether the client would hear of each key's deletion without reading it again. */
static bool worth_reading_only_news(const struct queue *queue)
{
    size_t count = 0;
    LIST_EACH (link, &queue->view.entries) {
        const struct entry *entry = CONTAINER_OF(link, struct entry, link);
        if (!entry->place && !lfi_vigil_covers(queue, entry)) {
            return false;
        }
        count++;
    }
    return count >= INCREMENTAL_FROM;
}

/* Keeps the replies of a hand-over small, however long the queue is. */
static void narrow_scan(struct queue *queue, bool joining)
{
    int64_t newest_own = 0;
    bool shows_others = false;
    LIST_EACH (link, &queue->view.entries) {
        const struct entry *entry = CONTAINER_OF(link, struct entry, link);
        newest_own = entry->place ? entry->created : newest_own;
        shows_others |= !entry->place;
    }
    if (!joining) {
        queue->scan.until = queue->vigil == VIGIL_SLEEP ? newest_own : 0;
    } else if (!queue->read_due && queue->crowded && !shows_others) {
        /* The new key, and enough ahead of it to choose between following and sleeping. */
        queue->scan.newest = 1 + FOLLOW_WITHIN + 1;
    } else if (!queue->read_due && worth_reading_only_news(queue)) {
        queue->scan.since = queue->view.known;
    }
}

struct etcd_op lfi_queue_read(struct queue *queue, bool joining)
{
    if (queue->scan.revision == 0) {
        /* A filtered or sorted range makes etcd load every nested key, whatever the limit. */
        if (!queue->paged) {
            narrow_scan(queue, joining);
        }
        queue->crowded = queue->crowded && !joining;
        queue->read_due = false;
        lfi_view_begin_read(&queue->view);
    }
    queue->in_flight = true;
    return lfi_scan_next(&queue->scan);
}

static void end_read(struct core *core, struct queue *queue)
{
    queue->in_flight = false;
    lfi_scan_rewind(&queue->scan);
    lfi_view_end_read(&queue->view);
    lfi_queue_touch(core, queue);
}

void lfi_queue_read_failed(struct core *core, struct queue *queue)
{
    queue->read_due = true;
    end_read(core, queue);
}

static void rest(struct core *core, struct queue *queue)
{
    lfi_queue_read_failed(core, queue);
    queue->resting = true;
    arm_within(core, &queue->timer, poll_interval(core));
}

void lfi_queue_read_done(struct core *core, struct queue *queue, const struct etcd_op_result *page,
                         int64_t revision)
{
    queue->alone = false;
    queue->read_at = core->now;
    if (lfi_scan_absorb(&queue->scan, page, revision) != 0) {
        rest(core, queue);
    } else if (!scan_done(&queue->scan)) {
        queue->paged = true;
        queue->in_flight = false;
        list_append(&core->readers, &queue->read_link);
    } else {
        if (scan_from_oldest(&queue->scan) && queue->users > 0) {
            disarm(core, &queue->timer);
            queue->resting = false;
        }
        lfi_view_merge(core, &queue->view, &queue->scan);
        end_read(core, queue);
    }
}

void lfi_queue_read_refused(struct core *core, struct queue *queue, const struct etcd_reply *reply)
{
    if (reply->outcome == ETCD_COMPACTED) {
        lfi_queue_read_failed(core, queue);
        return;
    }
    rest(core, queue);
    LIST_EACH (link, &queue->view.entries) {
        struct request *request = entry_request(CONTAINER_OF(link, struct entry, link));
        if (request) {
            lfi_request_fail(core, request, lfi_refusal_code(reply->outcome), "%s", reply->error);
        }
    }
}
