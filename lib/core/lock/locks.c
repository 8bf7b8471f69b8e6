/* What the part as a whole does on events from below, and answers to those above. */
#include "core/lock/admission.h"
#include "core/lock/hold.h"
#include "core/lock/internal.h"
#include "core/lock/keyset_check.h"
#include "core/lock/observer.h"

_Static_assert(KEY_MAX <= WITNESS_KEY_MAX, "any key can be the lease's witness");

static struct request *request_at(struct list *link)
{
    return CONTAINER_OF(link, struct request, link);
}

struct locks *lfi_locks_new(struct conn *conn, struct lease *lease, int64_t connect_timeout,
                            struct timers *timers, struct telemetry *telemetry)
{
    struct locks *locks = calloc(1, sizeof *locks);
    if (!locks) {
        return NULL;
    }
    locks->conn = conn;
    locks->lease = lease;
    locks->timers = timers;
    locks->telemetry = telemetry;
    locks->connect_timeout = connect_timeout;
    locks->release_timeout = connect_timeout;
    struct list *const lists[] = {
        &locks->requests.all,
        &locks->requests.ready,
        &locks->requests.ending,
        &locks->keysets.all,
        &locks->keysets.broken,
        &locks->keysets.standing,
        &locks->keysets.removals,
        &locks->keysets.vanished,
        &locks->queues.all,
        &locks->queues.unsettled,
        &locks->queues.readers,
        &locks->observers,
        NULL,
    };
    for (struct list *const *list = lists; *list; list++) {
        list_init(*list);
    }
    lfi_batches_init(locks);
    return locks;
}

void lfi_locks_set_release_timeout(struct locks *locks, int64_t timeout)
{
    locks->release_timeout = timeout;
}

/* Forgets all that stood on the lease. Requests must have let go of their keysets. */
static void forget_keys(struct locks *locks)
{
    lfi_sweep_stop(locks);
    lfi_batches_cancel(locks);
    for (struct list *link; (link = list_pop(&locks->keysets.all));) {
        lfi_keyset_free(CONTAINER_OF(link, struct keyset, link));
    }
    lfi_queues_reset(locks);
}

void lfi_locks_close(struct locks *locks)
{
    const struct notice closed = {.type = LF_EVENT_FAILED,
                                  .last = true,
                                  .code = LF_ECANCELED,
                                  .error = "the client is closed"};
    LIST_EACH (link, &locks->requests.all) {
        if (request_at(link)->state == REQUEST_HELD) {
            lfi_hold_end(request_at(link));
        }
        lfi_request_notify(request_at(link), closed);
    }
    lfi_locks_fail_observers(locks, closed.code, closed.error);
    forget_keys(locks);
}

static void lose_lease(struct request *request, lf_loss reason)
{
    if (request->state == REQUEST_HELD || request->state == REQUEST_ENDING) {
        lfi_hold_lose(request, reason);
    } else if (request->state != REQUEST_LEAVING) {
        lfi_request_rejoin(request);
    } else if (reason == LF_LOSS_DEADLINE) {
        lfi_request_stop_leaving(request);
    } else {
        lfi_request_left(request, reason);
    }
}

static void tell_request(struct request *request, const struct lease_event *event)
{
    const bool held = request->state == REQUEST_HELD;
    const bool safe_again = event->kind == LEASE_SAFE_AGAIN;
    if ((event->kind == LEASE_RENEWED || safe_again) &&
        (held || request->state == REQUEST_WAITING)) {
        lfi_keyset_check(request->keyset);
    }
    if (event->kind == LEASE_LOST) {
        lose_lease(request, event->loss);
    } else if (event->kind == LEASE_ENDING && (held || request->state == REQUEST_ENDING)) {
        lfi_hold_lose_soon(request, event->loss);
    } else if (event->kind == LEASE_AT_RISK && held) {
        lfi_hold_at_risk(request);
    } else if ((event->kind == LEASE_RENEWED || safe_again) && held) {
        lfi_hold_renewed(request, safe_again);
    } else if (safe_again && request->state == REQUEST_WAITING) {
        lfi_request_touch_queues(request);
    }
}

static void take_news_of_witness(struct locks *locks, const struct lease_event *event)
{
    /* A release on another thread may have discarded it since the lease was told. */
    struct own_key *own = lfi_keysets_witness(locks);
    if (!own || own->entry.create_rev != event->witness_create_rev ||
        !bytes_equal(own->entry.key, event->witness_key)) {
        return;
    }
    if (event->kind == LEASE_WITNESS_GONE) {
        lfi_cache_drop(&own->queue->cache, &own->entry, event->revision);
        lfi_queue_want_read(own->queue);
    } else if (event->kind == LEASE_WITNESS_MOVED) {
        lfi_keyset_moved(own->keyset);
    } else if (own->keyset->key_count == 1) {
        own->keyset->checked_at = max64(own->keyset->checked_at, event->time);
    }
}

