/* Raises etcd's revision by writing one key again and again, and then deletes that key. */
#ifndef LF_CORE_OPS_ADVANCE_H
#define LF_CORE_OPS_ADVANCE_H

#include "core/ops/operation.h"

/* The operation's timeout applies to each write. */
struct advance {
    struct operation operation;
    struct etcd_op write; /* the caller sets its key */
    int64_t past;
    int64_t revision; /* the result */
};

void lfi_advance_start(struct operation *operation);

#endif
