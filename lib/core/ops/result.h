/* Keys and their values at one revision: of a txn's reads, of a page, or of a change. */
#ifndef LF_CORE_OPS_RESULT_H
#define LF_CORE_OPS_RESULT_H

#include "etcd/messages.h"
#include "leasefence.h"

/* One allocation, for free(). */
struct lf_result {
    int64_t revision;
    size_t size; /* of the allocation */
    bool more;   /* a range has further keys */
    size_t count;
    struct etcd_kv keys[]; /* terminated; one that does not exist has no value.data or revisions */
};

/* These give NULL without memory. */

/* What the ranges among the operations have found. */
lf_result *lfi_result_of_reads(const struct etcd_op *ops, const struct etcd_op_result *results,
                               size_t count, int64_t revision);

/* The events are those of one revision. */
lf_result *lfi_result_of_events(const struct etcd_event *events, size_t count);

#endif
