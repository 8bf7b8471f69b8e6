#include "escape.h"
#include "queue.h"
#include "report.h"
#include "settings.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define NOTICE_DELAY_MS 5000

enum {
    FLAG_FOLLOW,
    FLAG_RAW,
    FLAG_TOKEN,
    FLAG_JSON
};

struct leader_printer {
    const struct invocation *call;
    lf_client *client;
    int status;
};

struct printed_leader {
    const char *value; /* NULL if nobody leads */
    size_t size;
    int64_t token;
    bool in_doubt; /* etcd has not confirmed it for a TTL */
};

/* A leader in doubt is left out, so that no reader takes it for the present one. */
static void print_json(const char *name, const struct printed_leader *leader)
{
    putchar('{');
    print_json_text(stdout, "name", name, strlen(name));
    if (leader->in_doubt || !leader->value) {
        printf(",\"state\":\"%s\"", leader->in_doubt ? "unknown" : "none");
    } else {
        printf(",\"state\":\"leader\",\"token\":\"%" PRId64 "\",", leader->token);
        print_json_text(stdout, "value", leader->value, leader->size);
    }
    putchar('}');
}

/* Only JSON has a line for a leader in doubt. */
static void print_leader(const struct invocation *call, const struct printed_leader *leader)
{
    if (call->flags[FLAG_JSON]) {
        print_json(call->operands[0], leader);
    } else if (leader->in_doubt) {
        return;
    } else if (leader->value && call->flags[FLAG_TOKEN]) {
        printf("%" PRId64, leader->token);
    } else if (leader->value && call->flags[FLAG_RAW]) {
        fwrite(leader->value, 1, leader->size, stdout);
    } else if (leader->value) {
        print_escaped(stdout, leader->value, leader->size);
    }
    putchar('\n');
}

static void on_event(const lf_event *event, void *user)
{
    struct leader_printer *follower = user;
    const lf_event_type type = lf_event_get_type(event);
    if (type == LF_EVENT_FAILED) {
        follower->status = checked(lf_event_code(event));
    } else if (type == LF_EVENT_LEADER || type == LF_EVENT_LEADER_UNKNOWN) {
        struct printed_leader leader = {.token = lf_event_token(event),
                                        .in_doubt = type == LF_EVENT_LEADER_UNKNOWN};
        leader.value = lf_event_value(event, &leader.size);
        print_leader(follower->call, &leader);
        follower->status = fflush(stdout) == 0 ? 0 : STATUS_IO;
        if (leader.in_doubt) {
            say("the leader of \"%s\" is unknown: etcd has not confirmed it for a TTL",
                lf_event_name(event));
        } else if (!leader.value) {
            queue_report(follower->client, lf_event_name(event), QUEUE_SILENT);
        }
    }
}

static int follow(const struct invocation *call, lf_client *client)
{
    struct leader_printer follower = {.call = call, .client = client};
    lf_observer *observer = NULL;
    int code = lf_observer_new(client, call->operands[0], on_event, &follower, &observer);
    if (code == 0 &&
        poll(&(struct pollfd){lf_client_fd(client), POLLIN, 0}, 1, NOTICE_DELAY_MS) == 0) {
        say(STILL_WAITING_TEXT);
    }
    while (code == 0 && follower.status == 0) {
        code = lf_client_dispatch(client, -1);
    }
    const int status = code != 0 ? checked(code) : follower.status;
    lf_observer_free(observer);
    return status;
}

static int ask(const struct invocation *call, lf_client *client)
{
    const char *name = call->operands[0];
    char *value = NULL;
    struct printed_leader leader = {0};
    const int code = lf_leader_get(client, name, &value, &leader.size, &leader.token);
    leader.value = value;
    if (code == 0 || (code == LF_ENOTFOUND && call->flags[FLAG_JSON])) {
        print_leader(call, &leader);
    }
    free(value);
    const int status = checked(code);
    if (code == LF_ENOTFOUND) {
        queue_report(client, name, QUEUE_SILENT);
    }
    return status;
}

static int run(const struct invocation *call)
{
    if (!!call->flags[FLAG_RAW] + !!call->flags[FLAG_TOKEN] + !!call->flags[FLAG_JSON] > 1) {
        return fail_usage(call->command, "--raw, --token and --json exclude each other");
    }
    lf_client *client = NULL;
    int status =
        call->flags[FLAG_FOLLOW] ? settings_start(call, &client) : settings_connect(call, &client);
    if (status == 0) {
        status = call->flags[FLAG_FOLLOW] ? follow(call, client) : ask(call, client);
    }
    lf_client_close(client);
    return status;
}

const struct command command_leader = {
    .name = "leader",
    .synopsis = "[--follow] [--raw | --token | --json] NAME",
    .summary = "print the value of an election's leader",
    .description = "Prints the leader's value, with controls and invalid bytes as \\xNN. It exits\n"
                   "with 1 if nobody leads.",
    .flags = {[FLAG_FOLLOW] = {"follow", 'f', NULL, "print each change; an empty line for nobody"},
              [FLAG_RAW] = {"raw", 0, NULL, "print the bytes as they are"},
              [FLAG_TOKEN] = {"token", 0, NULL, "print the token instead of the value"},
              [FLAG_JSON] = {"json", 0, NULL, "print state, token and value as a line of JSON"}},
    .operands_min = 1,
    .operands_max = 1,
    .uses_etcd = true,
    .run = run,
};
