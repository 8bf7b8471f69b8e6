#include "wrapper.h"

#include "fence.h"
#include "queue.h"
#include "report.h"
#include "settings.h"
#include "stop.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define KILL_MARGIN_MIN_MS 50
#define KILL_MARGIN_MAX_MS 500
#define REFRESH_MIN_MS 2
#define REFRESH_MAX_MS 250
#define OUTLIVED_TEXT "could not be stopped at once, and has ended since"

/* Not STOP, TSTP and CONT, which act on the wrapper itself, nor SEGV and the like, which are its
 * own. */
static const int relayed_signals[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                      SIGUSR2, SIGALRM, SIGWINCH, SIGPWR};

/* While the command runs, TERM and INT are for it. At other times they are for stop.h, which can
 * also end a call that waits for etcd. */
static void relay_stop_signals(bool relay)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    pthread_sigmask(relay ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
}

static int catch_signals(struct wrapper *wrapper)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof relayed_signals / sizeof *relayed_signals; i++) {
        sigaddset(&set, relayed_signals[i]);
    }
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++) {
        sigaddset(&set, number);
    }
    wrapper->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    sigaddset(&set, SIGPIPE);
    sigdelset(&set, SIGINT);
    sigdelset(&set, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    return wrapper->signals >= 0 ? stop_defer()
                                 : fail(STATUS_SYSTEM, "cannot catch signals: %s", strerror(errno));
}

static int start_supervisor(struct wrapper *wrapper, lf_config *config)
{
    if (wrapper->grace_ms > settings_duration_ms(config, "ttl") / 3) {
        return fail(STATUS_USAGE,
                    "--grace may be at most a third of the TTL (%s), or the command would be "
                    "stopped between two renewals: lower it, or raise --ttl",
                    lf_config_get(config, "ttl"));
    }
    int status = fence_export_names(wrapper->call);
    if (status == 0) {
        status = settings_export(config);
    }
    if (status == 0) {
        status = settings_share_pipes(config);
    }
    if (status != 0) {
        return status;
    }
    launch_prepare(wrapper->call->program, &wrapper->launch);
    wrapper->launch.shard_count = wrapper->shard_count;
    if (!supervisor_start(&wrapper->launch, config, wrapper->repeats, &wrapper->supervisor)) {
        return fail(STATUS_SYSTEM, "cannot start the supervisor: %s", strerror(errno));
    }
    return 0;
}

/* If the wrapper is killed, nobody may reap its lease while the command still runs. */
static int share_lease_file(const struct wrapper *wrapper)
{
    const int fd = lf_client_lease_file_fd(wrapper->client);
    return fd < 0 || supervisor_keep_open(&wrapper->supervisor, fd)
               ? 0
               : fail(STATUS_SYSTEM, "cannot pass the lease file to the supervisor: %s",
                      strerror(errno));
}

/* Any name is valid, but this kind comes from a file with CRLF line ends, or a slip of the hand. */
static void warn_of_blanks(const struct invocation *call)
{
    for (size_t i = 0; i < call->operand_count; i++) {
        const char *name = call->operands[i];
        if (*name &&
            (isspace((unsigned char)*name) || isspace((unsigned char)name[strlen(name) - 1]))) {
            say("\"%s\" begins or ends with a space or a carriage return, so it is another lock "
                "than the name without it",
                name);
        }
    }
}

int wrapper_open(struct wrapper *wrapper)
{
    warn_of_blanks(wrapper->call);
    lf_config *config = NULL;
    int status = settings_load(wrapper->call, &config);
    if (status == 0) {
        status = start_supervisor(wrapper, config);
    }
    if (status == 0) {
        settings_default_label(config, wrapper->call->program[0]);
        status = checked(lf_client_start(config, &wrapper->client));
    }
    if (status == 0) {
        wrapper->notice_at_ms = boot_clock_ms() + settings_duration_ms(config, "connect-timeout");
        status = share_lease_file(wrapper);
    }
    if (status == 0) {
        status = health_open(wrapper->status_file, wrapper->call->operands[0], wrapper->client,
                             &wrapper->health);
    }
    lf_config_free(config);
    /* Until here there was nothing to give up, and a signal could simply end the process. */
    return status != 0 ? status : catch_signals(wrapper);
}

