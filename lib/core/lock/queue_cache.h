/* What the client knows of one queue, from reads, events and its own writes.
 *
 * Every key created up to `complete_rev` that still stands is in the cache. Nobody can join ahead
 * of a key, so the cache may show too much ahead of it, but never too little. */
#ifndef LF_CORE_LOCK_QUEUE_CACHE_H
#define LF_CORE_LOCK_QUEUE_CACHE_H

#include "core/lock/scan.h"

struct queue_cache {
    struct list entries;  /* oldest first */
    int64_t complete_rev; /* 0: nothing is known */
    int64_t fresh_rev;    /* no key is shown that was gone by this revision */
    int64_t newest_rev;   /* of the latest read of only the newest keys */
    int64_t dropped_rev;  /* by this revision, every key that the cache has dropped was gone */

    /* This client's own entries are not freed when they are dropped, but moved to this list. */
    struct list *vanished;

    /* A read may be older than a deletion that overtakes it, so deletions are replayed over it. */
    bool recording;
    bool record_incomplete;
    struct list deletions;
};

void lfi_cache_init(struct queue_cache *cache, struct list *vanished);

/* Forgets everything. No own key may be in the cache. */
void lfi_cache_reset(struct queue_cache *cache);

/* They bracket a read. A read that succeeded is merged first. */
void lfi_cache_begin_read(struct queue_cache *cache);
void lfi_cache_end_read(struct queue_cache *cache);

/* Takes the entries of a scan that is done. */
void lfi_cache_merge(struct queue_cache *cache, struct scan *scan);

/* A key of this name was deleted at that revision. */
void lfi_cache_delete(struct queue_cache *cache, struct bytes key, int64_t revision);

/* This very key was gone by that revision. Another may stand under its name. */
void lfi_cache_drop(struct queue_cache *cache, struct queue_entry *entry, int64_t revision);

/* The entry with that key and create revision, or NULL. */
struct queue_entry *lfi_cache_find(const struct queue_cache *cache, const struct etcd_kv *kv);

/* A read at that revision has shown this key standing, and so that any earlier key of its name has
 * gone. False if the cache does not have it. */
bool lfi_cache_confirm(struct queue_cache *cache, const struct etcd_kv *kv, int64_t revision);

#endif
