#include "report.h"
#include "settings.h"

enum {
    FLAG_WAIT
};

static int run(const struct invocation *call)
{
    const bool wait = call->flags[FLAG_WAIT] != NULL;
    lf_config *config = NULL;
    int status = settings_load(call, &config);
    if (status == 0) {
        status = checked(lf_reap(config, call->operands[0], wait));
    }
    lf_config_free(config);
    /* A service that failed before it made the file has left nothing to reap. */
    return status == STATUS_NOT_FOUND && !wait ? 0 : status;
}

const struct command command_reap = {
    .name = "reap",
    .synopsis = "[--wait] PATH",
    .summary = "free the locks of a process that has died",
    .description =
        "Revokes the lease in PATH, the lease-file of a client on this host, once that\n"
        "process and its forked children are dead. Its successors then need not wait for\n"
        "the TTL. It exits with 75 while one of them lives, even frozen. A damaged or\n"
        "copied file, or another cluster's, revokes nothing.",
    .flags = {[FLAG_WAIT] = {"wait", 0, NULL, "wait for the process to end"}},
    .operands_min = 1,
    .operands_max = 1,
    .uses_etcd = true,
    .run = run,
};
