#include "core/lock/keyset_check.h"

#include "core/lock/hold.h"
#include "core/lock/internal.h"
#include "core/lock/key_check.h"

void lfi_keyset_moved(struct keyset *keyset)
{
    if (keyset->request->state == REQUEST_HELD) {
        lfi_hold_break(keyset->request);
    } else {
        lfi_request_rejoin(keyset->request);
    }
}

static void take_check(void *context, const struct etcd_reply *reply)
{
    struct keyset *keyset = context;
    lfi_keyset_stop_check(keyset);
    if (!reply) {
        return;
    }
    bool moved = false;
    for (size_t i = 0; i < keyset->key_count; i++) {
        struct own_key *own = &keyset->keys[i];
        if (!shows_key(&reply->results[i], own->entry.create_rev)) {
            lfi_cache_drop(&own->queue->cache, &own->entry, reply->header.revision);
            lfi_queue_want_read(own->queue);
            return;
        }
        moved |= reply->results[i].kvs->lease != keyset->lease;
    }
    if (moved) {
        lfi_keyset_moved(keyset);
        return;
    }
    /* A timer is due to end this hold, and a watch that is tied to it may have ended already. */
    if (keyset->request->state == REQUEST_HELD &&
        keyset->locks->timers->now >= lfi_hold_deadline(keyset->request)) {
        return;
    }
    keyset->checked_at = max64(keyset->checked_at, keyset->check_began_at);
    lfi_keyset_check(keyset);
    if (keyset->request->state == REQUEST_HELD) {
        lfi_hold_renewed(keyset->request, false);
    } else {
        lfi_request_touch_queues(keyset->request);
    }
}

bool lfi_keyset_check(struct keyset *keyset)
{
    const struct locks *locks = keyset->locks;
    if (lfi_lease_deadline_from(locks->lease, keyset->checked_at) >=
        lfi_lease_deadline(locks->lease)) {
        return true;
    }
    if (!keyset->check) {
        const struct queue_entry *entries[LF_NAMES_MAX];
        for (size_t i = 0; i < keyset->key_count; i++) {
            entries[i] = &keyset->keys[i].entry;
        }
        keyset->check_began_at = locks->timers->now;
        keyset->check =
            lfi_key_check_start(locks->conn, entries, keyset->key_count, take_check, keyset);
    }
    return false;
}
