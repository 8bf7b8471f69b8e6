/* Walks the keys that start with a prefix, a page at a time, at one revision. */
#ifndef LF_CORE_CONN_PAGER_H
#define LF_CORE_CONN_PAGER_H

#include "etcd/messages.h"

struct pager {
    struct bytes prefix;
    struct bytes start; /* the range of the prefix, as etcd takes it */
    struct bytes end;
    int64_t revision; /* of every page; 0 until one is taken, and then the next is of the present */
    bool skips_nested; /* it need not show keys that have a slash after the prefix */

    /* Private. */
    char *storage;
    char *resume; /* where the next page starts; NULL for the first page, and after the last */
    size_t resume_size;
};

/* The prefix is `stem` and then `suffix`. Gives 0 or LF_ENOMEM. */
int lfi_pager_init(struct pager *pager, struct bytes stem, const char *suffix);
void lfi_pager_rewind(struct pager *pager);
void lfi_pager_clear(struct pager *pager);

/* The range for the next page of keys, without values. It borrows from the pager. */
struct etcd_op lfi_pager_next(const struct pager *pager, int64_t limit);

/* Steps past that page, which came in a reply with this revision. Gives 0 or LF_ENOMEM. */
int lfi_pager_advance(struct pager *pager, const struct etcd_op_result *page, int64_t revision);

static inline bool pager_done(const struct pager *pager)
{
    return pager->revision != 0 && !pager->resume;
}

#endif
