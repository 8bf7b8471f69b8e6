#include "core/lock/queue_cache.h"

#include "util/timer.h"

void lfi_cache_init(struct queue_cache *cache, struct list *vanished)
{
    *cache = (struct queue_cache){.vanished = vanished};
    list_init(&cache->entries);
    list_init(&cache->deletions);
}

void lfi_cache_reset(struct queue_cache *cache)
{
    lfi_entries_free(&cache->entries);
    lfi_entries_free(&cache->deletions);
    lfi_cache_init(cache, cache->vanished);
}

void lfi_cache_begin_read(struct queue_cache *cache)
{
    cache->recording = true;
}

void lfi_cache_end_read(struct queue_cache *cache)
{
    lfi_entries_free(&cache->deletions);
    cache->recording = false;
    cache->record_incomplete = false;
}

struct queue_entry *lfi_cache_find(const struct queue_cache *cache, const struct etcd_kv *kv)
{
    LIST_EACH (link, &cache->entries) {
        struct queue_entry *entry = entry_at(link);
        if (entry->create_rev == kv->create_revision && bytes_equal(entry->key, kv->key)) {
            return entry;
        }
    }
    return NULL;
}

void lfi_cache_drop(struct queue_cache *cache, struct queue_entry *entry, int64_t revision)
{
    cache->dropped_rev = max64(cache->dropped_rev, revision);
    if (entry->own) {
        list_append(cache->vanished, &entry->link);
    } else {
        list_remove(&entry->link);
        free(entry);
    }
}

static void drop_key(struct queue_cache *cache, struct bytes key, int64_t revision)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that a removal updates the head */
    LIST_EACH (link, &cache->entries) {
        struct queue_entry *entry = entry_at(link);
        /* Clients use a key's name again, so the deletion may be that of an earlier key. */
        if (entry->seen_rev <= revision && bytes_equal(entry->key, key)) {
            lfi_cache_drop(cache, entry, revision);
        }
    }
}

bool lfi_cache_confirm(struct queue_cache *cache, const struct etcd_kv *kv, int64_t revision)
{
    drop_key(cache, kv->key, kv->create_revision - 1);
    struct queue_entry *entry = lfi_cache_find(cache, kv);
    if (entry) {
        entry->seen_rev = max64(entry->seen_rev, revision);
    }
    return entry != NULL;
}

void lfi_cache_delete(struct queue_cache *cache, struct bytes key, int64_t revision)
{
    if (cache->recording) {
        struct queue_entry *deletion =
            lfi_entry_new(&(struct etcd_kv){.key = key}, revision, false);
        if (deletion) {
            list_append(&cache->deletions, &deletion->link);
        } else {
            cache->record_incomplete = true;
        }
    }
    drop_key(cache, key, revision);
}

/* Walks the cache and the scan side by side; both are in queue order. Keys behind the scan's
 * `until_rev` are dropped too: they are in nobody's way here, and `complete_rev` will not cover
 * them. */
static void merge_entries(struct queue_cache *cache, struct scan *scan)
{
    const int64_t revision = scan->pager.revision;
    LIST_EACH (link, &cache->entries) {
        struct queue_entry *entry = entry_at(link);
        int order = -1;
        while (order < 0 && !list_empty(&scan->entries)) {
            order = lfi_entry_compare(entry_at(scan->entries.next), entry);
            if (order < 0) {
                list_append(link, list_pop(&scan->entries));
            } else if (order == 0) {
                entry->breaking |= first_entry(&scan->entries)->breaking;
                free(entry_at(list_pop(&scan->entries)));
            }
        }
        if (order == 0) {
            entry->seen_rev = max64(entry->seen_rev, revision);
        } else if (!scan->newest && entry->create_rev > scan->since_rev &&
                   entry->seen_rev <= revision) {
            lfi_cache_drop(cache, entry, revision);
        }
    }
    list_move_all(&cache->entries, &scan->entries);
}

void lfi_cache_merge(struct queue_cache *cache, struct scan *scan)
{
    const int64_t revision = scan->pager.revision;
    if (cache->record_incomplete || cache->complete_rev < scan->since_rev) {
        cache->complete_rev = 0;
        return;
    }
    merge_entries(cache, scan);
    if (scan->newest) {
        cache->newest_rev = revision;
        cache->complete_rev = 0;
    } else {
        cache->complete_rev = scan->until_rev ? scan->until_rev : revision;
    }
    if (scan_from_oldest(scan)) {
        cache->fresh_rev = revision;
        cache->dropped_rev = max64(cache->dropped_rev, revision);
    }
    LIST_EACH (link, &cache->deletions) {
        drop_key(cache, entry_at(link)->key, entry_at(link)->seen_rev);
    }
}
