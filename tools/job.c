#include "job.h"

#include "fence.h"
#include "queue.h"
#include "report.h"
#include "settings.h"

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

#define ALLOWANCE_MIN_MS 50
#define ALLOWANCE_MAX_MS 500
#define REFRESH_MIN_MS 2
#define REFRESH_MAX_MS 250

/* Stopping and continuing act on the wrapper itself, and faults are its own. */
static const int relayed_signals[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                      SIGUSR2, SIGALRM, SIGWINCH, SIGPWR};

static int catch_signals(struct job *job)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof relayed_signals / sizeof *relayed_signals; i++) {
        sigaddset(&set, relayed_signals[i]);
    }
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++) {
        sigaddset(&set, number);
    }
    job->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    sigaddset(&set, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    return job->signals >= 0 ? 0 : fail(STATUS_SYSTEM, "cannot catch signals: %s", strerror(errno));
}

static int export_lock_name(const struct invocation *call)
{
    bool one_name = true;
    for (size_t i = 1; i < call->operand_count; i++) {
        one_name = one_name && strcmp(call->operands[i], call->operands[0]) == 0;
    }
    const int result =
        one_name ? setenv(LOCK_VARIABLE, call->operands[0], 1) : unsetenv(LOCK_VARIABLE);
    return result == 0 ? 0 : fail(STATUS_SYSTEM, "out of memory");
}

static int start_supervisor(struct job *job, lf_config *config)
{
    if (job->grace_ms > settings_ttl_ms(config) / 3) {
        return fail(STATUS_USAGE,
                    "--grace may be at most a third of the TTL (%s), or the command would be "
                    "stopped between two renewals: lower it, or raise --ttl",
                    lf_config_get(config, "ttl"));
    }
    int status = export_lock_name(job->call);
    if (status == 0) {
        status = settings_export(config);
    }
    if (status == 0) {
        status = settings_share_pipes(config);
    }
    if (status != 0) {
        return status;
    }
    launch_prepare(job->call->program, &job->launch);
    if (!supervisor_start(&job->launch, config, job->repeats, &job->supervisor)) {
        return fail(STATUS_SYSTEM, "cannot start the supervisor: %s",
                    errno == ESRCH ? "/proc is not mounted for this pid namespace"
                                   : strerror(errno));
    }
    return 0;
}

int job_open(struct job *job)
{
    lf_config *config = NULL;
    int status = settings_load(job->call, &config);
    if (status == 0) {
        status = start_supervisor(job, config);
    }
    if (status == 0) {
        status = checked(lf_client_open(config, &job->client));
    }
    lf_config_free(config);
    /* Until here there was nothing to give up, and a signal could simply end the process. */
    return status != 0 ? status : catch_signals(job);
}

void job_on_event(const lf_event *event, void *user)
{
    struct job *job = user;
    switch (lf_event_get_type(event)) {
    case LF_EVENT_WAITING:
        job->waiting = true;
        break;
    case LF_EVENT_ACQUIRED:
    case LF_EVENT_ELECTED:
        job->granted = true;
        job->granted_token = lf_event_token(event);
        job->granted_at_ms = supervisor_clock_ms();
        break;
    case LF_EVENT_LOST:
        if (lf_event_token(event) == job->token) {
            job->loss = lf_event_loss(event);
        }
        break;
    case LF_EVENT_FAILED:
        job->failure = status_of(lf_event_code(event));
        if (job->failure != STATUS_NOT_ACQUIRED || !job->quiet_refusal) {
            say("%s", lf_last_error());
        }
        break;
    default:
        break;
    }
}

int64_t job_remaining_ms(const struct job *job)
{
    return job->lock ? lf_lock_remaining_ms(job->lock)
                     : lf_election_remaining_ms(job->election, job->token);
}

static struct order start_order(const struct job *job)
{
    const int64_t ttl_ms = lf_client_ttl_ms(job->client);
    const int64_t hold_ms = job->max_hold_ms ? job->max_hold_ms : INT64_MAX;
    const int64_t scale_ms = MIN(ttl_ms, hold_ms);
    return (struct order){
        .kind = ORDER_START,
        .token = job->token,
        .grace_ms =
            job->grace_ms == GRACE_DEFAULT ? scale_ms / 10 : MIN(job->grace_ms, hold_ms / 2),
        .allowance_ms = MIN(ALLOWANCE_MIN_MS + scale_ms / 100, ALLOWANCE_MAX_MS),
    };
}

/* Gives the time left until the supervisor sends TERM. */
static int64_t publish_deadline(const struct job *job, const struct order *start)
{
    /* The clock first, so that a pause between the two readings makes the deadline early. */
    const int64_t now_ms = supervisor_clock_ms();
    const int64_t remaining_ms = job_remaining_ms(job);
    atomic_store(&job->supervisor.board->deadline_ms, remaining_ms > 0 ? now_ms + remaining_ms : 0);
    return remaining_ms - start->allowance_ms - start->grace_ms;
}

/* Runs the callbacks that come within the timeout. Gives whether the supervisor has news. */
static bool pump(const struct job *job, int64_t timeout_ms)
{
    struct pollfd fds[] = {{job->supervisor.channel, POLLIN, 0},
                           {lf_client_fd(job->client), POLLIN, 0},
                           {job->signals, POLLIN, 0}};
    poll(fds, 3, (int)timeout_ms);
    atomic_store(&job->supervisor.board->lease, lf_client_lease(job->client));
    if (fds[1].revents) {
        lf_client_dispatch(job->client, 0);
    }
    return fds[0].revents != 0;
}