void lfi_locks_take_lease_event(struct locks *locks, const struct lease_event *event)
{
    switch (event->kind) {
    case LEASE_GRANTED:
        lfi_sweep_start(locks);
        return;
    case LEASE_REFUSED:
        lfi_locks_fail_joining(locks, event->code, event->error, false);
        return;
    case LEASE_ALIVE:
        lfi_holds_explain(locks, event->time);
        return;
    case LEASE_WITNESS_GONE:
    case LEASE_WITNESS_MOVED:
        take_news_of_witness(locks, event);
        return;
    default:
        take_news_of_witness(locks, event);
        break;
    }
    LIST_EACH (link, &locks->requests.all) {
        tell_request(request_at(link), event);
    }
    if (event->kind == LEASE_LOST) {
        forget_keys(locks);
    } else if (!list_empty(&locks->requests.ending)) {
        lfi_lease_renew_now(locks->lease); /* the one just confirmed was too early to explain it */
    }
}

static void lose_key(struct keyset *keyset)
{
    struct request *request = keyset->request;
    keyset->guarded = false; /* the compare would fail a whole batch */
    if (request->state == REQUEST_HELD) {
        lfi_hold_lose_soon(request, LF_LOSS_KEY_DELETED);
    } else {
        lfi_log(keyset->locks->telemetry, LF_LOG_WARNING, request_name(request), 0,
                "the waiting key has vanished; joining again");
        lfi_request_rejoin(request);
    }
}

void lfi_locks_end_step(struct locks *locks)
{
    for (struct list *link; (link = list_pop(&locks->keysets.vanished));) {
        struct keyset *keyset = entry_at(link)->own->keyset;
        if (keyset->state == KEYSET_STANDING) {
            lose_key(keyset);
        }
    }
    const struct own_key *own = lfi_keysets_witness(locks);
    lfi_lease_set_witness(locks->lease, own ? own->entry.key : (struct bytes){0},
                          own ? own->entry.create_rev : 0);
    lfi_lease_defer_confirmation(locks->lease,
                                 locks->requests.distant_count > 0 &&
                                     locks->requests.distant_count == locks->requests.name_count);
}

bool lfi_locks_settle_next(struct locks *locks)
{
    struct list *link = list_pop(&locks->queues.unsettled);
    if (link) {
        lfi_queue_settle(CONTAINER_OF(link, struct queue, unsettled_link));
    }
    return link != NULL;
}

bool lfi_locks_unsettled(const struct locks *locks)
{
    return !list_empty(&locks->queues.unsettled);
}

void lfi_locks_send(struct locks *locks)
{
    if (!list_empty(&locks->requests.ready)) {
        lfi_lease_ask(locks->lease);
    }
    lfi_batches_send(locks);
}

void lfi_locks_fail_joining(struct locks *locks, int code, const char *cause, bool passing)
{
    LIST_EACH (link, &locks->requests.all) {
        struct request *request = request_at(link);
        if (request->state == REQUEST_JOINING && !(passing && request->candidate)) {
            lfi_request_fail(request, code, "%s", cause);
        }
    }
}

struct held_key lfi_locks_held_key(const struct locks *locks, struct bytes name, int64_t token)
{
    const struct queue *queue = lfi_queue_find(locks, name);
    const struct queue_entry *oldest = queue ? first_entry(&queue->cache.entries) : NULL;
    const struct request *request = oldest ? entry_request(oldest) : NULL;
    return request && request->state == REQUEST_HELD && token != 0 && request->token == token
               ? (struct held_key){oldest->key, request->id, lfi_hold_deadline(request)}
               : (struct held_key){0};
}

int lfi_locks_set_value(struct locks *locks, uint64_t request_id, struct bytes value)
{
    LIST_EACH (link, &locks->requests.all) {
        if (request_at(link)->id == request_id) {
            return lfi_request_set_value(request_at(link), value);
        }
    }
    return 0;
}

bool lfi_locks_use_name(const struct locks *locks, struct bytes name)
{
    const struct queue *queue = lfi_queue_find(locks, name);
    return (queue && queue->users > 0) || lfi_observers_use_name(locks, name);
}
