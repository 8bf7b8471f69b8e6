#include "core/lock/queue_entry.h"

struct queue_entry *lfi_entry_new(const struct etcd_kv *kv, int64_t seen_rev, bool lease_shown)
{
    struct queue_entry *entry = malloc(sizeof *entry + kv->key.size + 1 + kv->value.size + 1);
    if (!entry) {
        return NULL;
    }
    struct key_parts parts = {0};
    lfi_key_parse(kv->key, &parts);
    const bool breaking = kv->lease == lfi_break_lease(parts.lease, kv->create_revision);
    char *storage = (char *)(entry + 1);
    *entry = (struct queue_entry){
        .key = bytes_store(storage, kv->key),
        .value = bytes_store(storage + kv->key.size + 1, kv->value),
        .rule = parts.rule,
        .lease = parts.lease,
        .create_rev = kv->create_revision,
        .mod_rev = kv->mod_revision,
        .seen_rev = seen_rev,
        .stray = parts.lease == 0 ||
                 ((lease_shown || kv->lease) && kv->lease != parts.lease && !breaking),
        .breaking = breaking,
    };
    list_init(&entry->link);
    return entry;
}

bool lfi_page_shows_leases(const struct etcd_op_result *page)
{
    for (size_t i = 0; i < page->kv_count; i++) {
        if (page->kvs[i].lease != 0) {
            return true;
        }
    }
    return false;
}

void lfi_entries_free(struct list *entries)
{
    for (struct list *link; (link = list_pop(entries));) {
        free(entry_at(link));
    }
}

struct queue_entry *lfi_entry_replace(struct queue_entry *entry, const struct etcd_kv *kv)
{
    struct queue_entry *valued = lfi_entry_new(kv, entry->seen_rev, true);
    if (valued) {
        list_append(&entry->link, &valued->link);
        list_remove(&entry->link);
        free(entry);
    }
    return valued;
}

int lfi_entry_compare(const struct queue_entry *left, const struct queue_entry *right)
{
    if (left->create_rev != right->create_rev) {
        return left->create_rev < right->create_rev ? -1 : 1;
    }
    /* Keys that one foreign txn made tie; their own order settles that alike for every reader. */
    return bytes_compare(left->key, right->key);
}

static int compare_pointed_to(const void *left, const void *right)
{
    return lfi_entry_compare(*(void *const *)left, *(void *const *)right);
}

int lfi_entries_sort(struct list *entries)
{
    size_t count = 0;
    LIST_EACH (link, entries) {
        count++;
    }
    if (count < 2) {
        return 0;
    }
    void **sorted = malloc(count * sizeof *sorted);
    if (!sorted) {
        return LF_ENOMEM;
    }
    count = 0;
    LIST_EACH (link, entries) {
        sorted[count++] = entry_at(link);
    }
    qsort(sorted, count, sizeof *sorted, compare_pointed_to);
    for (size_t i = 0; i < count; i++) {
        list_append(entries, &((struct queue_entry *)sorted[i])->link);
    }
    free(sorted);
    return 0;
}
