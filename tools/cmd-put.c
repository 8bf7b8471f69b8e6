#include "fence.h"
#include "report.h"
#include "settings.h"

#include <string.h>

static int run(const struct invocation *call)
{
    const char *key = call->operands[0];
    const char *value = call->operands[1];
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
        status = checked(lf_kv_put(client, fence.lock, fence.token, key, value, strlen(value)));
    }
    lf_client_close(client);
    return status;
}

const struct command command_put = {
    .name = "put",
    .synopsis = "[--lock NAME --token TOKEN] [--] KEY VALUE",
    .summary = "write a key in etcd, if the token still holds its lock",
    .description = "Writes KEY in etcd, in a transaction that takes effect only while the token\n"
                   "holds the lock. It exits with 76 if the write may or may not have happened.",
    .flags = {FENCE_FLAGS},
    .operands_min = 2,
    .operands_max = 2,
    .uses_etcd = true,
    .run = run,
};
