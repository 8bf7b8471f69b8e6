#include "core/lock/admission.h"

#include "core/lock/hold.h"
#include "core/lock/internal.h"
#include "core/lock/keyset_check.h"
#include "core/lock/spare_key.h"
#include "core/lock/watch_mode.h"

/* Further plain requests wait inside the client, so that a long line of its threads costs etcd, and
 * each hand-over, no more than this many. */
#define WAITING_KEYS_MAX 250

/* Behind this many of the client's own waiters a join is in no hurry. For so long after a grant it
 * waits to share a txn with that hold's release. */
#define UNHURRIED_BEHIND 2
#define RELEASE_WAIT (2 * MILLISECOND)

/* What a walk along the queue has passed so far. */
struct walk {
    struct admission admission;
    int permits;          /* of the oldest counted request */
    size_t request_count; /* this client's */
    size_t waiter_count;  /* those of them that are not granted yet */
    size_t blocked_count; /* those of them that are known to be behind others */
    bool has_leaver;      /* an admitted key of this client, on its way out */
    bool removal_unsent;  /* and its delete waits for the next batch */
    bool needs_read;      /* the cache does not know a waiter's place yet */
    bool guards_holder;
    bool notifies_holder; /* a watched hold is to hear of waiters */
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
    struct keyset *keyset = request->keyset;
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
    bool proven = lfi_keyset_check(keyset);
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
    if (!can_judge(cache, entry, admitted,
                   !admitted && (conflicts || request->trying || request->overdue))) {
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
        /* This client's own release, which is under way, is no contention. */
        if (!walk->has_leaver) {
            lfi_request_blocked(request);
        }
        if (entry_request(entry) && walk->blocked_count++ == 0) {
            walk->first_blocked = entry;
        }
    }
}

/* For a key that no request of this client stands by. */
static void pass_ownerless_key(const struct queue *queue, struct walk *walk,
                               struct queue_entry *entry, bool admitted)
{
    struct keyset *keyset = entry->own ? entry->own->keyset : NULL;
    if (keyset && admitted) {
        if (keyset_spare(keyset)) {
            lfi_keyset_discard(keyset, 0);
        }
        walk->has_leaver |= !timer_armed(&keyset->removal_delay);
        walk->removal_unsent |= !timer_armed(&keyset->removal_delay) && !keyset->in_batch;
    } else if (!keyset && !entry->stray && entry->lease == lfi_lease_id(queue->locks->lease)) {
        walk->has_leaver |= admitted;
        if (!entry->orphaned) {
            entry->orphaned = true;
            lfi_sweep_now(queue->locks);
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
        if (entry->breaking && entry_request(entry)) {
            lfi_keyset_moved(entry->own->keyset);
        }
        const struct request *request = entry_request(entry);
        if (request && request->state == REQUEST_WAITING) {
            judge_waiter(&walk, entry, admitted);
            request = entry_request(entry);
        }
        if (request) {
            walk.request_count++;
            walk.waiter_count += request->state == REQUEST_WAITING;
            walk.guards_holder |= request->watched;
            walk.notifies_holder |= request->watched && request->notify_wanted;
        } else {
            pass_ownerless_key(queue, &walk, entry_at(link), admitted);
        }
    }
    return walk;
}

/* Tells the holders that asked whether anyone waits. The cache shows that only after a read. */
static void notify_holders(struct queue *queue, const struct walk *walk)
{
    const bool looks = walk->notifies_holder && !walk->admission.closed;
    queue->read_due |= walk->notifies_holder && !queue->notifies_holder;
    queue->read_due |= looks && !queue->looks_for_waiters;
    queue->notifies_holder = walk->notifies_holder;
    queue->looks_for_waiters = looks;
    if (!walk->notifies_holder || queue->read_due || queue_reading(queue)) {
        return;
    }
    LIST_EACH (link, &queue->cache.entries) {
        struct request *request = entry_request(entry_at(link));
        if (request && request->watched && request->notify_wanted) {
            lfi_hold_set_wanted(&request->names[entry_at(link)->own - request->keyset->keys],
                                walk->admission.closed);
        }
    }
}

/* Tells the joiners that are kept inside the client that they wait. The newest have yet to hear. */
static void block_joiners(const struct queue *queue)
{
    struct list *link = queue->joiners.previous;
    while (link != &queue->joiners && !joiner_at(link)->blocked) {
        link = link->previous;
    }
    for (struct list *next = link->next; (link = next) != &queue->joiners;) {
        next = link->next;
        lfi_request_blocked(joiner_at(link));
    }
}

/* Whether the first joiner is to stay inside the client for now. */
static bool holds_back_joiners(struct queue *queue, const struct walk *walk)
{
    if (queue->other_joiners > 0 || walk->waiter_count < UNHURRIED_BEHIND) {
        return false;
    }
    if (walk->waiter_count >= WAITING_KEYS_MAX) {
        block_joiners(queue);
        return true;
    }
    const int64_t release_due = queue->granted_at + RELEASE_WAIT;
    const bool expects_release = queue->locks->timers->now < release_due;
    lfi_timer_arm_at(&queue->join_delay, expects_release ? release_due : NEVER);
    return !walk->removal_unsent && (expects_release || walk->has_leaver);
}

void lfi_queue_settle(struct queue *queue)
{
    struct locks *locks = queue->locks;
    lfi_spare_keys_pass_on(queue);
    const struct walk walk = walk_queue(queue);
    queue->read_due = walk.needs_read || (queue->read_due && walk.request_count > 0);
    notify_holders(queue, &walk);
    const bool distant = lfi_watch_mode_choose(queue, walk.first_blocked, walk.guards_holder) &&
                         walk.blocked_count == walk.request_count;
    lfi_queue_set_distant(queue, distant ? walk.waiter_count : 0);
    if (queue_reading(queue)) {
        return;
    }
    struct request *joiner = first_joiner(queue);
    const bool joins = joiner && !holds_back_joiners(queue, &walk);
    if (joins && list_empty(&joiner->state_link) && lfi_request_may_join(joiner)) {
        list_append(&locks->requests.ready, &joiner->state_link);
    }
    if (walk.request_count > 0) {
        lfi_watch_mode_plan_poll(queue, walk.waiter_count > 0);
    }
    /* A join reads the queue too, and other reads would keep it waiting. */
    if (!queue->read_due || queue->resting || joins) {
        list_remove(&queue->read_link);
    } else if (list_empty(&queue->read_link)) {
        list_append(&locks->queues.readers, &queue->read_link);
    }
}
