#include "fence.h"
#include "report.h"
#include "settings.h"

static int run(const struct invocation *call)
{
    struct fence fence;
    lf_client *client = NULL;
    int status = fence_read(call, &fence);
    if (status == 0) {
        status = settings_connect(call, &client);
    }
    if (status == 0) {
        status = checked(fence_holds(client, &fence));
    }
    lf_client_close(client);
    return status;
}

const struct command command_check = {
    .name = "check",
    .synopsis = "[--lock NAME --token TOKEN]",
    .summary = "ask etcd whether the token still holds its lock",
    .description = "Exits with 0 while the token holds the lock, and with 79 if it does not. The\n"
                   "hold can end right after the answer, so only a guard makes a write safe.",
    .flags = {FENCE_FLAGS},
    .uses_etcd = true,
    .run = run,
};
