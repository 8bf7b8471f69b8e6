#include "core/hold.h"
#include "core/queue.h"
#include "core/state.h"

#include <stdarg.h>
#include <stdio.h>

/* A failed wait lingers this long at most, so that its key is normally gone when it returns. */
#define CLEAN_UP_PATIENCE (250 * MILLISECOND)

const char *lfi_request_name_of(const struct request *request)
{
    return request->queues[0]->name.data;
}

void lfi_request_drop_ticket(struct core *core, struct request *request, int64_t delay)
{
    struct ticket *ticket = request->ticket;
    if (ticket) {
        lfi_ticket_detach(ticket);
        if (ticket->state == TICKET_STANDING) {
            lfi_ticket_discard(core, ticket, delay);
        }
    }
}

static void destroy(struct core *core, struct request *request)
{
    lfi_request_drop_ticket(core, request, 0);
    disarm(core, &request->timer);
    list_remove(&request->link);
    list_remove(&request->state_link);
    for (size_t i = 0; i < request->queue_count; i++) {
        lfi_queue_put(core, request->queues[i]);
    }
    if (request->state != REQUEST_LEAVING) {
        core->key_count -= request->queue_count;
    }
    free(request->value);
    free(request);
}

void lfi_request_notify(struct core *core, struct request *request, struct notice notice)
{
    notice.token = request->token;
    if (request->owner) {
        core->options.hooks.notify(core->options.hooks.context, request->owner, &notice);
    }
    if (notice.last) {
        destroy(core, request);
    }
}

/* Gives the last notice of a LEAVING request. */
static void conclude(struct core *core, struct request *request, lf_loss loss)
{
    char error[ERROR_TEXT_MAX];
    char summary[LF_NAME_MAX + REQUEST_CAUSE_MAX + 16];
    struct notice notice = {
        .type = request->outcome, .last = true, .code = request->code, .loss = loss};
    if (request->code != 0) {
        snprintf(summary, sizeof summary, "lock \"%s\": %s", lfi_request_name_of(request),
                 request->cause);
        const bool unreachable =
            !request->backlogged && (request->code == LF_EUNAVAILABLE ||
                                     (request->code == LF_ETIMEDOUT && !request->announced));
        notice.error =
            unreachable ? lfi_members_report(core, summary, error, sizeof error) : summary;
    }
    lfi_request_notify(core, request, notice);
}

/* A failed acquire keeps its own code, whatever becomes of its clean-up. */
static void spoil_release(struct request *request, int code, const char *cause)
{
    if (request->outcome == LF_EVENT_RELEASED) {
        request->code = code;
        snprintf(request->cause, sizeof request->cause, "%s", cause);
    }
}

void lfi_request_cannot_leave(struct core *core, struct request *request, int code,
                              const char *cause)
{
    spoil_release(request, code, cause);
    conclude(core, request, LF_LOSS_NONE);
}

static void left_after_loss(struct core *core, struct request *request, lf_loss loss)
{
    if (request->was_held) {
        lfi_hold_count_loss(core, request, loss);
        spoil_release(request, LF_ELOST, lf_loss_text(loss));
    }
    conclude(core, request, request->was_held ? loss : LF_LOSS_NONE);
}

void lfi_request_left(struct core *core, struct request *request, bool intact)
{
    if (intact) {
        conclude(core, request, LF_LOSS_NONE);
    } else {
        left_after_loss(core, request, LF_LOSS_KEY_DELETED);
    }
}

static void stop_waiting_for_etcd(struct core *core, struct timer *timer)
{
    struct request *request = CONTAINER_OF(timer, struct request, timer);
    if (!request->ticket) {
        conclude(core, request, LF_LOSS_NONE);
        return;
    }
    lfi_request_cannot_leave(core, request, LF_EUNAVAILABLE,
                             "the hold has ended, but etcd has not confirmed the release");
}

/* The notice always comes later, so callers may go on using the request and its queues. */
static void leave(struct core *core, struct request *request, lf_event_type outcome,
                  int64_t patience)
{
    request->state = REQUEST_LEAVING;
    core->key_count -= request->queue_count;
    request->outcome = outcome;
    list_remove(&request->state_link);
    if (request->ticket && request->ticket->state == TICKET_STANDING) {
        lfi_ticket_discard(core, request->ticket, 0);
    }
    request->timer.fire = stop_waiting_for_etcd;
    arm_in(core, &request->timer, request->ticket ? patience : 0);
}