void wrapper_on_event(const lf_event *event, void *user)
{
    struct wrapper *wrapper = user;
    wrapper->notice_at_ms = INT64_MAX;
    switch (lf_event_get_type(event)) {
    case LF_EVENT_WAITING:
        wrapper->began_waiting = true;
        break;
    case LF_EVENT_ACQUIRED:
    case LF_EVENT_ELECTED:
        wrapper->granted = true;
        wrapper->granted_token = lf_event_token(event);
        wrapper->granted_at_ms = boot_clock_ms();
        break;
    case LF_EVENT_RESUME:
        wrapper->granted = true;
        break;
    case LF_EVENT_DRAIN:
        wrapper->drain_token = lf_event_token(event);
        break;
    case LF_EVENT_LOST:
        if (lf_event_token(event) == wrapper->token) {
            wrapper->loss = lf_event_loss(event);
        }
        break;
    case LF_EVENT_FAILED:
        wrapper->failure = status_of(lf_event_code(event));
        /* Requests can disagree on the permits only once this client has joined the queue. */
        if (lf_event_code(event) == LF_ECONFLICT && wrapper->counted &&
            lf_client_lease(wrapper->client) != 0) {
            wrapper->failure = STATUS_USAGE;
        }
        if (wrapper->failure == STATUS_NOT_ACQUIRED) {
            wrapper->refusal = strdup(lf_last_error());
        } else {
            say("%s", lf_last_error());
        }
        break;
    default:
        break;
    }
}

int64_t wrapper_remaining_ms(const struct wrapper *wrapper)
{
    return wrapper->lock ? lf_lock_remaining_ms(wrapper->lock)
                         : lf_election_remaining_ms(wrapper->election, wrapper->token);
}

static struct supervisor_message start_message(const struct wrapper *wrapper)
{
    const int64_t ttl_ms = lf_client_ttl_ms(wrapper->client);
    const int64_t hold_ms = wrapper->max_hold_ms ? wrapper->max_hold_ms : INT64_MAX;
    const int64_t scale_ms = MIN(ttl_ms, hold_ms);
    return (struct supervisor_message){
        .kind = MESSAGE_START,
        .token = wrapper->token,
        .grace_ms = wrapper->grace_ms == GRACE_DEFAULT ? scale_ms / 10
                                                       : MIN(wrapper->grace_ms, hold_ms / 2),
        .kill_margin_ms = MIN(KILL_MARGIN_MIN_MS + scale_ms / 100, KILL_MARGIN_MAX_MS),
        .leftover_ms = wrapper->leftover_ms,
    };
}

/* Gives the time left until the supervisor sends TERM. */
static int64_t publish_deadline(const struct wrapper *wrapper,
                                const struct supervisor_message *start)
{
    /* The clock first, so that a pause between the two readings makes the deadline early. */
    const int64_t now_ms = boot_clock_ms();
    const int64_t remaining_ms = wrapper_remaining_ms(wrapper);
    atomic_store(&wrapper->supervisor.shared->deadline_ms,
                 remaining_ms > 0 ? now_ms + remaining_ms : 0);
    health_update(wrapper->health,
                  remaining_ms > 0 ? (struct health_holds){1, wrapper->token, now_ms + remaining_ms}
                                   : (struct health_holds){0});
    return remaining_ms - start->kill_margin_ms - start->grace_ms;
}

/* Runs the callbacks that come within the timeout. Gives whether the supervisor has news. */
static bool dispatch_events(const struct wrapper *wrapper, int64_t timeout_ms)
{
    struct pollfd fds[] = {{wrapper->supervisor.channel, POLLIN, 0},
                           {lf_client_fd(wrapper->client), POLLIN, 0},
                           {wrapper->signals, POLLIN, 0}};
    poll(fds, 3, (int)timeout_ms);
    atomic_store(&wrapper->supervisor.shared->lease, lf_client_lease(wrapper->client));
    if (fds[1].revents) {
        lf_client_dispatch(wrapper->client, 0);
    }
    return fds[0].revents != 0;
}

