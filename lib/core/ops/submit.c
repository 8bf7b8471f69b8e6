/* Starts an operation of any kind. */
#include "core/ops/break.h"
#include "core/ops/fenced.h"
#include "core/ops/inspect.h"
#include "core/ops/listing.h"

void lfi_operation_submit(struct operations *operations, struct operation *operation)
{
    static void (*const starts[])(struct operation *) = {
        [OPERATION_FENCED] = lfi_fenced_start,         [OPERATION_LEADER] = lfi_leader_start,
        [OPERATION_BREAK] = lfi_break_start,           [OPERATION_LISTING] = lfi_listing_start,
        [OPERATION_LEASE_TIME] = lfi_lease_time_start, [OPERATION_REVOKE] = lfi_revoke_start,
        [OPERATION_INSPECT] = lfi_inspect_start,
    };
    operation->operations = operations;
    operation->deadline = time_after(operations->timers, operation->timeout);
    list_init(&operation->link);
    list_append(&operations->running, &operation->link);
    starts[operation->kind](operation);
}