void lfi_request_fail(struct core *core, struct request *request, int code, const char *format, ...)
{
    if (request->state != REQUEST_JOINING && request->state != REQUEST_WAITING) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(request->cause, sizeof request->cause, format, arguments);
    va_end(arguments);
    request->code = code;
    lfi_log(core, LF_LOG_DEBUG, lfi_request_name_of(request), 0, "not acquired: %s",
            request->cause);
    const int64_t patience = code == LF_EBUSY          ? core->request_timeout
                             : code == LF_EUNAVAILABLE ? 0
                                                       : CLEAN_UP_PATIENCE;
    leave(core, request, LF_EVENT_FAILED, patience);
}

/* A queue takes one join and one page at a time, so a request can run out of time on a good link.
 */
static bool is_backlogged(const struct core *core, const struct request *request)
{
    const int64_t lately = max64(request->since, core->now - core->request_timeout);
    bool backlogged = false;
    for (size_t i = 0; i < request->queue_count; i++) {
        backlogged |= request->queues[i]->read_at > lately;
    }
    return backlogged && !request->announced && lfi_lease_healthy(core);
}

static void time_out(struct core *core, struct timer *timer)
{
    struct request *request = CONTAINER_OF(timer, struct request, timer);
    request->backlogged = is_backlogged(core, request);
    if (request->backlogged) {
        lfi_request_fail(core, request, request->trying ? LF_EUNAVAILABLE : LF_ETIMEDOUT,
                         "etcd answers, but time ran out behind earlier requests for this lock");
    } else if (request->trying) {
        lfi_request_fail(core, request, LF_EUNAVAILABLE, "cannot reach etcd");
    } else {
        lfi_request_fail(core, request, LF_ETIMEDOUT, "timed out waiting for %s",
                         request->announced ? "its holder" : "etcd");
    }
}

void lfi_request_rejoin(struct core *core, struct request *request)
{
    lfi_request_drop_ticket(core, request, 0);
    if (request->state != REQUEST_JOINING) {
        request->state = REQUEST_JOINING;
        list_append(&core->joiners, &request->state_link);
    }
}

void lfi_request_start_over(struct core *core, struct request *request)
{
    request->state = REQUEST_JOINING;
    request->token = 0;
    request->announced = false;
    request->since = core->now;
    request->timer.fire = time_out;
    disarm(core, &request->timer);
    list_append(&core->joiners, &request->state_link);
}

void lfi_request_joined(struct request *request)
{
    request->state = REQUEST_WAITING;
    request->alone = false;
    list_remove(&request->state_link);
}

/* It may hold once there is one revision at which all its keys stood and nothing blocked any. */
void lfi_request_admitted(struct core *core, struct request *request)
{
    const struct ticket *ticket = request->ticket;
    int64_t clear = 0;
    for (size_t i = 0; i < ticket->place_count; i++) {
        if (ticket->places[i].clear == 0) {
            return;
        }
        clear = max64(clear, ticket->places[i].clear);
    }
    if (!lfi_lease_healthy(core)) {
        return;
    }
    bool proven = true;
    for (size_t i = 0; i < ticket->place_count; i++) {
        const struct place *place = &ticket->places[i];
        if (lfi_queue_proof(place->queue, &place->entry) < clear) {
            proven = false;
            if (!queue_reading(place->queue)) {
                lfi_queue_want_read(core, place->queue);
            }
        }
    }
    if (proven) {
        lfi_hold_begin(core, request);
    }
}

void lfi_request_blocked(struct core *core, struct request *request)
{
    if (request->trying) {
        lfi_request_fail(core, request, LF_EBUSY, "it is held");
    } else if (!request->announced) {
        request->announced = true;
        core->stats[LF_STAT_WAITS]++;
        lfi_log(core, LF_LOG_DEBUG, lfi_request_name_of(request), 0, "waiting");
        lfi_request_notify(core, request, (struct notice){.type = LF_EVENT_WAITING});
    }
}

void lfi_request_key_vanished(struct core *core, struct request *request)
{
    if (request->state == REQUEST_HELD) {
        lfi_hold_key_vanished(core, request);
    } else {
        lfi_log(core, LF_LOG_WARNING, lfi_request_name_of(request), 0,
                "the waiting key has vanished; joining again");
        lfi_request_rejoin(core, request);
    }
}

