#include "arguments.h"
#include "report.h"
#include "wrapper.h"

#include <limits.h>

#define MAX_HOLD_MIN_MS 200
#define MAX_HOLD_MAX_MS (INT64_C(3600000) * 24 * 365)

enum {
    FLAG_NONBLOCK,
    FLAG_WAIT,
    FLAG_CONFLICT_STATUS,
    FLAG_STATUS_FILE,
    FLAG_GRACE,
    FLAG_LEFTOVER,
    FLAG_MAX_HOLD,
    FLAG_SHARED,
    FLAG_PERMITS
};

struct run_options {
    int64_t timeout_ms;
    int64_t conflict_status;
    int64_t permits;
    bool shared;
};

static int read_options(const struct invocation *call, struct run_options *options,
                        struct wrapper *wrapper)
{
    *options = (struct run_options){.timeout_ms = -1,
                                    .conflict_status = STATUS_NOT_ACQUIRED,
                                    .shared = call->flags[FLAG_SHARED] != NULL};
    if (flag_duration(call, FLAG_WAIT, INT_MAX, &options->timeout_ms) ||
        flag_number(call, FLAG_CONFLICT_STATUS, 0, UCHAR_MAX, &options->conflict_status) ||
        flag_number(call, FLAG_PERMITS, 2, LF_PERMITS_MAX, &options->permits) ||
        flag_duration(call, FLAG_GRACE, INT_MAX, &wrapper->grace_ms) ||
        flag_duration(call, FLAG_LEFTOVER, INT_MAX, &wrapper->leftover_ms) ||
        flag_duration(call, FLAG_MAX_HOLD, MAX_HOLD_MAX_MS, &wrapper->max_hold_ms)) {
        return STATUS_USAGE;
    }
    if (options->shared && options->permits) {
        return fail_usage(call->command, "--shared and --permits exclude each other");
    }
    if (wrapper->max_hold_ms > 0 && wrapper->max_hold_ms < MAX_HOLD_MIN_MS) {
        return fail(STATUS_USAGE, "--max-hold must be at least %dms, to leave time for stopping",
                    MAX_HOLD_MIN_MS);
    }
    if (call->flags[FLAG_NONBLOCK]) {
        options->timeout_ms = 0;
    }
    wrapper->counted = options->permits != 0;
    wrapper->quiet_refusal = options->conflict_status == 0;
    return 0;
}

static int request_lock(struct wrapper *wrapper, const struct run_options *options)
{
    const struct invocation *call = wrapper->call;
    int code = lf_lock_new(wrapper->client, call->operands[0], &wrapper->lock);
    for (size_t i = 1; i < call->operand_count && code == 0; i++) {
        code = lf_lock_add_name(wrapper->lock, call->operands[i]);
    }
    if (code == 0 && options->shared) {
        code = lf_lock_set_shared(wrapper->lock, true);
    }
    if (code == 0 && options->permits) {
        code = lf_lock_set_permits(wrapper->lock, (int)options->permits);
    }
    if (code == 0) {
        code = lf_lock_set_max_hold(wrapper->lock, wrapper->max_hold_ms);
    }
    if (code == 0) {
        code = lf_lock_set_callback(wrapper->lock, wrapper_on_event, wrapper);
    }
    return checked(
        code != 0 ? code : lf_lock_acquire_async_timed(wrapper->lock, (int)options->timeout_ms));
}

static int run_and_release(struct wrapper *wrapper)
{
    struct command_outcome outcome;
    const int status = wrapper_run(wrapper, &outcome);
    if (status != 0) {
        return status;
    }
    /* Revoking the lease would release too, but only this tells of a break in the last moment. */
    const int code = wrapper_ended_in_time(&outcome) ? lf_lock_release(wrapper->lock) : LF_ELOST;
    if (code == LF_ELOST) {
        wrapper_say_loss(wrapper, &outcome);
        return STATUS_LOST;
    }
    if (code != 0) {
        say("the lock may stay taken until its lease expires: %s", lf_last_error());
    }
    return wrapper_report_end(wrapper, &outcome);
}

static int run(const struct invocation *call)
{
    struct wrapper wrapper = {.call = call,
                              .status_file = call->flags[FLAG_STATUS_FILE],
                              .grace_ms = GRACE_DEFAULT,
                              .leftover_ms = LEFTOVER_DEFAULT_MS};
    struct run_options options;
    int status = read_options(call, &options, &wrapper);
    if (status == 0) {
        status = wrapper_open(&wrapper);
    }
    if (status == 0) {
        status = request_lock(&wrapper, &options);
    }
    if (status == 0) {
        status = wrapper_await_hold(&wrapper);
    }
    if (status == 0) {
        status = run_and_release(&wrapper);
    } else if (status == STATUS_NOT_ACQUIRED) {
        status = (int)options.conflict_status;
    }
    return wrapper_close(&wrapper, status);
}

const struct command command_run = {
    .name = "run",
    .synopsis = "[OPTION...] NAME... -- COMMAND...",
    .summary = "run a command while holding a lock",
    .description =
        "Takes the lock, runs COMMAND, and releases the lock once every process that it\n"
        "started is gone. Several names are taken together or not at all. If the lock is\n"
        "lost, those processes are stopped and the exit status is 79; otherwise it is the\n"
        "command's. COMMAND finds the fencing token in LEASEFENCE_TOKEN, and the name in\n"
        "LEASEFENCE_LOCK.",
    .flags =
        {
            [FLAG_NONBLOCK] = {"nonblock", 'n', NULL, "give up at once if the lock is held"},
            [FLAG_WAIT] = {"wait", 'w', "DURATION", "give up after this long"},
            [FLAG_CONFLICT_STATUS] = {"conflict-exit-code", 'E', "CODE",
                                      "the exit status for giving up, instead of 75"},
            [FLAG_STATUS_FILE] = STATUS_FILE_FLAG,
            [FLAG_GRACE] = GRACE_FLAG,
            [FLAG_LEFTOVER] = LEFTOVER_FLAG,
            [FLAG_MAX_HOLD] = {"max-hold", 0, "DURATION", "stop the command within this time"},
            [FLAG_SHARED] = {"shared", 's', NULL, "run beside other shared holders"},
            [FLAG_PERMITS] = {"permits", 0, "N", "run as one of at most N holders"},
        },
    .operands_min = 1,
    .operands_max = SIZE_MAX,
    .runs_program = true,
    .uses_etcd = true,
    .run = run,
};
