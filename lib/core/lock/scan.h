/* Reads the keys of one queue at one revision, stepping over the keys of nested locks. */
#ifndef LF_CORE_LOCK_SCAN_H
#define LF_CORE_LOCK_SCAN_H

#include "core/conn/pager.h"
#include "core/lock/queue_entry.h"

struct scan {
    struct bytes name;   /* not terminated */
    struct pager pager;  /* over "<name>/" */
    struct list entries; /* oldest first, once the scan is done */
    bool saw_nested;     /* any page so far has shown a key of a nested lock */

    /* At most one of these narrows it, set before the first page. */
    int64_t since_rev; /* only keys created after this revision */
    int64_t until_rev; /* only keys created up to this revision */
    int64_t newest;    /* only this many of the newest keys; cleared if there are no more */
};

/* Gives 0 or LF_ENOMEM. */
int lfi_scan_init(struct scan *scan, struct bytes name);

/* Forgets what was read, to start again. */
void lfi_scan_rewind(struct scan *scan);
void lfi_scan_clear(struct scan *scan);

/* The range for the next page. It borrows from the scan. */
struct etcd_op lfi_scan_next(const struct scan *scan);

/* Takes that page, from a reply with this revision. Gives 0 or LF_ENOMEM. */
int lfi_scan_absorb(struct scan *scan, const struct etcd_op_result *page, int64_t revision);

static inline bool scan_started(const struct scan *scan)
{
    return scan->pager.revision != 0;
}

static inline bool scan_done(const struct scan *scan)
{
    return pager_done(&scan->pager);
}

static inline bool scan_from_oldest(const struct scan *scan)
{
    return scan->since_rev == 0 && scan->newest == 0;
}

#endif