static bool is_ignored(int number)
{
    struct sigaction action;
    return number == SIGWINCH ||
           (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN);
}

static bool next_signal(struct job *job, struct order *out)
{
    struct signalfd_siginfo info;
    if (read(job->signals, &info, sizeof info) != sizeof info) {
        return false;
    }
    const int number = (int)info.ssi_signo;
    /* The terminal signals its foreground group, but hangs up on the session's leader. */
    const bool to_group = info.ssi_code == SI_KERNEL && number != SIGALRM &&
                          (number != SIGHUP || getsid(0) != getpid());
    *out = (struct order){.kind = ORDER_SIGNAL,
                          .signal = number,
                          .sender = (pid_t)info.ssi_pid,
                          .sent_to_group = to_group};
    if (!is_ignored(number)) {
        job->asked_to_stop |= number == SIGINT || number == SIGQUIT || number == SIGTERM;
        job->keyboard_interrupt |= number == SIGINT && to_group;
    }
    return true;
}

static int collect_outcome(struct job *job, struct outcome *out)
{
    return supervisor_receive(&job->supervisor, out)
               ? 0
               : fail(STATUS_SYSTEM, "the supervisor process died; any command has been killed");
}

static bool can_start(struct job *job)
{
    if (!job->granted) {
        return false;
    }
    job->token = job->granted_token;
    const struct order start = start_order(job);
    return publish_deadline(job, &start) > 0 || job_remaining_ms(job) == 0;
}

int job_await_hold(struct job *job)
{
    job->loss = LF_LOSS_NONE;
    while (job->failure == 0) {
        for (struct order order; next_signal(job, &order);) {
            if (!is_ignored(order.signal)) {
                return STATUS_SIGNAL + order.signal;
            }
        }
        if (can_start(job)) {
            job->granted = false;
            return 0;
        }
        if (job->waiting && !job->granted && isatty(STDERR_FILENO)) {
            queue_say_ahead(job->client, job->call->operands, job->call->operand_count);
        }
        job->waiting = false;
        if (pump(job, job->granted ? ALLOWANCE_MIN_MS : REFRESH_MAX_MS)) {
            return collect_outcome(job, &(struct outcome){0});
        }
    }
    return job->failure;
}

/* Nothing is printed while the command runs: a blocked terminal would hold back the deadlines. */
int job_run(struct job *job, struct outcome *out)
{
    const struct order start = start_order(job);
    const int64_t longest_ms = MIN(lf_client_ttl_ms(job->client) / 20, REFRESH_MAX_MS);
    int64_t slack_ms = publish_deadline(job, &start);
    supervisor_send(&job->supervisor, start);
    /* No event announces a renewal, so look more often as TERM draws near. */
    while (!pump(job, slack_ms > 0 ? MAX(MIN(slack_ms / 2, longest_ms), REFRESH_MIN_MS)
                                   : ALLOWANCE_MIN_MS)) {
        slack_ms = publish_deadline(job, &start);
        if (slack_ms <= 0) {
            supervisor_send(&job->supervisor, (struct order){.kind = ORDER_LOOK});
        }
        for (struct order order; next_signal(job, &order);) {
            supervisor_send(&job->supervisor, order);
        }
    }
    /* Those that came as the command ended still tell what the user wants. */
    for (struct order order; next_signal(job, &order);) {
    }
    return collect_outcome(job, out);
}

int job_command_status(const struct outcome *outcome)
{
    const int status = outcome->wait_status;
    return WIFSIGNALED(status) ? STATUS_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
}

static const char *loss_reason(struct job *job)
{
    if (job_remaining_ms(job) == 0) {
        lf_client_dispatch(job->client, 0);
        job->loss = job->lock ? lf_lock_loss(job->lock) : job->loss;
    }
    if (job->loss != LF_LOSS_NONE) {
        return lf_loss_text(job->loss);
    }
    /* The supervisor acts before the library counts the hold as lost. */
    const int64_t deadline_ms = atomic_load(&job->supervisor.board->deadline_ms);
    const bool at_limit =
        job->max_hold_ms && deadline_ms - job->granted_at_ms >= job->max_hold_ms - REFRESH_MAX_MS;
    return lf_loss_text(at_limit ? LF_LOSS_HOLD_LIMIT : LF_LOSS_DEADLINE);
}

void job_say_loss(struct job *job, const struct outcome *outcome)
{
    char token[48] = "";
    if (job->token != 0) {
        snprintf(token, sizeof token, " (token %" PRId64 ")", job->token);
    }
    char fate[48] = "was stopped";
    if (!outcome->stopped) {
        snprintf(fate, sizeof fate, "ended with status %d", job_command_status(outcome));
    }
    say("lost %s \"%s\"%s: %s; the command %s", job->lock ? "lock" : "the lead of",
        job->call->operands[0], token, loss_reason(job), fate);
}

int job_close(struct job *job, int status)
{
    /* The close revokes the lease, which ends any hold or wait in one step. */
    lf_client_close(job->client);
    lf_lock_free(job->lock);
    lf_election_free(job->election);
    supervisor_dismiss(&job->supervisor);
    if (job->keyboard_interrupt && status == STATUS_SIGNAL + SIGINT) {
        raise(SIGINT);
        pthread_sigmask(SIG_SETMASK, &job->launch.mask, NULL);
    }
    return status;
}
