#include "core/queue.h"
#include "core/request.h"
#include "core/state.h"

static void queue_removal(struct core *core, struct timer *timer)
{
    struct ticket *ticket = CONTAINER_OF(timer, struct ticket, delay);
    list_append(&core->removals, &ticket->work_link);
}

/* The keys are stored behind the places, at key_storage. */
static struct ticket *allocate(struct core *core, size_t place_count, size_t key_bytes)
{
    struct ticket *ticket =
        calloc(1, sizeof *ticket + place_count * sizeof *ticket->places + key_bytes);
    if (ticket) {
        ticket->serial = ++core->ticket_serial;
        ticket->delay.fire = queue_removal;
        ticket->place_count = place_count;
        list_init(&ticket->link);
        list_init(&ticket->work_link);
    }
    return ticket;
}

static char *key_storage(struct ticket *ticket)
{
    return (char *)(ticket->places + ticket->place_count);
}

static void init_place(struct ticket *ticket, size_t index, struct queue *queue, struct bytes key)
{
    struct place *place = &ticket->places[index];
    place->ticket = ticket;
    place->queue = queue;
    place->entry.key = key;
    place->entry.place = place;
    list_init(&place->entry.link);
}

struct ticket *lfi_ticket_new(struct core *core, struct request *request)
{
    size_t key_bytes = 0;
    for (size_t i = 0; i < request->queue_count; i++) {
        key_bytes += request->queues[i]->name.size + 1 + KEY_SUFFIX_MAX;
    }
    struct ticket *ticket = allocate(core, request->queue_count, key_bytes);
    if (!ticket) {
        return NULL;
    }
    char *storage = key_storage(ticket);
    for (size_t i = 0; i < request->queue_count; i++) {
        struct queue *queue = request->queues[i];
        const struct sequence sequence = lfi_sequence_take(&core->epochs, &queue->slots);
        const struct bytes key =
            lfi_key_format(storage, queue->name, core->lease.id, sequence.number, request->rule);
        ticket->places[i].sequence = sequence;
        storage += key.size + 1;
        queue->users++;
        init_place(ticket, i, queue, key);
        ticket->places[i].entry.rule = request->rule;
    }
    ticket->request = request;
    request->ticket = ticket;
    list_append(&core->tickets, &ticket->link);
    return ticket;
}

void lfi_ticket_adopt(struct core *core, struct bytes key)
{
    /* The application may have put keys of its own on the lease. */
    struct key_parts parts;
    if (!lfi_key_parse(key, &parts) || parts.lease != core->lease.id) {
        return;
    }
    const struct queue *known = lfi_queue_find(core, parts.name);
    if (known && lfi_sequence_just_returned(&core->epochs, &known->slots, parts.sequence)) {
        return;
    }
    lfi_sequence_retire(&core->epochs, parts.sequence);
    struct ticket *ticket = allocate(core, 1, key.size + 1);
    struct queue *queue = ticket ? lfi_queue_get(core, parts.name) : NULL;
    if (!queue) {
        free(ticket);
        return;
    }
    lfi_log(core, LF_LOG_DEBUG, queue->name.data, 0, "deleting a key that no request owns");
    init_place(ticket, 0, queue, bytes_store(key_storage(ticket), key));
    list_append(&core->tickets, &ticket->link);
    lfi_ticket_discard(core, ticket, 0);
}

void lfi_ticket_stand(struct core *core, struct ticket *ticket, int64_t revision)
{
    ticket->state = TICKET_STANDING;
    ticket->stood_at = core->now;
    ticket->guarded = true;
    for (size_t i = 0; i < ticket->place_count; i++) {
        struct place *place = &ticket->places[i];
        place->entry.created = revision;
        place->entry.seen = revision;
        list_append(&place->queue->view.entries, &place->entry.link);
    }
    bytes_store(core->lease.readable_key, ticket->places[0].entry.key);
}

void lfi_ticket_discard(struct core *core, struct ticket *ticket, int64_t delay)
{
    ticket->state = TICKET_DISCARDED;
    if (delay > 0) {
        arm_in(core, &ticket->delay, delay);
    } else {
        queue_removal(core, &ticket->delay);
    }
    for (size_t i = 0; i < ticket->place_count; i++) {
        lfi_queue_touch(core, ticket->places[i].queue);
    }
}

void lfi_ticket_vanished(struct core *core, struct ticket *ticket)
{
    if (ticket->state == TICKET_STANDING) {
        ticket->guarded = false; /* it would fail the whole batch */
        lfi_request_key_vanished(core, ticket->request);
    }
}

void lfi_ticket_detach(struct ticket *ticket)
{
    if (ticket->request) {
        ticket->request->ticket = NULL;
        ticket->request = NULL;
    }
}

void lfi_ticket_free(struct core *core, struct ticket *ticket)
{
    for (size_t i = 0; i < ticket->place_count; i++) {
        struct place *place = &ticket->places[i];
        if (!list_empty(&place->entry.link)) {
            /* The key may still stand, so the view no longer shows all that do. */
            list_remove(&place->entry.link);
            place->queue->view.known = 0;
        }
        lfi_sequence_return(&core->epochs, &place->queue->slots, place->sequence, ticket->reusable);
        lfi_queue_touch(core, place->queue);
        lfi_queue_put(core, place->queue);
    }
    lfi_ticket_detach(ticket);
    disarm(core, &ticket->delay);
    list_remove(&ticket->link);
    list_remove(&ticket->work_link);
    free(ticket);
}
