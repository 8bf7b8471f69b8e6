#include "escape.h"
#include "queue.h"
#include "report.h"
#include "settings.h"

#include <poll.h>
#include <stdlib.h>

#define NOTICE_DELAY_MS 5000

enum {
    FLAG_FOLLOW,
    FLAG_RAW
};

struct follower {
    lf_client *client;
    bool raw;
    int status;
};

static void print_value(const char *value, size_t size, bool raw)
{
    if (raw) {
        fwrite(value, 1, size, stdout);
    } else {
        print_escaped(stdout, value, size);
    }
    putchar('\n');
}

static void on_event(const lf_event *event, void *user)
{
    struct follower *follower = user;
    if (lf_event_get_type(event) == LF_EVENT_FAILED) {
        follower->status = checked(lf_event_code(event));
    } else if (lf_event_get_type(event) == LF_EVENT_LEADER_UNKNOWN) {
        say("the leader of \"%s\" is unknown: etcd has not confirmed it for a TTL",
            lf_event_name(event));
    } else if (lf_event_get_type(event) == LF_EVENT_LEADER) {
        size_t size = 0;
        const char *value = lf_event_value(event, &size);
        print_value(value ? value : "", value ? size : 0, follower->raw);
        follower->status = fflush(stdout) == 0 ? 0 : STATUS_IO;
        if (!value) {
            queue_report(follower->client, lf_event_name(event), QUEUE_SILENT);
        }
    }
}

static int follow(lf_client *client, const char *name, bool raw)
{
    struct follower follower = {.client = client, .raw = raw};
    lf_observer *observer = NULL;
    int code = lf_observer_new(client, name, on_event, &follower, &observer);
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

static int ask(lf_client *client, const char *name, bool raw)
{
    char *value = NULL;
    size_t size = 0;
    const int code = lf_leader_get(client, name, &value, &size, NULL);
    if (code == 0) {
        print_value(value, size, raw);
        free(value);
    }
    const int status = checked(code);
    if (code == LF_ENOTFOUND) {
        queue_report(client, name, QUEUE_SILENT);
    }
    return status;
}

static int run(const struct invocation *call)
{
    const char *name = call->operands[0];
    const bool raw = call->flags[FLAG_RAW] != NULL;
    lf_client *client = NULL;
    int status =
        call->flags[FLAG_FOLLOW] ? settings_start(call, &client) : settings_connect(call, &client);
    if (status == 0) {
        status = call->flags[FLAG_FOLLOW] ? follow(client, name, raw) : ask(client, name, raw);
    }
    lf_client_close(client);
    return status;
}

const struct command command_leader = {
    .name = "leader",
    .synopsis = "[--follow] [--raw] NAME",
    .summary = "print the value of an election's leader",
    .description = "Prints the leader's value, with controls and invalid bytes as \\xNN. It exits\n"
                   "with 1 if nobody leads.",
    .flags = {[FLAG_FOLLOW] = {"follow", 'f', NULL, "print each change; an empty line for nobody"},
              [FLAG_RAW] = {"raw", 0, NULL, "print the bytes as they are"}},
    .operands_min = 1,
    .operands_max = 1,
    .uses_etcd = true,
    .run = run,
};
