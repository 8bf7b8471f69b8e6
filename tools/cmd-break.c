#include "arguments.h"
#include "report.h"
#include "settings.h"

enum {
    FLAG_TOKEN,
    FLAG_NOW
};

static int run(const struct invocation *call)
{
    if (!call->flags[FLAG_TOKEN]) {
        return fail_usage(call->command, "--token is missing: `leasefence status` shows it");
    }
    int64_t token = 0;
    lf_client *client = NULL;
    int status = flag_number(call, FLAG_TOKEN, 1, INT64_MAX, &token);
    if (status == 0) {
        status = settings_connect(call, &client);
    }
    if (status == 0) {
        status = checked(
            (call->flags[FLAG_NOW] ? lf_break_now : lf_break)(client, call->operands[0], token));
    }
    lf_client_close(client);
    return status;
}

const struct command command_break = {
    .name = "break",
    .synopsis = "[--now] --token TOKEN NAME",
    .summary = "take a lock from its holder",
    .description =
        "Tells the holder of NAME to stop, if it still has that token, and waits until\n"
        "it has stopped or its deadline has passed. Only then does the next in line start.\n"
        "It exits with 79 if another token holds the lock, and with 1 if none does. It also\n"
        "removes a waiter or a stray key, by the token that status shows for it.",
    .flags = {[FLAG_TOKEN] = {"token", 0, "TOKEN", "the holder's token, as status shows it"},
              [FLAG_NOW] = {"now", 0, NULL, "do not wait: the holder is known to be dead"}},
    .operands_min = 1,
    .operands_max = 1,
    .uses_etcd = true,
    .run = run,
};
