#include "arguments.h"
#include "report.h"
#include "settings.h"
#include "stop.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define WAIT_DEFAULT_MS 60000
#define SIGNAL_POLL_MS 50
#define UNDER_WAY (-1)

enum {
    FLAG_TO,
    FLAG_WAIT
};

static void report_outcome(const lf_event *event, void *status)
{
    const int code = lf_event_code(event);
    const int usual_status = checked(code);
    *(int *)status = code == LF_ECONFLICT ? STATUS_NOT_ACQUIRED : usual_status;
    if (code == 0) {
        printf("%" PRId64 "\n", lf_event_token(event));
    }
}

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
        status = stop_defer(); /* a drained leader stays idle while the transfer's key stands */
    }
    if (status == 0) {
        const char *to = call->flags[FLAG_TO];
        const int code = lf_transfer_async(client, call->operands[0], to, to ? strlen(to) : 0,
                                           (int)timeout_ms, report_outcome, &status);
        status = code == 0 ? UNDER_WAY : checked(code);
    }
    while (status == UNDER_WAY && !stop_requested()) {
        lf_client_dispatch(client, SIGNAL_POLL_MS);
    }
    lf_client_close(client);
    stop_resume();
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
    .flags = {[FLAG_TO] = {"to", 0, "VALUE", "the target; by default the next in line"},
              [FLAG_WAIT] = {"wait", 'w', "DURATION", "give up after this long; 1m by default"}},
    .operands_min = 1,
    .operands_max = 1,
    .uses_etcd = true,
    .run = run,
};