void lfi_requests_fail_joining(struct core *core, int code, const char *cause)
{
    LIST_EACH (link, &core->joiners) {
        lfi_request_fail(core, CONTAINER_OF(link, struct request, state_link), code, "%s", cause);
    }
}

void lfi_requests_lease_lost(struct core *core, lf_loss reason)
{
    LIST_EACH (link, &core->requests) {
        struct request *request = CONTAINER_OF(link, struct request, link);
        if (request->state == REQUEST_HELD || request->state == REQUEST_ENDING) {
            lfi_hold_lose(core, request, reason);
        } else if (request->state != REQUEST_LEAVING) {
            lfi_request_rejoin(core, request);
        } else if (reason == LF_LOSS_DEADLINE) {
            stop_waiting_for_etcd(core, &request->timer);
        } else {
            left_after_loss(core, request, reason);
        }
    }
}

void lfi_requests_close(struct core *core)
{
    LIST_EACH (link, &core->requests) {
        struct request *request = CONTAINER_OF(link, struct request, link);
        if (request->state == REQUEST_HELD) {
            lfi_hold_end(core, request);
        }
        const struct notice notice = {
            .type = LF_EVENT_FAILED,
            .last = true,
            .code = LF_ECANCELED,
            .error = "the client is closed",
        };
        lfi_request_notify(core, request, notice);
    }
}

int lfi_core_set_value(struct request *request, struct bytes value)
{
    char *copy = bytes_duplicate(value);
    if (!copy) {
        return LF_ENOMEM;
    }
    free(request->value);
    request->value = copy;
    request->value_size = value.size;
    return 0;
}

int lfi_core_acquire(struct core *core, const struct request_spec *spec, struct request **out)
{
    if (core->key_count + spec->name_count > LF_KEYS_MAX) {
        return LF_ELIMIT;
    }
    struct request *request = calloc(1, sizeof *request + spec->name_count * sizeof(void *));
    if (!request) {
        return LF_ENOMEM;
    }
    list_init(&request->link);
    list_init(&request->state_link);
    for (size_t i = 0; i < spec->name_count; i++) {
        request->queues[i] = lfi_queue_get(core, bytes_of(spec->names[i]));
        if (!request->queues[i]) {
            break;
        }
        request->queue_count++;
        core->key_count++;
    }
    if (request->queue_count < spec->name_count || lfi_core_set_value(request, spec->value) != 0) {
        destroy(core, request);
        return LF_ENOMEM;
    }
    request->owner = spec->owner;
    request->rule = spec->rule;
    request->trying = spec->timeout == 0;
    request->persistent = spec->persistent;
    request->max_hold = spec->max_hold;
    list_append(&core->requests, &request->link);
    lfi_request_start_over(core, request);
    arm_in(core, &request->timer, request->trying ? core->options.connect_timeout : spec->timeout);
    *out = request;
    return 0;
}

void lfi_core_cancel(struct core *core, struct request *request)
{
    lfi_request_fail(core, request, LF_ECANCELED, "the wait was cancelled");
}

void lfi_core_release(struct core *core, struct request *request)
{
    request->persistent = false;
    if (request->state == REQUEST_LEAVING || lfi_hold_expire(core, request)) {
        return;
    }
    if (request->state == REQUEST_HELD) {
        request->was_held = true;
        lfi_hold_end(core, request);
        lfi_log(core, LF_LOG_INFO, lfi_request_name_of(request), request->token, "released");
    }
    leave(core, request, LF_EVENT_RELEASED, core->options.connect_timeout);
}

void lfi_core_abandon(struct core *core, struct request *request)
{
    request->owner = NULL;
    lfi_core_release(core, request);
}

struct bytes lfi_core_held_key(const struct core *core, struct bytes name, int64_t token)
{
    const struct queue *queue = lfi_queue_find(core, name);
    if (queue && !list_empty(&queue->view.entries)) {
        const struct entry *oldest = CONTAINER_OF(queue->view.entries.next, struct entry, link);
        const struct request *request = entry_request(oldest);
        if (request && request->state == REQUEST_HELD && token != 0 && request->token == token) {
            return oldest->key;
        }
    }
    return (struct bytes){0};
}
