#include "core/ops/advance.h"

#include <inttypes.h>

static void send_write(struct advance *advance, enum etcd_op_kind kind);

static void take_write(struct operation *operation, int code, const struct etcd_reply *reply,
                       const char *error)
{
    struct advance *advance = CONTAINER_OF(operation, struct advance, operation);
    if (code != 0) {
        lfi_operation_fail(operation, code, "cannot write \"%s\": %s", advance->write.key.data,
                           error);
        return;
    }
    advance->revision = reply->header.revision;
    if (advance->past - max64(advance->revision, 0) > LF_ADVANCE_MAX) {
        lfi_operation_fail(operation, LF_ELIMIT,
                           "the revision is %" PRId64 ", and more than %d writes could fill etcd's "
                           "database: restore with --bump-revision, or reset the marks",
                           advance->revision, LF_ADVANCE_MAX);
    } else if (advance->revision <= advance->past) {
        send_write(advance, ETCD_OP_PUT);
    } else if (advance->write.kind == ETCD_OP_PUT) {
        send_write(advance, ETCD_OP_DELETE);
    } else {
        lfi_operation_succeed(operation);
    }
}

static void send_write(struct advance *advance, enum etcd_op_kind kind)
{
    struct operation *operation = &advance->operation;
    advance->write.kind = kind;
    operation->deadline = time_after(operation->operations->timers, operation->timeout);
    lfi_operation_send(operation, txn_of(&advance->write, 1), REPEATABLE, take_write);
}

/* A deletion tells the revision without raising it, and tidies up after an interrupted advance. */
void lfi_advance_start(struct operation *operation)
{
    send_write(CONTAINER_OF(operation, struct advance, operation), ETCD_OP_DELETE);
}
