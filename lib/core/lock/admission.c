#include "core/lock/admission.h"

#include "core/lock/hold.h"
#include "core/lock/internal.h"
#include "core/lock/watch_mode.h"

/* What a walk along the queue has passed so far. */
struct walk {
    struct admission admission;
    int permits;      /* of the oldest counted request */
    bool has_leaver;  /* one of this client's keys, on its way out */
    bool has_request; /* one of this client's requests */
    bool has_waiter;  /* one that is not granted yet */
    bool needs_read;  /* one whose place the cache does not know yet */
    bool guards_holder;
    const struct queue_entry *first_blocked;
};

/* The latest revision at which the key is known to have stood. */
static int64_t proven_rev(const struct own_key *own)
{
    const struct queue_entry *entry = &own->entry;
    return queue_watches(own->queue, entry) ? max64(entry->seen_rev, own->queue->watch.reached_rev)
                                            : entry->seen_rev;
}

/* A request may hold once there is one revision at which all its keys stood and nothing blocked
 * any of them. */
static void grant_if_proven(struct request *request)
{
    const struct keyset *keyset = request->keyset;
    int64_t clear_rev = 0;
    for (size_t i = 0; i < keyset->key_count; i++) {
        if (keyset->keys[i].clear_rev == 0) {
            return;
        }
        clear_rev = max64(clear_rev, keyset->keys[i].clear_rev);
    }
    if (!lfi_lease_healthy(request->locks->lease)) {
        return;
    }
    bool proven = true;
    for (size_t i = 0; i < keyset->key_count; i++) {
        const struct own_key *own = &keyset->keys[i];
        if (proven_rev(own) < clear_rev) {
            proven = false;
            if (!queue_reading(own->queue)) {
                lfi_queue_want_read(own->queue);
            }
        }
    }
    if (proven) {
        lfi_hold_begin(request);
    }
}

static bool can_judge(const struct queue_cache *cache, const struct queue_entry *entry,
                      bool admitted, bool would_fail)
{
    /* A watch may trail, so nothing fails on account of keys that no read has shown ahead of it. */
    if (would_fail) {
        return entry->create_rev <= min64(cache->complete_rev, cache->fresh_rev);
    }
    /* The newest keys can show that it must wait, but not whether older permits agree with it. */
    const bool just_waits = !admitted && entry->rule.mode != LF_MODE_COUNTED;
    return entry->create_rev <= cache->complete_rev ||
           (just_waits && entry->create_rev <= cache->newest_rev);
}

static void judge_waiter(struct walk *walk, const struct queue_entry *entry, bool admitted)
{
    struct own_key *own = entry->own;
    const struct queue_cache *cache = &own->queue->cache;
    struct request *request = entry_request(entry);
    const bool conflicts =
        entry->rule.mode == LF_MODE_COUNTED && entry->rule.permits != walk->permits;
    if (!can_judge(cache, entry, admitted, !admitted && (conflicts || request->trying))) {
        own->clear_rev = 0;
        walk->needs_read = true;
    } else if (admitted) {
        if (own->clear_rev == 0) {
            own->clear_rev = max64(cache->dropped_rev, entry->create_rev);
        }
        grant_if_proven(request);
    } else if (conflicts) {
        lfi_request_fail(request, LF_ECONFLICT,
                         "this request has %d permits, but one ahead of it has %d; all users of a "
                         "name must agree",
                         entry->rule.permits, walk->permits);
    } else {
        own->clear_rev = 0;
        /* A try must not fail on account of this client's own release, which is under way. */
        if (!request->trying || !walk->has_leaver) {
            lfi_request_blocked(request);
        }
        if (!walk->first_blocked && entry_request(entry)) {
            walk->first_blocked = entry;
        }
    }
}

static struct walk walk_queue(struct queue *queue)
{
    struct walk walk = {0};
    LIST_EACH (link, &queue->cache.entries) {
        const struct queue_entry *entry = entry_at(link);
        const bool admitted = lfi_admit(&walk.admission, entry->rule);
        if (walk.permits == 0) {
            walk.permits = entry->rule.permits;
        }
        const struct request *request = entry_request(entry);
        if (request && request->state == REQUEST_WAITING) {
            judge_waiter(&walk, entry, admitted);
            request = entry_request(entry);
        }
        if (request) {
            walk.has_request = true;
            walk.has_waiter |= request->state == REQUEST_WAITING;
            walk.guards_holder |= request->watched;
        } else if (entry->own && admitted && !timer_armed(&entry->own->keyset->removal_delay)) {
            walk.has_leaver = true;
        }
    }
    return walk;
}

void lfi_queue_settle(struct queue *queue)
{
    struct locks *locks = queue->locks;
    const struct walk walk = walk_queue(queue);
    queue->read_due = walk.needs_read || (queue->read_due && walk.has_request);
    lfi_watch_mode_choose(queue, walk.first_blocked, walk.guards_holder);
    if (queue_reading(queue)) {
        return;
    }
    struct request *joiner = first_joiner(queue);
    if (joiner && list_empty(&joiner->state_link) && lfi_request_may_join(joiner)) {
        list_append(&locks->requests.ready, &joiner->state_link);
    }
    if (walk.has_request) {
        lfi_watch_mode_plan_poll(queue, walk.has_waiter);
    }
    /* A join reads the queue too, and other reads would keep it waiting. */
    if (!queue->read_due || queue->resting || joiner) {
        list_remove(&queue->read_link);
    } else if (list_empty(&queue->read_link)) {
        list_append(&locks->queues.readers, &queue->read_link);
    }
}
