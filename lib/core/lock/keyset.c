#include "core/lock/internal.h"
#include "core/lock/key_check.h"
#include "core/lock/request.h"

/* Long enough for a caller that was told of its timeout to ask again. */
#define SPARE_KEY_LIFE (25 * MILLISECOND)

static void queue_removal(struct timer *timer)
{
    struct keyset *keyset = CONTAINER_OF(timer, struct keyset, removal_delay);
    list_append(&keyset->locks->keysets.removals, &keyset->state_link);
}

/* The names of the keys are stored behind the keys, at key_storage. */
static struct keyset *allocate(struct locks *locks, size_t key_count, size_t key_bytes)
{
    struct keyset *keyset =
        calloc(1, sizeof *keyset + key_count * sizeof *keyset->keys + key_bytes);
    if (keyset) {
        keyset->locks = locks;
        keyset->removal_delay = timer_of(locks->timers, queue_removal);
        keyset->lease = lfi_lease_id(locks->lease);
        keyset->checked_at = locks->timers->now;
        keyset->key_count = key_count;
        list_init(&keyset->link);
        list_init(&keyset->state_link);
    }
    return keyset;
}

static char *key_storage(struct keyset *keyset)
{
    return (char *)(keyset->keys + keyset->key_count);
}

static void init_key(struct keyset *keyset, size_t index, struct queue *queue, struct bytes key)
{
    struct own_key *own = &keyset->keys[index];
    own->keyset = keyset;
    own->queue = queue;
    own->entry.key = key;
    own->entry.own = own;
    list_init(&own->entry.link);
}

struct keyset *lfi_keyset_new(struct request *request)
{
    struct locks *locks = request->locks;
    size_t key_bytes = 0;
    for (size_t i = 0; i < request->name_count; i++) {
        key_bytes += request->names[i].queue->name.size + 1 + KEY_SUFFIX_MAX;
    }
    struct keyset *keyset = allocate(locks, request->name_count, key_bytes);
    if (!keyset) {
        return NULL;
    }
    char *storage = key_storage(keyset);
    for (size_t i = 0; i < request->name_count; i++) {
        struct queue *queue = request->names[i].queue;
        const struct sequence sequence = lfi_sequence_take(&locks->keysets.epochs, &queue->slots);
        const struct bytes key = lfi_key_format(storage, queue->name, lfi_lease_id(locks->lease),
                                                sequence.number, request->rule);
        storage += key.size + 1;
        queue->users++;
        init_key(keyset, i, queue, key);
        keyset->keys[i].sequence = sequence;
        keyset->keys[i].entry.rule = request->rule;
    }
    keyset->request = request;
    request->keyset = keyset;
    list_append(&locks->keysets.all, &keyset->link);
    return keyset;
}

void lfi_keyset_remove_orphan(struct locks *locks, struct bytes key)
{
    /* The application may have put keys of its own on the lease. */
    struct key_parts parts;
    if (!lfi_key_parse(key, &parts) || parts.lease == 0 ||
        parts.lease != lfi_lease_id(locks->lease)) {
        return;
    }
    const struct queue *known = lfi_queue_find(locks, parts.name);
    if (known &&
        lfi_sequence_just_returned(&locks->keysets.epochs, &known->slots, parts.sequence)) {
        return;
    }
    lfi_sequence_retire(&locks->keysets.epochs, parts.sequence);
    struct keyset *keyset = allocate(locks, 1, key.size + 1);
    struct queue *queue = keyset ? lfi_queue_get(locks, parts.name) : NULL;
    if (!queue) {
        free(keyset);
        return;
    }
    lfi_log(locks->telemetry, LF_LOG_DEBUG, queue->name.data, 0,
            "deleting a key that no request owns");
    init_key(keyset, 0, queue, bytes_store(key_storage(keyset), key));
    list_append(&locks->keysets.all, &keyset->link);
    lfi_keyset_discard(keyset, 0);
}

void lfi_keyset_stand(struct keyset *keyset, int64_t revision)
{
    keyset->state = KEYSET_STANDING;
    keyset->guarded = true;
    list_append(&keyset->locks->keysets.standing, &keyset->state_link);
    for (size_t i = 0; i < keyset->key_count; i++) {
        struct own_key *own = &keyset->keys[i];
        own->entry.create_rev = revision;
        own->entry.seen_rev = revision;
        list_append(&own->queue->cache.entries, &own->entry.link);
    }
}

void lfi_keyset_stop_check(struct keyset *keyset)
{
    lfi_key_check_free(keyset->check);
    keyset->check = NULL;
}

void lfi_keyset_discard(struct keyset *keyset, int64_t delay)
{
    keyset->state = KEYSET_DISCARDED;
    lfi_keyset_stop_check(keyset);
    list_remove(&keyset->state_link);
    lfi_timer_stop(&keyset->removal_delay);
    if (delay > 0) {
        timer_arm_in(&keyset->removal_delay, delay);
    } else {
        queue_removal(&keyset->removal_delay);
    }
    for (size_t i = 0; i < keyset->key_count; i++) {
        lfi_queue_touch(keyset->keys[i].queue);
    }
}

void lfi_keyset_detach(struct keyset *keyset)
{
    if (keyset->request) {
        keyset->request->keyset = NULL;
        keyset->request = NULL;
    }
}

void lfi_keyset_set_aside(struct keyset *keyset)
{
    lfi_keyset_detach(keyset);
    keyset->set_aside = true;
    if (keyset->state == KEYSET_STANDING) {
        lfi_keyset_discard(keyset, SPARE_KEY_LIFE);
    }
}

void lfi_keyset_give(struct keyset *keyset, struct request *request)
{
    lfi_timer_stop(&keyset->removal_delay);
    keyset->set_aside = false;
    keyset->state = KEYSET_STANDING;
    list_append(&keyset->locks->keysets.standing, &keyset->state_link);
    keyset->request = request;
    request->keyset = keyset;
}

void lfi_keyset_free(struct keyset *keyset)
{
    for (size_t i = 0; i < keyset->key_count; i++) {
        struct own_key *own = &keyset->keys[i];
        if (!list_empty(&own->entry.link)) {
            /* The key may still stand, so the cache no longer shows all that do. */
            list_remove(&own->entry.link);
            own->queue->cache.complete_rev = 0;
        }
        lfi_sequence_return(&keyset->locks->keysets.epochs, &own->queue->slots, own->sequence,
                            keyset->reusable);
        lfi_queue_touch(own->queue);
        lfi_queue_put(own->queue);
    }
    lfi_keyset_detach(keyset);
    lfi_keyset_stop_check(keyset);
    lfi_timer_stop(&keyset->removal_delay);
    list_remove(&keyset->link);
    list_remove(&keyset->state_link);
    free(keyset);
}

struct own_key *lfi_keysets_witness(const struct locks *locks)
{
    return list_empty(&locks->keysets.standing) ? NULL
                                                : keyset_at(locks->keysets.standing.next)->keys;
}
