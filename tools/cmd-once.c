#include "escape.h"
#include "fence.h"
#include "report.h"
#include "settings.h"
#include "stop.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    FLAG_JSON,
    FLAG_CLEAR
};

struct last_run {
    int64_t since_unix_ms;
    int64_t token;
    char *host; /* owned */
    int status; /* -1 if none is recorded */
    bool running;
};

static int read_last_run(lf_client *client, const char *name, struct last_run *out)
{
    free(out->host);
    out->host = NULL;
    return lf_once_last(client, name, &out->since_unix_ms, &out->token, &out->host, &out->status);
}

/* A run without a status either still holds the lock, or was cut off. */
static int look_up(lf_client *client, const char *name, struct last_run *out)
{
    int code = 0;
    for (int64_t ended_token = 0; code == 0 && !out->running;) {
        /* After a hold is seen to be over, read again: it may have left its status meanwhile. */
        code = read_last_run(client, name, out);
        if (code != 0 || out->status >= 0 || out->token == ended_token) {
            break;
        }
        code = fence_holds(client, &(struct fence){name, out->token});
        out->running = code == 0;
        ended_token = out->token;
        code = code == LF_ESTALE ? 0 : code;
    }
    return code;
}

static void print_run(const struct last_run *last, bool json)
{
    const time_t seconds = (time_t)(last->since_unix_ms / 1000);
    char since[32];
    strftime(since, sizeof since, "%FT%TZ", gmtime_r(&seconds, &(struct tm){0}));
    const char *unfinished = last->running ? "running" : "interrupted";
    const char *state = last->status >= 0 ? "ended" : unfinished;
    if (json) {
        printf("{\"since\":\"%s\",\"token\":\"%" PRId64 "\",", since, last->token);
        print_json_text(stdout, "host", last->host, strlen(last->host));
        printf(",\"state\":\"%s\"", state);
    } else {
        printf("started %s on ", since);
        print_escaped(stdout, last->host, strlen(last->host));
        printf(" with token %" PRId64 ", %s", last->token, state);
    }
    if (last->status >= 0) {
        printf(json ? ",\"status\":%d" : " with status %d", last->status);
    }
    puts(json ? "}" : "");
}

static int show(lf_client *client, const char *name, bool json)
{
    struct last_run last = {0};
    const int code = look_up(client, name, &last);
    if (code == 0) {
        print_run(&last, json);
    }
    free(last.host);
    return checked(code);
}

/* The record is written only under its lock. */
static int clear(lf_client *client, const char *name)
{
    lf_lock *lock = NULL;
    int code = lf_lock_new(client, name, &lock);
    code = code != 0 ? code : lf_lock_acquire(lock, 0);
    code = code != 0 ? code : lf_once_clear(client, name, lf_lock_token(lock));
    const int status =
        code == LF_EBUSY
            ? fail(STATUS_NOT_ACQUIRED,
                   "lock \"%s\" is held: clear its record once the job has ended", name)
            : checked(code);
    lf_lock_free(lock);
    return status;
}

static int run(const struct invocation *call)
{
    const char *name = call->operands[0];
    const bool json = call->flags[FLAG_JSON] != NULL;
    if (json && call->flags[FLAG_CLEAR]) {
        return fail_usage(call->command, "--json and --clear exclude each other");
    }
    lf_client *client = NULL;
    int status = settings_connect(call, &client);
    const bool clears = status == 0 && call->flags[FLAG_CLEAR];
    if (clears) {
        status = stop_defer(); /* there will be a lock to release */
    }
    if (status == 0) {
        status = clears ? clear(client, name) : show(client, name, json);
    }
    lf_client_close(client);
    stop_resume();
    return status;
}

const struct command command_once = {
    .name = "once",
    .synopsis = "[--json | --clear] NAME",
    .summary = "show or clear the record of `run --once-per`",
    .description = "Prints when and where `run --once-per` last started NAME, and how that ended.\n"
                   "It exits with 1 if no run is recorded.",
    .flags = {[FLAG_JSON] = {"json", 0, NULL, "print one line of JSON"},
              [FLAG_CLEAR] = {"clear", 0, NULL, "forget all runs, so that this period runs again"}},
    .operands_min = 1,
    .operands_max = 1,
    .uses_etcd = true,
    .run = run,
};
