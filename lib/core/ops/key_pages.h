/* Lists the keys under a prefix with their values, at one revision, a page with each submit. */
#ifndef LF_CORE_OPS_KEY_PAGES_H
#define LF_CORE_OPS_KEY_PAGES_H

#include "core/conn/pager.h"
#include "core/ops/commit.h"

/* The caller sets the name and the token, as for a commit. A page ends with LF_ECONFLICT if the
 * listing's revision has been compacted. */
struct key_pages {
    struct operation operation;
    const char *name;
    int64_t token;

    /* After a success. The caller frees it. The last one leaves the pager done. */
    lf_result *page;
    bool first;
    struct pager pager;

    /* Private. */
    struct commit commit;
    struct etcd_op range;
    int64_t limit;
};

/* These touch no core, so they need no lock. Gives 0 or LF_ENOMEM. */
int lfi_pages_init(struct key_pages *pages, struct bytes prefix);
void lfi_pages_clear(struct key_pages *pages);

void lfi_page_start(struct operation *operation);

#endif
