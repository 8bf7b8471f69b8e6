/* What the client knows of one queue, from reads, events and its own writes.
 *
 * Every key created up to `known` that still stands is in the view. Nobody can join ahead of a
 * key, so what the view shows ahead of it is too much at worst, never too little. */
#ifndef LF_CORE_VIEW_H
#define LF_CORE_VIEW_H

#include "core/scan.h"

struct core;

struct view {
    struct list entries; /* oldest first */
    int64_t known;       /* 0: nothing is known */
    int64_t whole;       /* no key is shown that was gone by this revision */
    int64_t glimpsed;    /* the latest read of only the newest keys */
    int64_t gone;        /* by this revision, every key that the view has dropped was gone */

    /* A read may be older than a deletion that overtakes it, so deletions are replayed over it. */
    bool recording;
    bool record_incomplete;
    struct list deletions;
};

void lfi_view_init(struct view *view);

/* Forgets everything. No place may be in the view. */
void lfi_view_reset(struct view *view);

/* Brackets a read. A read that succeeded is merged first. */
void lfi_view_begin_read(struct view *view);
void lfi_view_end_read(struct view *view);

/* Takes entries from the scan. Tells the tickets whose keys turn out to be gone. */
void lfi_view_merge(struct core *core, struct view *view, struct scan *scan);

/* The key was deleted, or found absent, at that revision. */
void lfi_view_delete(struct core *core, struct view *view, struct bytes key, int64_t revision);

struct entry *lfi_view_find(const struct view *view, struct bytes key);

#endif
