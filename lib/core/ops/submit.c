/* Starts an operation of any kind. */
#include "core/ops/advance.h"
#include "core/ops/break.h"
#include "core/ops/fenced.h"
#include "core/ops/inspect.h"
#include "core/ops/key_pages.h"
#include "core/ops/listing.h"

void lfi_operation_submit(struct operations *operations, struct operation *operation)
{
    static void (*const starts[])(struct operation *) = {
        [OPERATION_FENCED] = lfi_fenced_start,         [OPERATION_LEADER] = lfi_leader_start,
        [OPERATION_BREAK] = lfi_break_start,           [OPERATION_LISTING] = lfi_listing_start,
        [OPERATION_LEASE_TIME] = lfi_lease_time_start, [OPERATION_REVOKE] = lfi_revoke_start,
        [OPERATION_INSPECT] = lfi_inspect_start,       [OPERATION_ADVANCE] = lfi_advance_start,
        [OPERATION_COMMIT] = lfi_commit_start,         [OPERATION_PAGE] = lfi_page_start,
    };
    lfi_operation_begin(operations, operation);
    starts[operation->kind](operation);
}
