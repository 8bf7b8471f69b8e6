/* Lists the keys under a prefix, and then follows their changes.
 *
 * Its owner hears LF_EVENT_RESET, a LF_EVENT_KEYS for each page, LF_EVENT_SYNCED, and then a
 * LF_EVENT_KEYS for each later revision. If etcd no longer has what comes next, that starts over.
 */
#ifndef LF_CORE_OPS_PREFIX_WATCH_H
#define LF_CORE_OPS_PREFIX_WATCH_H

#include "core/ops/operation.h"

struct prefix_watch;

struct prefix_watch_spec {
    const char *prefix;
    const char *name; /* "" if the token is 0 */
    int64_t token;    /* unless 0, the watch fails with LF_ESTALE once this no longer holds */
    size_t buffer;    /* it pauses while the notices that are not yet consumed take more */
    struct owner *owner;
};

/* NULL without memory. It lives until it is stopped, or a notice says `last`. */
struct prefix_watch *lfi_prefix_watch_start(struct operations *operations,
                                            const struct prefix_watch_spec *spec);
void lfi_prefix_watch_stop(struct prefix_watch *watch);

/* The owner is about to use the notice that had this result, or none. If the hold has ended, the
 * last notice comes now, and the result is false. */
bool lfi_prefix_watch_consume(struct prefix_watch *watch, const lf_result *result);

/* ---- For the wiring ---- */

/* Ends the watches that are tied to a hold of this client that has ended. */
void lfi_prefix_watches_check_holds(struct operations *operations);

/* Revisions of the old cluster mean nothing in a new one. */
void lfi_prefix_watches_start_over(struct operations *operations);

/* Ends and frees them all. */
void lfi_prefix_watches_fail(struct operations *operations, int code, const char *cause);

#endif