static bool is_ignored(int number)
{
    struct sigaction action;
    return number == SIGWINCH ||
           (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN);
}

static bool next_signal(struct wrapper *wrapper, struct supervisor_message *out)
{
    struct signalfd_siginfo info;
    do {
        if (read(wrapper->signals, &info, sizeof info) != sizeof info) {
            return false;
        }
    } while (stop_ignores((int)info.ssi_signo, info.ssi_code));
    const int number = (int)info.ssi_signo;
    /* The terminal signals its foreground group, but hangs up on the session's leader. */
    const bool to_group = info.ssi_code == SI_KERNEL && number != SIGALRM &&
                          (number != SIGHUP || getsid(0) != getpid());
    *out = (struct supervisor_message){.kind = MESSAGE_SIGNAL,
                                       .signal = number,
                                       .sender = (pid_t)info.ssi_pid,
                                       .sent_to_group = to_group};
    if (!is_ignored(number)) {
        out->asks_to_stop = number == SIGINT || number == SIGQUIT || number == SIGTERM;
        wrapper->asked_to_stop |= out->asks_to_stop;
        wrapper->keyboard_interrupt |= number == SIGINT && to_group;
    }
    return true;
}

static int collect_outcome(struct wrapper *wrapper, struct command_outcome *out)
{
    if (supervisor_receive(&wrapper->supervisor, out)) {
        return 0;
    }
    return fail(STATUS_SYSTEM, "the supervisor process died; %s",
                out->outlived_kill ? "the command " OUTLIVED_TEXT : "any command has been killed");
}

/* Whether a hold is granted, and either has time left for the command or is lost already. */
static bool can_start(struct wrapper *wrapper)
{
    if (!wrapper->granted) {
        return false;
    }
    if (wrapper->token != wrapper->granted_token) {
        wrapper->token = wrapper->granted_token;
        wrapper->loss = LF_LOSS_NONE; /* a transfer's loss can come during the next wait */
    }
    const struct supervisor_message start = start_message(wrapper);
    return publish_deadline(wrapper, &start) > 0 || wrapper_remaining_ms(wrapper) == 0;
}

/* Looks at the queue of each name, as queue_report does. Gives the number of stray keys, or the
 * library's code for the first queue that cannot be read. */
static int report_queues(const struct wrapper *wrapper, enum queue_news news)
{
    int strays = 0;
    for (size_t i = 0; i < wrapper->call->operand_count; i++) {
        const int result = queue_report(wrapper->client, wrapper->call->operands[i], news);
        if (result < 0) {
            return result;
        }
        strays += result;
    }
    return strays;
}

/* Another holder is ordinary, and may pass in silence. A stray key must not: a job in cron
 * would be skipped for ever. Gives the exit status. */
static int explain_refusal(const struct wrapper *wrapper)
{
    if (report_queues(wrapper, wrapper->quiet_refusal ? QUEUE_SILENT : QUEUE_GAVE_UP) <= 0 &&
        !wrapper->quiet_refusal) {
        say("%s", wrapper->refusal ? wrapper->refusal : "the lock was not acquired");
    }
    return STATUS_NOT_ACQUIRED;
}

