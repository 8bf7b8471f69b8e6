#include "core/scan.h"

/* The first page is read inside the joining txn, where it holds up etcd's apply loop. */
#define PAGE_KEYS 256

struct entry *lfi_entry_new(const struct etcd_kv *kv, int64_t seen)
{
    struct entry *entry = malloc(sizeof *entry + kv->key.size + 1 + kv->value.size + 1);
    if (!entry) {
        return NULL;
    }
    struct key_parts parts = {0};
    lfi_key_parse(kv->key, &parts);
    char *storage = (char *)(entry + 1);
    *entry = (struct entry){
        .key = bytes_store(storage, kv->key),
        .value = bytes_store(storage + kv->key.size + 1, kv->value),
        .rule = parts.rule,
        .created = kv->create_revision,
        .seen = seen,
    };
    list_init(&entry->link);
    return entry;
}

void lfi_entries_free(struct list *entries)
{
    for (struct list *link; (link = list_pop(entries));) {
        free(CONTAINER_OF(link, struct entry, link));
    }
}

int lfi_span_init(struct span *span, struct bytes name)
{
    const size_t stride = name.size + 1;
    char *storage = malloc(3 * stride);
    if (!storage) {
        return LF_ENOMEM;
    }
    *span = (struct span){
        .name = bytes_store(storage, name),
        .start = {bytes_store(storage + stride, name).data, stride},
        .end = {bytes_store(storage + 2 * stride, name).data, stride},
        .storage = storage,
    };
    storage[stride + name.size] = '/';
    storage[2 * stride + name.size] = '/' + 1;
    return 0;
}

void lfi_span_clear(struct span *span)
{
    free(span->storage);
}

int lfi_scan_init(struct scan *scan, struct bytes name)
{
    *scan = (struct scan){0};
    list_init(&scan->entries);
    return lfi_span_init(&scan->span, name);
}

void lfi_scan_rewind(struct scan *scan)
{
    lfi_entries_free(&scan->entries);
    free(scan->resume);
    scan->resume = NULL;
    scan->revision = 0;
    scan->since = 0;
    scan->until = 0;
    scan->newest = 0;
}

void lfi_scan_clear(struct scan *scan)
{
    lfi_scan_rewind(scan);
    lfi_span_clear(&scan->span);
}

struct etcd_op lfi_scan_next(const struct scan *scan)
{
    return (struct etcd_op){
        .kind = ETCD_OP_RANGE,
        .key = scan->resume ? (struct bytes){scan->resume, scan->resume_size} : scan->span.start,
        .range_end = scan->span.end,
        .limit = scan->newest ? scan->newest : PAGE_KEYS,
        .revision = scan->revision,
        .min_create_revision = scan->since ? scan->since + 1 : 0,
        .max_create_revision = scan->until,
        .newest_first = scan->newest != 0,
        .keys_only = true,
    };
}

/* Resumes just after `last`, or after the whole nested lock that it belongs to. */
static int resume_after(struct scan *scan, struct bytes last)
{
    scan->resume = bytes_duplicate(last);
    if (!scan->resume) {
        return LF_ENOMEM;
    }
    scan->resume_size = last.size + 1;
    const size_t skipped = scan->span.start.size;
    char *slash =
        last.size > skipped ? memchr(scan->resume + skipped, '/', last.size - skipped) : NULL;
    if (slash) {
        *slash = '/' + 1;
        scan->resume_size = (size_t)(slash - scan->resume) + 1;
    }
    return 0;
}

int lfi_entry_compare(const struct entry *left, const struct entry *right)
{
    if (left->created != right->created) {
        return left->created < right->created ? -1 : 1;
    }
    /* Keys that one foreign txn made tie; their own order settles that alike for every reader. */
    return bytes_compare(left->key, right->key);
}

static int compare_age(const void *left, const void *right)
{
    return lfi_entry_compare(*(void *const *)left, *(void *const *)right);
}

static int sort_oldest_first(struct list *entries)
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
        sorted[count++] = CONTAINER_OF(link, struct entry, link);
    }
    qsort(sorted, count, sizeof *sorted, compare_age);
    for (size_t i = 0; i < count; i++) {
        list_append(entries, &((struct entry *)sorted[i])->link);
    }
    free(sorted);
    return 0;
}

int lfi_scan_absorb(struct scan *scan, const struct etcd_op_result *page, int64_t revision)
{
    if (scan->revision == 0) {
        scan->revision = revision;
    }
    for (size_t i = 0; i < page->kv_count; i++) {
        if (lfi_key_in_queue(page->kvs[i].key, scan->span.name)) {
            struct entry *entry = lfi_entry_new(&page->kvs[i], scan->revision);
            if (!entry) {
                return LF_ENOMEM;
            }
            list_append(&scan->entries, &entry->link);
        }
    }
    free(scan->resume);
    scan->resume = NULL;
    if (!page->more) {
        scan->newest = 0;
    } else if (!scan->newest && page->kv_count > 0) {
        return resume_after(scan, page->kvs[page->kv_count - 1].key);
    }
    return sort_oldest_first(&scan->entries);
}
