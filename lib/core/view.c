#include "core/view.h"

#include "core/ticket.h"

void lfi_view_init(struct view *view)
{
    *view = (struct view){0};
    list_init(&view->entries);
    list_init(&view->deletions);
}

void lfi_view_reset(struct view *view)
{
    lfi_entries_free(&view->entries);
    lfi_entries_free(&view->deletions);
    lfi_view_init(view);
}

void lfi_view_begin_read(struct view *view)
{
    view->recording = true;
}

void lfi_view_end_read(struct view *view)
{
    lfi_entries_free(&view->deletions);
    view->recording = false;
    view->record_incomplete = false;
}

struct entry *lfi_view_find(const struct view *view, struct bytes key)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that a removal updates the head */
    LIST_EACH (link, &view->entries) {
        struct entry *entry = CONTAINER_OF(link, struct entry, link);
        if (bytes_equal(entry->key, key)) {
            return entry;
        }
    }
    return NULL;
}

static void drop(struct core *core, struct view *view, struct entry *entry, int64_t revision)
{
    list_remove(&entry->link);
    view->gone = max64(view->gone, revision);
    if (entry->place) {
        lfi_ticket_vanished(core, entry->place->ticket);
    } else {
        free(entry);
    }
}

static void drop_key(struct core *core, struct view *view, struct bytes key, int64_t revision)
{
    /* Other clients use a key again, so the deletion may be that of an earlier one. */
    struct entry *entry = lfi_view_find(view, key);
    if (entry && entry->seen <= revision) {
        drop(core, view, entry, revision);
    }
}

void lfi_view_delete(struct core *core, struct view *view, struct bytes key, int64_t revision)
{
    if (view->recording) {
        struct entry *deletion = lfi_entry_new(&(struct etcd_kv){.key = key}, revision);
        if (deletion) {
            list_append(&view->deletions, &deletion->link);
        } else {
            view->record_incomplete = true;
        }
    }
    drop_key(core, view, key, revision);
}

/* Walks the view and the scan side by side; both are in queue order. Keys behind the scan's `until`
 * are dropped too: they are in nobody's way here, and `known` no longer covers them. */
static void merge_entries(struct core *core, struct view *view, struct scan *scan)
{
    LIST_EACH (link, &view->entries) {
        struct entry *entry = CONTAINER_OF(link, struct entry, link);
        int order = -1;
        while (order < 0 && !list_empty(&scan->entries)) {
            struct entry *read = CONTAINER_OF(scan->entries.next, struct entry, link);
            order = lfi_entry_compare(read, entry);
            if (order < 0) {
                list_append(link, list_pop(&scan->entries));
            } else if (order == 0) {
                free(CONTAINER_OF(list_pop(&scan->entries), struct entry, link));
            }
        }
        if (order == 0) {
            entry->seen = max64(entry->seen, scan->revision);
        } else if (!scan->newest && entry->created > scan->since && entry->seen <= scan->revision) {
            drop(core, view, entry, scan->revision);
        }
    }
    for (struct list *link; (link = list_pop(&scan->entries));) {
        list_append(&view->entries, link);
    }
}

void lfi_view_merge(struct core *core, struct view *view, struct scan *scan)
{
    if (view->record_incomplete || view->known < scan->since) {
        view->known = 0;
        return;
    }
    merge_entries(core, view, scan);
    if (scan->newest) {
        view->glimpsed = scan->revision;
        view->known = 0;
    } else {
        view->known = scan->until ? scan->until : scan->revision;
    }
    if (scan_from_oldest(scan)) {
        view->whole = scan->revision;
        view->gone = max64(view->gone, scan->revision);
    }
    LIST_EACH (link, &view->deletions) {
        const struct entry *deletion = CONTAINER_OF(link, struct entry, link);
        drop_key(core, view, deletion->key, deletion->seen);
    }
}
