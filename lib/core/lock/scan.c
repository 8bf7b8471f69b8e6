#include "core/lock/scan.h"

/* The first page is read inside the joining txn, where it holds up etcd's apply loop. */
#define PAGE_KEYS 256

int lfi_scan_init(struct scan *scan, struct bytes name)
{
    *scan = (struct scan){0};
    list_init(&scan->entries);
    const int code = lfi_pager_init(&scan->pager, name, "/");
    scan->pager.skips_nested = true;
    scan->name = (struct bytes){scan->pager.prefix.data, name.size};
    return code;
}

void lfi_scan_rewind(struct scan *scan)
{
    lfi_entries_free(&scan->entries);
    lfi_pager_rewind(&scan->pager);
    scan->since_rev = 0;
    scan->until_rev = 0;
    scan->newest = 0;
}

void lfi_scan_clear(struct scan *scan)
{
    lfi_entries_free(&scan->entries);
    lfi_pager_clear(&scan->pager);
}

struct etcd_op lfi_scan_next(const struct scan *scan)
{
    struct etcd_op range = lfi_pager_next(&scan->pager, scan->newest ? scan->newest : PAGE_KEYS);
    range.min_create_revision = scan->since_rev ? scan->since_rev + 1 : 0;
    range.max_create_revision = scan->until_rev;
    range.newest_first = scan->newest != 0;
    return range;
}

int lfi_scan_absorb(struct scan *scan, const struct etcd_op_result *page, int64_t revision)
{
    if (!page->more) {
        scan->newest = 0;
    }
    const struct etcd_op_result last_page = {0};
    if (lfi_pager_advance(&scan->pager, scan->newest ? &last_page : page, revision) != 0) {
        return LF_ENOMEM;
    }
    const bool leases_shown = lfi_page_shows_leases(page);
    for (size_t i = 0; i < page->kv_count; i++) {
        if (!lfi_key_in_queue(page->kvs[i].key, scan->name)) {
            scan->saw_nested = true;
            continue;
        }
        struct queue_entry *entry =
            lfi_entry_new(&page->kvs[i], scan->pager.revision, leases_shown);
        if (!entry) {
            return LF_ENOMEM;
        }
        list_append(&scan->entries, &entry->link);
    }
    return scan_done(scan) ? lfi_entries_sort(&scan->entries) : 0;
}
