#include "arguments.h"
#include "report.h"
#include "settings.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define WAIT_DEFAULT_MS 60000

enum {
    FLAG_TO,
    FLAG_WAIT
};

static int run(const struct invocation *call)
{
    int64_t timeout_ms = WAIT_DEFAULT_MS;
    lf_client *client = NULL;
    int status = flag_duration(call, FLAG_WAIT, INT_MAX, &timeout_ms);
    if (status == 0 && timeout_ms == 0) {
        status = fail_usage(call->command, "--wait must be above 0: a transfer takes time");
    }
    if (status == 0) {
        status = settings_connect(call, &client);
    }
    if (status == 0) {
        const char *to = call->flags[FLAG_TO];
        int64_t token = 0;
        const int code = lf_transfer(client, call->operands[0], to, to ? strlen(to) : 0,
                                     (int)timeout_ms, &token);
        status = checked(code);
        if (code == 0) {
            printf("%" PRId64 "\n", token);
        } else if (code == LF_ECONFLICT) {
            status = STATUS_NOT_ACQUIRED;
        }
    }
    lf_client_close(client);
    return status;
}

const struct command command_transfer = {
    .name = "transfer",
    .synopsis = "[--to VALUE] [-w DURATION] NAME",
    .summary = "hand the lead to another candidate",
    .description =
        "Asks the leader of NAME to finish its work and make way. Everyone stays a candidate.\n"
        "It exits with 0 once the target leads, and prints that term's token. It exits with\n"
        "1 if there is no leader or no such candidate, and with 75 if a candidate refuses or\n"
        "does not answer; the message names it.",
    .flags = {[FLAG_TO] = {"to", 0, "VALUE", "the target; by default the next that shows life"},
              [FLAG_WAIT] = {"wait", 'w', "DURATION", "give up after this long; 1m by default"}},
    .operands_min = 1,
    .operands_max = 1,
    .uses_etcd = true,
    .run = run,
};
