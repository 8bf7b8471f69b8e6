#include "arguments.h"
#include "nesting.h"
#include "report.h"
#include "wrapper.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    FLAG_VALUE,
    FLAG_STATUS_FILE,
    FLAG_GRACE,
    FLAG_MAX_HOLD,
    FLAG_DRAIN,
    FLAG_LEFTOVER
};

static int campaign(const struct wrapper *wrapper)
{
    struct utsname system;
    uname(&system);
    char identity[sizeof system.nodename + 16];
    snprintf(identity, sizeof identity, "%s:%d", system.nodename, getpid());
    const char *value =
        wrapper->call->flags[FLAG_VALUE] ? wrapper->call->flags[FLAG_VALUE] : identity;
    return checked(lf_election_campaign(wrapper->election, value, strlen(value)));
}

/* After a loss the library stands again by itself. But the command is stopped ahead of the
 * deadline, and the term may yet survive; a fresh start must have a fresh token. After a
 * break, the resignation tells the successor that the command has stopped. */
static int stand_again(const struct wrapper *wrapper)
{
    if (wrapper_remaining_ms(wrapper) == 0 &&
        lf_election_loss(wrapper->election) != LF_LOSS_KEY_DELETED) {
        return 0;
    }
    lf_election_resign_async(wrapper->election);
    return campaign(wrapper);
}

/* Lets a transfer go on, and waits for the next hold: a later term, or this one again if the
 * transfer fails. A command that was cut off may have writes under way, which only a fresh token
 * fences off. */
static int make_way(struct wrapper *wrapper, const struct command_outcome *outcome)
{
    const int64_t token = wrapper->token;
    lf_election_drained(wrapper->election, token);
    say("stopped the command for a transfer of \"%s\"", wrapper->call->operands[0]);
    int status = wrapper_await_hold(wrapper);
    if (status == 0 && wrapper->token == token && outcome->fate != FATE_DRAINED) {
        status = stand_again(wrapper);
        return status != 0 ? status : wrapper_await_hold(wrapper);
    }
    return status;
}

static int serve(struct wrapper *wrapper)
{
    struct command_outcome outcome = {0};
    bool drained = false;
    int status = campaign(wrapper);
    while (status == 0) {
        status = drained ? make_way(wrapper, &outcome) : wrapper_await_hold(wrapper);
        if (status == 0) {
            status = wrapper_run(wrapper, &outcome);
        }
        if (status != 0) {
            break;
        }
        const bool leads = wrapper_remaining_ms(wrapper) > 0;
        drained = leads && wrapper_drained(&outcome);
        if ((leads && wrapper_ended_in_time(&outcome)) || (drained && wrapper->asked_to_stop)) {
            return wrapper_report_end(wrapper, &outcome);
        }
        if (drained) {
            continue;
        }
        wrapper_say_loss(wrapper, &outcome);
        const bool was_interrupted =
            !wrapper_ended_in_time(&outcome) && outcome.fate != FATE_LEFTOVERS_CUT_OFF;
        status = was_interrupted && !wrapper->asked_to_stop ? stand_again(wrapper) : STATUS_LOST;
    }
    return status;
}

static int refuse_nesting(const struct wrapper *wrapper)
{
    const char *name = NULL;
    const int status = nesting_find(wrapper->call, wrapper->client, 1, &name);
    return name ? fail(STATUS_USAGE, NESTED_TEXT, name) : status;
}

static int run(const struct invocation *call)
{
    struct wrapper wrapper = {.call = call,
                              .status_file = call->flags[FLAG_STATUS_FILE],
                              .grace_ms = GRACE_DEFAULT,
                              .drain_ms = GRACE_DEFAULT,
                              .leftover_ms = LEFTOVER_DEFAULT_MS,
                              .repeats = true};
    int status = flag_duration(call, FLAG_GRACE, INT_MAX, &wrapper.grace_ms);
    if (status == 0) {
        status = flag_duration(call, FLAG_DRAIN, INT_MAX, &wrapper.drain_ms);
    }
    if (status == 0) {
        status = flag_duration(call, FLAG_LEFTOVER, INT_MAX, &wrapper.leftover_ms);
    }
    if (status == 0) {
        status = flag_max_hold(call, FLAG_MAX_HOLD, &wrapper.max_hold_ms);
    }
    if (status == 0) {
        status = nesting_export();
    }
    if (status == 0) {
        status = wrapper_open(&wrapper);
    }
    if (status == 0) {
        status = refuse_nesting(&wrapper);
    }
    if (status == 0) {
        status = checked(lf_election_new(wrapper.client, call->operands[0], &wrapper.election));
    }
    if (status == 0) {
        status = checked(lf_election_set_max_hold(wrapper.election, wrapper.max_hold_ms));
    }
    if (status == 0) {
        status = checked(lf_election_set_callback(wrapper.election, wrapper_on_event, &wrapper));
    }
    if (status == 0) {
        status = checked(lf_election_set_transferable(wrapper.election, true));
    }
    return wrapper_close(&wrapper, status != 0 ? status : serve(&wrapper));
}

const struct command command_elect = {
    .name = "elect",
    .synopsis = "[OPTION...] NAME -- COMMAND...",
    .summary = "run a command whenever this candidate leads",
    .description =
        "Stands in the election NAME, and runs COMMAND while it leads, supervised as by\n"
        "`run`. After a loss it stops COMMAND and stands again; each term has a new token.\n"
        "It does the same when `transfer` asks it to make way.\n"
        "It ends when COMMAND exits by itself, with that exit status.",
    .flags = {[FLAG_VALUE] = {"value", 0, "TEXT", "what observers see; host:pid by default"},
              [FLAG_STATUS_FILE] = STATUS_FILE_FLAG,
              [FLAG_GRACE] = GRACE_FLAG,
              [FLAG_MAX_HOLD] = {"max-hold", 0, "DURATION", "end each term within this time"},
              [FLAG_DRAIN] = {"drain-time", 0, "DURATION",
                              "from TERM to KILL in a transfer; the grace by default"},
              [FLAG_LEFTOVER] = LEFTOVER_FLAG},
    .operands_min = 1,
    .operands_max = 1,
    .runs_program = true,
    .uses_etcd = true,
    .run = run,
};
