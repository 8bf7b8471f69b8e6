#include "fence.h"
#include "report.h"
#include "settings.h"

static int delete_key(lf_client *client, const struct fence *fence, const char *key)
{
    lf_txn *txn = NULL;
    lf_result *before = NULL;
    int code = lf_txn_new(&txn);
    code = code != 0 ? code : lf_txn_get(txn, key);
    code = code != 0 ? code : lf_txn_delete(txn, key);
    code = code != 0 ? code : lf_txn_commit_result(txn, client, fence->lock, fence->token, &before);
    const int status = code == 0 && !lf_result_value(before, 0, NULL)
                           ? fail(STATUS_NOT_FOUND, "there is no key \"%s\"", key)
                           : checked(code);
    lf_result_free(before);
    lf_txn_free(txn);
    return status;
}

static int run(const struct invocation *call)
{
    const char *key = call->operands[0];
    struct fence fence;
    lf_client *client = NULL;
    int status = fence_read(call, &fence);
    if (status == 0) {
        status = fence_check_key(key);
    }
    if (status == 0) {
        status = settings_connect(call, &client);
    }
    if (status == 0) {
        status = delete_key(client, &fence, key);
    }
    lf_client_close(client);
    return status;
}

const struct command command_delete = {
    .name = "delete",
    .synopsis = "[--lock NAME --token TOKEN] [--] KEY",
    .summary = "delete a key in etcd, if the token still holds its lock",
    .description = "Deletes KEY in etcd, only while the token holds the lock. It exits with 1 if\n"
                   "there was no such key, and with 76 if the outcome is unknown.",
    .flags = {FENCE_FLAGS},
    .operands_min = 1,
    .operands_max = 1,
    .uses_etcd = true,
    .run = run,
};
