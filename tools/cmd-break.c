#include "arguments.h"
#include "report.h"
#include "settings.h"

#include <stdio.h>

enum {
    FLAG_TOKEN,
    FLAG_NOW
};

struct broken_request {
    int64_t token;
    size_t matches;
    char waits_for[LF_NAME_MAX + 1];
};

static int note_other_name(const lf_request *request, void *user)
{
    struct broken_request *broken = user;
    if (lf_request_revision(request) == broken->token) {
        const char *name = lf_request_waits_for(request);
        broken->matches++;
        snprintf(broken->waits_for, sizeof broken->waits_for, "%s", name ? name : "");
    }
    return 0;
}

/* A request for several names may be first in this queue and wait in another. Once it is broken
 * there it cannot hold, so its key here can go at once, without a wait for its deadline. */
static int break_safely(lf_client *client, const char *name, int64_t token)
{
    struct broken_request here = {.token = token};
    struct broken_request there = {.token = token};
    const bool stopped = lf_list_lock(client, name, note_other_name, &here) == 0 &&
                         here.matches == 1 && *here.waits_for &&
                         lf_list_lock(client, here.waits_for, note_other_name, &there) == 0 &&
                         there.matches == 1 && lf_break(client, here.waits_for, token) == 0;
    if (!stopped) {
        return lf_break(client, name, token);
    }
    /* If it lives, it has removed this key itself. */
    const int code = lf_break_now(client, name, token);
    return code == LF_ESTALE || code == LF_ENOTFOUND ? 0 : code;
}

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
        status = checked((call->flags[FLAG_NOW] ? lf_break_now
                                                : break_safely)(client, call->operands[0], token));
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
        "removes a waiter or a stray key, by the token that status --json shows.",
    .flags = {[FLAG_TOKEN] = {"token", 0, "TOKEN", "the holder's token, as status shows it"},
              [FLAG_NOW] = {"now", 0, NULL, "do not wait: the holder is known to be dead"}},
    .operands_min = 1,
    .operands_max = 1,
    .uses_etcd = true,
    .run = run,
};
