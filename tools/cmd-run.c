#include "arguments.h"
#include "nesting.h"
#include "report.h"
#include "wrapper.h"

#include <limits.h>
#include <sys/wait.h>
#include <time.h>

#define PERIOD_MAX_MS (10 * YEAR_MS)

enum {
    FLAG_NONBLOCK,
    FLAG_WAIT,
    FLAG_CONFLICT_STATUS,
    FLAG_STATUS_FILE,
    FLAG_GRACE,
    FLAG_LEFTOVER,
    FLAG_MAX_HOLD,
    FLAG_ONCE_PER,
    FLAG_COMMAND,
    FLAG_EXCLUSIVE,
    FLAG_SHARED,
    FLAG_PERMITS
};

struct run_options {
    int64_t timeout_ms;
    int64_t conflict_status;
    int64_t permits;
    bool shared;
    int64_t period_ms; /* 0 without --once-per */
    int64_t tick_unix_ms;
};

static int read_period(const struct invocation *call, struct run_options *options)
{
    /* Now, not at the grant: a host that waits for the lock still stands for this tick. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    options->tick_unix_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    const int status = flag_duration(call, FLAG_ONCE_PER, PERIOD_MAX_MS, &options->period_ms);
    if (status != 0 || !call->flags[FLAG_ONCE_PER]) {
        return status;
    }
    if (options->shared || options->permits) {
        return fail_usage(call->command, "--once-per needs an exclusive lock");
    }
    return options->period_ms > 0 ? 0 : fail(STATUS_USAGE, "--once-per must be above 0");
}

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
        flag_max_hold(call, FLAG_MAX_HOLD, &wrapper->max_hold_ms) || read_period(call, options)) {
        return STATUS_USAGE;
    }
    if (!!call->flags[FLAG_EXCLUSIVE] + options->shared + !!options->permits > 1) {
        return fail_usage(call->command, "--exclusive, --shared and --permits exclude each other");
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

/* Inside a hold of the same lock, a wait would be for this process's own end, so it only tries.
 * Shared holds can stand side by side, and of counted ones it may wait for those of others. */
static int acquire(struct wrapper *wrapper, struct run_options options)
{
    const bool may_give_up = options.timeout_ms >= 0;
    const char *nested = NULL;
    int status = nesting_find(wrapper->call, wrapper->client, options.permits ? options.permits : 1,
                              &nested);
    if (nested) {
        options.timeout_ms = 0;
        wrapper->quiet_refusal = true;
    }
    if (status == 0) {
        status = request_lock(wrapper, &options);
    }
    if (status == 0) {
        status = wrapper_await_hold(wrapper);
    }
    return nested && status == STATUS_NOT_ACQUIRED
               ? fail(may_give_up ? status : STATUS_USAGE, NESTED_TEXT, nested)
               : status;
}

static int spend_tick(struct wrapper *wrapper, const void *user)
{
    const struct run_options *options = user;
    const int code = lf_once_begin(wrapper->client, wrapper->call->operands[0], wrapper->token,
                                   options->period_ms, options->tick_unix_ms);
    return code == LF_EBUSY && wrapper->quiet_refusal ? STATUS_NOT_ACQUIRED : checked(code);
}

static void record_end(const struct wrapper *wrapper, int wait_status)
{
    const int status =
        WIFSIGNALED(wait_status) ? STATUS_SIGNAL + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    const int code =
        lf_once_end(wrapper->client, wrapper->call->operands[0], wrapper->token, status);
    /* The release tells of a lost hold. */
    if (code != 0 && code != LF_ESTALE) {
        say("the command's status may not be recorded: %s", lf_last_error());
    }
}

/* Revoking the lease would release too, but only this tells of a break in the last moment. */
static int release(const struct wrapper *wrapper, const struct command_outcome *outcome)
{
    if (!wrapper->call->flags[FLAG_ONCE_PER] || !lf_lock_held(wrapper->lock)) {
        return lf_lock_release(wrapper->lock);
    }
    record_end(wrapper, outcome->wait_status);
    const int code = lf_lock_release(wrapper->lock);
    const lf_loss loss = code == LF_ELOST ? lf_lock_loss(wrapper->lock) : LF_LOSS_NONE;
    /* Time that ran out while the status was being recorded was not the command's. */
    return loss == LF_LOSS_DEADLINE || loss == LF_LOSS_HOLD_LIMIT ? 0 : code;
}

static int run_and_release(struct wrapper *wrapper)
{
    struct command_outcome outcome;
    const int status = wrapper_run(wrapper, &outcome);
    if (status != 0) {
        return status;
    }
    const int code = wrapper_ended_in_time(&outcome) ? release(wrapper, &outcome) : LF_ELOST;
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
        status = nesting_export();
    }
    if (status == 0) {
        status = wrapper_open(&wrapper);
    }
    if (status == 0) {
        status = acquire(&wrapper, options);
    }
    if (status == 0 && options.period_ms > 0) {
        status = wrapper_prepare(&wrapper, spend_tick, &options);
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
            [FLAG_ONCE_PER] = {"once-per", 0, "PERIOD", "give up if this period has had its run"},
            [FLAG_COMMAND] = {"command", 'c', "TEXT",
                              "run TEXT with $SHELL, in place of -- COMMAND"},
            [FLAG_EXCLUSIVE] = {"exclusive", 'x', NULL, "run alone, which is the default"},
            [FLAG_SHARED] = {"shared", 's', NULL, "run beside other shared holders"},
            [FLAG_PERMITS] = {"permits", 0, "N", "run as one of at most N holders"},
        },
    .aliases = {{"nb", 0, FLAG_NONBLOCK}, {"timeout", 0, FLAG_WAIT}, {NULL, 'e', FLAG_EXCLUSIVE}},
    .operands_min = 1,
    .operands_max = SIZE_MAX,
    .runs_program = true,
    .uses_etcd = true,
    .run = run,
};
