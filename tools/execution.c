#include "execution.h"

#include "descendants.h"
#include "report.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NEVER INT64_MAX

struct execution {
    const struct execution_context *context;
    struct supervisor_message start;
    struct command_outcome *outcome;
    pid_t command;            /* 0 once it is reaped */
    int64_t leftovers_end_ms; /* NEVER until then */
    int64_t grace_end_ms;     /* NEVER until TERM has gone out */
    bool asked_to_stop;
};

int64_t boot_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* The last time for TERM that leaves the grace and the kill margin before the deadline. */
static int64_t latest_term_ms(const struct execution *execution)
{
    return atomic_load(&execution->context->shared->deadline_ms) - execution->start.kill_margin_ms -
           execution->start.grace_ms;
}

/* Gives whether any of the tree is left. */
static bool reap(struct execution *execution, int64_t now_ms)
{
    for (;;) {
        int status = 0;
        const pid_t pid = waitpid(-1, &status, WNOHANG);
        if (pid <= 0) {
            return pid == 0;
        }
        if (pid == execution->command) {
            execution->command = 0;
            execution->outcome->wait_status = status;
            execution->leftovers_end_ms =
                now_ms + (WIFEXITED(status) ? execution->start.leftover_ms : 0);
        }
    }
}

/* The command's fate, if its tree has to be stopped now. */
static enum command_fate fate_on_stopping(const struct execution *execution, bool hold_is_ending)
{
    if (execution->command) {
        return kill(execution->command, 0) == 0 ? FATE_STOPPED : FATE_ENDED_LATE;
    }
    if (!WIFEXITED(execution->outcome->wait_status) || execution->start.leftover_ms == 0) {
        return FATE_ENDED;
    }
    return hold_is_ending ? FATE_LEFTOVERS_CUT_OFF : FATE_LEFTOVERS_EXPIRED;
}

/* Does what is due. Gives the time of the next step, or 0 once the tree is gone. */
static int64_t step(struct execution *execution)
{
    const int64_t now_ms = boot_clock_ms();
    const int64_t term_ms = latest_term_ms(execution);
    const bool was_running = execution->command != 0;
    const bool remains = reap(execution, now_ms);
    if (execution->asked_to_stop && !execution->command) {
        execution->leftovers_end_ms =
            MIN(execution->leftovers_end_ms, now_ms + LEFTOVER_AFTER_STOP_MS);
    }
    const bool begins_stop =
        execution->grace_end_ms == NEVER && now_ms >= MIN(term_ms, execution->leftovers_end_ms);
    if (begins_stop && was_running && !execution->command && now_ms >= term_ms) {
        execution->outcome->fate = FATE_ENDED_LATE;
    } else if (begins_stop && remains) {
        execution->outcome->fate = fate_on_stopping(execution, now_ms >= term_ms);
    }
    if (!remains) {
        if (execution->outcome->fate == FATE_DRAIN_CUT_OFF &&
            WIFEXITED(execution->outcome->wait_status)) {
            execution->outcome->fate = FATE_DRAINED;
        }
        return 0;
    }
    if (begins_stop) {
        execution->grace_end_ms = now_ms + execution->start.grace_ms;
    }
    /* From the same reading of the deadline, so that no KILL goes out before the fate is set. */
    const int64_t kill_ms = MIN(execution->grace_end_ms, term_ms + execution->start.grace_ms);
    if (now_ms >= kill_ms) {
        execution->outcome->outlived_kill = !descendants_kill();
        if (execution->command && execution->outcome->fate == FATE_DRAIN_CUT_OFF) {
            execution->outcome->wait_status = W_EXITCODE(0, SIGKILL);
        }
        return 0;
    }
    if (begins_stop) {
        descendants_terminate();
    }
    descendants_refresh();
    const int64_t next_ms =
        execution->grace_end_ms == NEVER ? MIN(term_ms, execution->leftovers_end_ms) : kill_ms;
    return MIN(next_ms, now_ms + DESCENDANTS_REFRESH_MS);
}

static void pass_signal(struct execution *execution, const struct supervisor_message *message)
{
    execution->asked_to_stop |= message->asks_to_stop;
    if (!execution->command || message->sender == execution->command) {
        return;
    }
    if (!message->sent_to_group ||
        getpgid(execution->command) != execution->context->launch->group) {
        kill(execution->command, message->signal);
    }
}

/* A command that has ended, or is being stopped, keeps that fate. The deadline still brings KILL
 * forward. */
static void begin_drain(struct execution *execution, int64_t drain_ms)
{
    const int64_t now_ms = boot_clock_ms();
    reap(execution, now_ms);
    if (execution->command && execution->grace_end_ms == NEVER) {
        execution->outcome->fate = FATE_DRAIN_CUT_OFF;
        execution->grace_end_ms = now_ms + drain_ms;
        descendants_terminate();
    }
}

bool execution_receive(const struct execution_context *context, struct supervisor_message *out)
{
    return TEMP_FAILURE_RETRY(recv(context->channel, out, sizeof *out, 0)) == sizeof *out;
}

/* Sleeps until that time, a child's end or a message. False if the wrapper or the parent has died.
 */
static bool await(struct execution *execution, int64_t until_ms)
{
    const struct execution_context *context = execution->context;
    const struct itimerspec until = {.it_value = {until_ms / 1000, until_ms % 1000 * 1000000}};
    timerfd_settime(context->timer, TFD_TIMER_ABSTIME, &until, NULL);
    struct pollfd fds[] = {
        {context->channel, POLLIN, 0}, {context->wakeups, POLLIN, 0}, {context->timer, POLLIN, 0}};
    poll(fds, 3, -1);
    struct signalfd_siginfo unused;
    while (fds[1].revents && read(context->wakeups, &unused, sizeof unused) > 0) {
    }
    struct supervisor_message message = {.kind = MESSAGE_DEADLINE};
    if (getppid() != context->parent || (fds[0].revents && !execution_receive(context, &message))) {
        return false;
    }
    if (message.kind == MESSAGE_SIGNAL) {
        pass_signal(execution, &message);
    } else if (message.kind == MESSAGE_DRAIN) {
        begin_drain(execution, message.drain_ms);
    }
    return true;
}

void execution_report_fork_failure(const struct execution_context *context)
{
    say("cannot start \"%s\": %s", context->launch->program[0], strerror(errno));
    context->shared->outcome =
        (struct command_outcome){.wait_status = W_EXITCODE(STATUS_SYSTEM, 0)};
}

bool execution_run(const struct execution_context *context, const struct supervisor_message *start)
{
    struct execution execution = {.context = context,
                                  .start = *start,
                                  .outcome = &context->shared->outcome,
                                  .leftovers_end_ms = NEVER,
                                  .grace_end_ms = NEVER};
    *execution.outcome = (struct command_outcome){.fate = FATE_ENDED};
    if (boot_clock_ms() >= latest_term_ms(&execution)) {
        execution.outcome->fate = FATE_NOT_STARTED;
        return true;
    }
    execution.command = launch_start(context->launch, start->token);
    if (execution.command < 0) {
        execution_report_fork_failure(context);
        return true;
    }
    for (int64_t next_ms = step(&execution); next_ms != 0; next_ms = step(&execution)) {
        if (!await(&execution, next_ms)) {
            execution.outcome->outlived_kill = !descendants_kill();
            return false;
        }
    }
    return true;
}