int wrapper_await_hold(struct wrapper *wrapper)
{
    wrapper->loss = LF_LOSS_NONE;
    while (wrapper->failure == 0) {
        for (struct supervisor_message message; next_signal(wrapper, &message);) {
            if (!is_ignored(message.signal)) {
                return STATUS_SIGNAL + message.signal;
            }
        }
        /* Blocked before the last look, so that no signal falls between the wait and the run. */
        relay_stop_signals(true);
        if (!stop_requested() && can_start(wrapper)) {
            wrapper->granted = false;
            return 0;
        }
        relay_stop_signals(false);
        if (stop_requested()) {
            return STATUS_SIGNAL + stop_requested();
        }
        /* A try has failed by then, and says so itself. */
        if (boot_clock_ms() - REFRESH_MAX_MS > wrapper->notice_at_ms) {
            wrapper->notice_at_ms = INT64_MAX;
            say(STILL_WAITING_TEXT);
        }
        if (wrapper->began_waiting && !wrapper->granted) {
            report_queues(wrapper, isatty(STDERR_FILENO) ? QUEUE_WAITING : QUEUE_SILENT);
        }
        wrapper->began_waiting = false;
        if (!wrapper->granted) {
            health_update(wrapper->health, (struct health_holds){0});
        }
        if (dispatch_events(wrapper, wrapper->granted ? KILL_MARGIN_MIN_MS : REFRESH_MAX_MS)) {
            return collect_outcome(wrapper, &(struct command_outcome){0});
        }
    }
    return wrapper->failure == STATUS_NOT_ACQUIRED ? explain_refusal(wrapper) : wrapper->failure;
}

int wrapper_prepare(struct wrapper *wrapper, int (*step)(struct wrapper *, const void *),
                    const void *user)
{
    relay_stop_signals(false);
    const int status = step(wrapper, user);
    wrapper->granted = true;
    return status != 0 ? status : wrapper_await_hold(wrapper);
}

static int exit_status(const struct command_outcome *outcome)
{
    const int status = outcome->wait_status;
    return WIFSIGNALED(status) ? STATUS_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
}

struct supervisor_message wrapper_begin_commands(const struct wrapper *wrapper)
{
    relay_stop_signals(true);
    return start_message(wrapper);
}

bool wrapper_take_signal(struct wrapper *wrapper, struct supervisor_message *out)
{
    return next_signal(wrapper, out);
}

void wrapper_end_commands(const struct wrapper *wrapper, int status)
{
    health_update(wrapper->health, (struct health_holds){0});
    stop_set_status(status);
    if (wrapper->asked_to_stop) {
        stop_request(wrapper->keyboard_interrupt ? SIGINT : SIGTERM);
    }
    relay_stop_signals(false);
}

/* Nothing is printed while the command runs: a blocked terminal would hold back the deadlines. */
int wrapper_run(struct wrapper *wrapper, struct command_outcome *out)
{
    const struct supervisor_message start = start_message(wrapper);
    const int64_t longest_ms = MIN(lf_client_ttl_ms(wrapper->client) / 20, REFRESH_MAX_MS);
    int64_t slack_ms = publish_deadline(wrapper, &start);
    supervisor_send(&wrapper->supervisor, start);
    /* No event announces a renewal, so look more often as TERM draws near. */
    while (!dispatch_events(wrapper, slack_ms > 0
                                         ? MAX(MIN(slack_ms / 2, longest_ms), REFRESH_MIN_MS)
                                         : KILL_MARGIN_MIN_MS)) {
        slack_ms = publish_deadline(wrapper, &start);
        if (slack_ms <= 0) {
            supervisor_send(&wrapper->supervisor,
                            (struct supervisor_message){.kind = MESSAGE_DEADLINE});
        }
        if (wrapper->election && wrapper->drain_token == wrapper->token &&
            !wrapper->asked_to_stop) {
            wrapper->drain_token = 0;
            const int64_t drain_ms =
                wrapper->drain_ms == GRACE_DEFAULT ? start.grace_ms : wrapper->drain_ms;
            supervisor_send(&wrapper->supervisor, (struct supervisor_message){
                                                      .kind = MESSAGE_DRAIN, .drain_ms = drain_ms});
        }
        for (struct supervisor_message message; next_signal(wrapper, &message);) {
            message.signal = stop_signal_for_child(message.signal);
            supervisor_send(&wrapper->supervisor, message);
        }
    }
    /* Signals that came as the command ended still tell what the user wants. */
    for (struct supervisor_message message; next_signal(wrapper, &message);) {
    }
    const int status = collect_outcome(wrapper, out);
    wrapper_end_commands(wrapper, status != 0                  ? status
                                  : wrapper_ended_in_time(out) ? exit_status(out)
                                                               : STATUS_LOST);
    return status;
}

