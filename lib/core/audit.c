#include "core/queue.h"
#include "core/state.h"
#include "core/ticket.h"

struct listed_key {
    struct bytes key; /* first, for compare_keys */
    bool owned;
};

static int compare_keys(const void *left, const void *right)
{
    return bytes_compare(*(const struct bytes *)left, *(const struct bytes *)right);
}

static void check_tickets(struct core *core, struct listed_key *keys, size_t count, int64_t sent_at)
{
    LIST_EACH (link, &core->tickets) {
        struct ticket *ticket = CONTAINER_OF(link, struct ticket, link);
        for (size_t i = 0; i < ticket->place_count; i++) {
            const struct place *place = &ticket->places[i];
            struct listed_key *found =
                bsearch(&place->entry.key, keys, count, sizeof *keys, compare_keys);
            if (found) {
                found->owned = true;
            } else if (ticket->state == TICKET_STANDING && ticket->stood_at <= sent_at) {
                lfi_queue_want_read(core, place->queue);
            }
        }
    }
}

static void listed(struct core *core, struct call *call, enum verdict verdict,
                   const struct etcd_reply *reply)
{
    if (verdict != VERDICT_DONE) {
        return;
    }
    if (reply->ttl_s < 0) {
        lfi_lease_renew_now(core);
        return;
    }
    const size_t count = reply->lease_key_count;
    struct listed_key *keys = calloc(count + 1, sizeof *keys);
    if (!keys) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        keys[i].key = reply->lease_keys[i];
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    check_tickets(core, keys, count, call->sent_at);
    /* A ticket exists before its put is sent and an adopted key is retired, so this cannot race. */
    for (size_t i = 0; i < count; i++) {
        if (!keys[i].owned) {
            lfi_ticket_adopt(core, keys[i].key);
        }
    }
    free(keys);
}

/* Holds without a watch rely on the audit to learn of a deletion within a renewal period. */
static int64_t interval(const struct core *core)
{
    return lfi_lease_period(&core->lease) / (list_empty(&core->unwatched) ? 1 : 2);
}

static void list_keys(struct core *core, struct timer *timer)
{
    arm_in(core, timer, interval(core));
    if (!lfi_may_send(core)) {
        arm_within(core, timer, core->request_timeout / 2);
    } else if (!call_busy(&core->audit.call)) {
        const struct etcd_request request = {
            .method = ETCD_LEASE_TIME_TO_LIVE,
            .lease = core->lease.id,
            .list_keys = true,
        };
        core->epochs.listings++;
        lfi_call_send(core, &core->audit.call, &request, listed);
    }
}

void lfi_audit_start(struct core *core)
{
    core->audit.next.fire = list_keys;
    arm_in(core, &core->audit.next, interval(core));
}

void lfi_audit_hasten(struct core *core)
{
    arm_within(core, &core->audit.next, interval(core));
}

void lfi_audit_stop(struct core *core)
{
    lfi_call_cancel(core, &core->audit.call);
    disarm(core, &core->audit.next);
}
