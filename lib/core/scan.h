/* Reads one queue at one revision, a page at a time, stepping over the keys of nested locks. */
#ifndef LF_CORE_SCAN_H
#define LF_CORE_SCAN_H

#include "core/key.h"
#include "etcd/messages.h"
#include "util/list.h"

/* One request in a queue, of any client. */
struct entry {
    struct list link;
    struct bytes key;
    struct bytes value; /* empty unless values were read */
    struct rule rule;
    int64_t created;
    int64_t seen;        /* the latest revision at which the key is known to have stood */
    struct place *place; /* set if the entry is part of one of this client's places */
};

/* One allocation, for free(). NULL without memory. */
struct entry *lfi_entry_new(const struct etcd_kv *kv, int64_t seen);
void lfi_entries_free(struct list *entries);

/* The order of a queue. */
int lfi_entry_compare(const struct entry *left, const struct entry *right);

/* The keys of a lock's queue, and of the locks nested in it: from "<name>/" to "<name>0". */
struct span {
    struct bytes name;
    struct bytes start;
    struct bytes end;
    char *storage;
};

int lfi_span_init(struct span *span, struct bytes name);
void lfi_span_clear(struct span *span);

struct scan {
    struct span span;
    struct list entries; /* oldest first, once the scan is done */
    int64_t revision;    /* 0 before the first page */
    char *resume;        /* where the next page starts */
    size_t resume_size;

    /* At most one of these narrows it, set before the first page. */
    int64_t since;  /* only keys created after this revision */
    int64_t until;  /* only keys created up to this revision */
    int64_t newest; /* only this many of the newest keys; cleared if there are no more */
};

int lfi_scan_init(struct scan *scan, struct bytes name);

/* Forgets what was read, to start again. */
void lfi_scan_rewind(struct scan *scan);
void lfi_scan_clear(struct scan *scan);

/* The range for the next page. It borrows from the scan. */
struct etcd_op lfi_scan_next(const struct scan *scan);

/* Takes that page, from a reply with this revision. Gives 0 or LF_ENOMEM. */
int lfi_scan_absorb(struct scan *scan, const struct etcd_op_result *page, int64_t revision);

static inline bool scan_from_oldest(const struct scan *scan)
{
    return scan->since == 0 && scan->newest == 0;
}

static inline bool scan_done(const struct scan *scan)
{
    return scan->revision != 0 && !scan->resume;
}

#endif
