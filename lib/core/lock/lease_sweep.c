#include "core/lock/internal.h"
#include "core/lock/keyset.h"

/* Without a write in doubt, only a proxy that repeats a put makes an orphan. */
#define PERIODS_BETWEEN_SWEEPS 10

struct leased_key {
    struct bytes key; /* first, for compare_keys */
    bool owned;
};

static int compare_keys(const void *left, const void *right)
{
    return bytes_compare(*(const struct bytes *)left, *(const struct bytes *)right);
}

static void mark_owned(const struct locks *locks, struct leased_key *keys, size_t count)
{
    LIST_EACH (link, &locks->keysets.all) {
        const struct keyset *keyset = CONTAINER_OF(link, struct keyset, link);
        for (size_t i = 0; i < keyset->key_count; i++) {
            struct leased_key *found =
                bsearch(&keyset->keys[i].entry.key, keys, count, sizeof *keys, compare_keys);
            if (found) {
                found->owned = true;
            }
        }
    }
}

static void take_listing(struct retried_call *call, int code, const struct etcd_reply *reply,
                         const char *error)
{
    (void)error;
    struct locks *locks = CONTAINER_OF(call, struct locks, sweep.listing);
    const size_t count = code == 0 ? reply->lease_key_count : 0;
    struct leased_key *keys = count ? calloc(count, sizeof *keys) : NULL;
    if (!keys) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        keys[i].key = reply->lease_keys[i];
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    mark_owned(locks, keys, count);
    /* A keyset exists before its put is sent and an orphan's name is retired, so this cannot race.
     */
    for (size_t i = 0; i < count; i++) {
        if (!keys[i].owned) {
            lfi_keyset_remove_orphan(locks, keys[i].key);
        }
    }
    free(keys);
}

static int64_t interval(const struct locks *locks)
{
    return lfi_lease_period(locks->lease) * (locks->sweep.often ? 1 : PERIODS_BETWEEN_SWEEPS);
}

static void list_keys(struct timer *timer)
{
    struct locks *locks = CONTAINER_OF(timer, struct locks, sweep.next);
    timer_arm_in(timer, interval(locks));
    if (retry_busy(&locks->sweep.listing) || !lfi_lease_id(locks->lease)) {
        return;
    }
    locks->keysets.epochs.sweeps++;
    locks->sweep.listing = (struct retried_call){
        .rpc = {.method = ETCD_LEASE_TIME_TO_LIVE,
                .lease = lfi_lease_id(locks->lease),
                .list_keys = true},
        .background = true,
        .done = take_listing,
    };
    lfi_retry_start(locks->conn, &locks->sweep.listing, NEVER);
}

void lfi_sweep_start(struct locks *locks)
{
    locks->sweep.next = timer_of(locks->timers, list_keys);
    locks->sweep.often = false;
    timer_arm_in(&locks->sweep.next, interval(locks));
}

void lfi_sweep_often(struct locks *locks)
{
    locks->sweep.often = true;
    timer_arm_within(&locks->sweep.next, interval(locks));
}

void lfi_sweep_now(struct locks *locks)
{
    locks->sweep.often = true;
    timer_arm_in(&locks->sweep.next, 0);
}

void lfi_sweep_stop(struct locks *locks)
{
    lfi_retry_cancel(&locks->sweep.listing);
    lfi_timer_stop(&locks->sweep.next);
}