bool wrapper_ended_in_time(const struct command_outcome *outcome)
{
    return outcome->fate == FATE_ENDED || outcome->fate == FATE_LEFTOVERS_EXPIRED;
}

bool wrapper_drained(const struct command_outcome *outcome)
{
    return outcome->fate == FATE_DRAINED || outcome->fate == FATE_DRAIN_CUT_OFF;
}

int wrapper_report_end(const struct wrapper *wrapper, const struct command_outcome *outcome)
{
    if (outcome->fate == FATE_LEFTOVERS_EXPIRED) {
        const int64_t limit_ms = wrapper->asked_to_stop
                                     ? MIN(wrapper->leftover_ms, LEFTOVER_AFTER_STOP_MS)
                                     : wrapper->leftover_ms;
        say("processes that the command left behind did not finish within %gs, and %s%s",
            (double)limit_ms / 1000,
            outcome->outlived_kill ? "outlived KILL" : "were stopped; their output may be cut off",
            wrapper->asked_to_stop ? "" : " (--leftover-time sets that time)");
    }
    return exit_status(outcome);
}

static const char *loss_reason(struct wrapper *wrapper)
{
    if (wrapper_remaining_ms(wrapper) == 0) {
        lf_client_dispatch(wrapper->client, 0);
        wrapper->loss = wrapper->lock ? lf_lock_loss(wrapper->lock) : wrapper->loss;
    }
    if (wrapper->loss != LF_LOSS_NONE) {
        return lf_loss_text(wrapper->loss);
    }
    /* The supervisor acts before the library counts the hold as lost. */
    const int64_t deadline_ms = atomic_load(&wrapper->supervisor.shared->deadline_ms);
    const bool at_limit = wrapper->max_hold_ms && deadline_ms - wrapper->granted_at_ms >=
                                                      wrapper->max_hold_ms - REFRESH_MAX_MS;
    return lf_loss_text(at_limit ? LF_LOSS_HOLD_LIMIT : LF_LOSS_DEADLINE);
}

void wrapper_say_loss(struct wrapper *wrapper, const struct command_outcome *outcome)
{
    char token[48] = "";
    if (wrapper->token != 0) {
        snprintf(token, sizeof token, " (token %" PRId64 ")", wrapper->token);
    }
    char ended[96];
    const char *fate = ended;
    if (outcome->outlived_kill) {
        fate = OUTLIVED_TEXT;
    } else if (outcome->fate == FATE_STOPPED || wrapper_drained(outcome)) {
        fate = "was stopped";
    } else if (outcome->fate == FATE_NOT_STARTED) {
        fate = "was not started";
    } else {
        const bool stopped_leftovers =
            outcome->fate == FATE_LEFTOVERS_CUT_OFF || outcome->fate == FATE_LEFTOVERS_EXPIRED;
        snprintf(ended, sizeof ended, "ended with status %d%s", exit_status(outcome),
                 stopped_leftovers ? ", and the processes that it left behind were stopped" : "");
    }
    say("lost %s \"%s\"%s: %s; the command %s", wrapper->lock ? "lock" : "the lead of",
        wrapper->call->operands[0], token, loss_reason(wrapper), fate);
}

int wrapper_close(struct wrapper *wrapper, int status)
{
    stop_set_status(status);
    /* If the time to tidy up runs out, no supervisor should stay behind to wait for etcd. */
    if (stop_requested()) {
        supervisor_dismiss(&wrapper->supervisor);
    }
    health_end(wrapper->health);
    /* The close revokes the lease, which ends any hold or wait in one step. */
    lf_client_close(wrapper->client);
    lf_lock_free(wrapper->lock);
    lf_election_free(wrapper->election);
    supervisor_dismiss(&wrapper->supervisor);
    health_close(wrapper->health);
    free(wrapper->refusal);
    if ((wrapper->keyboard_interrupt || stop_came_from_keyboard()) &&
        status == STATUS_SIGNAL + SIGINT) {
        stop_by_signal(SIGINT);
    }
    return status;
}
