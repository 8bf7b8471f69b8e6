#include "supervisor.h"

#include "descendants.h"
#include "report.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The supervisor's own state. */
struct supervisor_state {
    const struct launch *launch;
    struct supervisor_memory *shared;
    bool repeats;
    int channel;
    int children; /* a signalfd */
    int timer;
};

/* One run of the command. */
struct execution {
    struct supervisor_message start;
    pid_t command;        /* 0 once it is reaped */
    int64_t grace_end_ms; /* 0 until TERM has gone out */
    struct command_outcome *outcome;
};

/* The library's clock: it counts a suspend, as etcd's lease does. */
int64_t supervisor_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int64_t kill_time_ms(const struct supervisor_state *state, const struct execution *execution)
{
    const int64_t latest_ms =
        atomic_load(&state->shared->deadline_ms) - execution->start.kill_margin_ms;
    return execution->grace_end_ms && execution->grace_end_ms < latest_ms ? execution->grace_end_ms
                                                                          : latest_ms;
}

static int64_t term_time_ms(const struct supervisor_state *state, const struct execution *execution)
{
    return kill_time_ms(state, execution) - execution->start.grace_ms;
}

/* Whether any of the tree is left. */
static bool reap(struct execution *execution)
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
        }
    }
}

/* Does what is due. Gives the time of the next step, or 0 once the tree is gone. */
static int64_t step(const struct supervisor_state *state, struct execution *execution)
{
    const int64_t now_ms = supervisor_clock_ms();
    if (execution->command && now_ms >= term_time_ms(state, execution)) {
        execution->outcome->stopped = true;
    }
    if (now_ms >= kill_time_ms(state, execution)) {
        reap(execution);
        descendants_kill();
        return 0;
    }
    if (!reap(execution)) {
        return 0;
    }
    if (!execution->grace_end_ms && (execution->outcome->stopped || !execution->command)) {
        execution->grace_end_ms = now_ms + execution->start.grace_ms;
        descendants_terminate();
    }
    const int64_t next_ms =
        execution->grace_end_ms ? kill_time_ms(state, execution) : term_time_ms(state, execution);
    return next_ms > now_ms ? next_ms : now_ms;
}

static void pass_signal(const struct supervisor_state *state, const struct execution *execution,
                        const struct supervisor_message *message)
{
    if (!execution->command || message->sender == execution->command) {
        return;
    }
    if (!message->sent_to_group || getpgid(execution->command) != state->launch->group) {
        kill(execution->command, message->signal);
    }
}

static bool receive_message(const struct supervisor_state *state, struct supervisor_message *out)
{
    return TEMP_FAILURE_RETRY(recv(state->channel, out, sizeof *out, 0)) == sizeof *out;
}

/* Sleeps until that time, a child's end or an message. False if the wrapper has died. */
static bool await(const struct supervisor_state *state, const struct execution *execution,
                  int64_t until_ms)
{
    const struct itimerspec until = {.it_value = {until_ms / 1000, until_ms % 1000 * 1000000}};
    timerfd_settime(state->timer, TFD_TIMER_ABSTIME, &until, NULL);
    struct pollfd fds[] = {
        {state->channel, POLLIN, 0}, {state->children, POLLIN, 0}, {state->timer, POLLIN, 0}};
    poll(fds, 3, -1);
    struct signalfd_siginfo unused;
    while (fds[1].revents && read(state->children, &unused, sizeof unused) > 0) {
    }
    struct supervisor_message message = {.kind = MESSAGE_DEADLINE};
    if (fds[0].revents && !receive_message(state, &message)) {
        return false;
    }
    if (message.kind == MESSAGE_SIGNAL) {
        pass_signal(state, execution, &message);
    }
    return true;
}

static void refuse_start(const struct supervisor_state *state, const struct execution *execution)
{
    say("cannot start \"%s\": %s", state->launch->program[0], strerror(errno));
    execution->outcome->wait_status = W_EXITCODE(STATUS_SYSTEM, 0);
}

/* Returns once the tree is gone. False if the wrapper has died. */
static bool execute(const struct supervisor_state *state, struct execution *execution)
{
    if (supervisor_clock_ms() >= term_time_ms(state, execution)) {
        execution->outcome->stopped = true;
        return true;
    }
    execution->command = launch_start(state->launch, execution->start.token);
    if (execution->command < 0) {
        refuse_start(state, execution);
        return true;
    }
    for (int64_t next_ms = step(state, execution); next_ms != 0; next_ms = step(state, execution)) {
        if (!await(state, execution, next_ms)) {
            descendants_kill();
            return false;
        }
    }
    return true;
}

/* A process cannot return to the session that it leaves for a execution, so a deputy takes each of
 * several. False if the wrapper has died, or the deputy could not begin.
 *
 * This process stays in the session, so it must never inherit the tree (launch.h says why). If the
 * deputy is killed, it ends too, and the wrapper inherits the tree and kills it. */
static bool execute_in_deputy(const struct supervisor_state *state, struct execution *execution)
{
    const pid_t self = getpid();
    const pid_t deputy = fork();
    if (deputy == 0) {
        prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL);
        _exit(getppid() == self && descendants_adopt() && execute(state, execution) ? 0 : 1);
    }
    if (deputy < 0) {
        refuse_start(state, execution);
        return true;
    }
    int status = -1;
    while (waitpid(deputy, &status, WUNTRACED) == deputy && WIFSTOPPED(status)) {
        kill(deputy, SIGCONT);
    }
    if (!WIFEXITED(status)) {
        _exit(STATUS_SYSTEM);
    }
    return status == 0;
}

/* Without this the successor would wait for the rest of the TTL. */
static void revoke_lease(const lf_config *config, int64_t lease)
{
    lf_client *client = NULL;
    int code = lf_client_open(config, &client);
    if (code == 0) {
        code = lf_lease_revoke(client, lease);
    }
    if (code != 0) {
        say("a leasefence process was killed, and its lease is left to expire: %s",
            lf_last_error());
    }
    lf_client_close(client);
}

static int supervise(struct supervisor_state *state, const lf_config *config)
{
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    state->children = signalfd(-1, &child_signal, SFD_CLOEXEC | SFD_NONBLOCK);
    state->timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    if (state->children < 0 || state->timer < 0 || (!state->repeats && !descendants_adopt())) {
        return fail(STATUS_SYSTEM, "cannot set up the supervisor: %s", strerror(errno));
    }
    /* Another name, so that killing every "leasefence" leaves this process to tidy up. */
    prctl(PR_SET_NAME, "lf-supervisor");
    /* If someone has stopped this process, the wrapper's death must still wake it. */
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGCONT);
    struct supervisor_message message;
    while (receive_message(state, &message)) {
        if (message.kind == MESSAGE_START) {
            state->shared->outcome = (struct command_outcome){0};
            struct execution execution = {.start = message, .outcome = &state->shared->outcome};
            if (!(state->repeats ? execute_in_deputy(state, &execution)
                                 : execute(state, &execution))) {
                break;
            }
            send(state->channel, "", 1, MSG_NOSIGNAL);
        }
    }
    const int64_t lease = atomic_load(&state->shared->lease);
    if (lease != 0) {
        revoke_lease(config, lease);
    }
    return 0;
}

bool supervisor_start(const struct launch *launch, const lf_config *config, bool repeats,
                      struct supervisor *out)
{
    struct supervisor_memory *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int ends[2];
    /* The wrapper is a subreaper too, to inherit the tree if the supervisor dies. */
    if (shared == MAP_FAILED || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 ||
        !descendants_adopt()) {
        return false;
    }
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    const pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        /* A group whose leader is outside this pid namespace could not be joined again. */
        if (launch->group != 0) {
            setpgid(0, 0);
        }
        struct supervisor_state state = {
            .launch = launch, .shared = shared, .repeats = repeats, .channel = ends[1]};
        _exit(supervise(&state, config));
    }
    pthread_sigmask(SIG_SETMASK, &launch->mask, NULL);
    close(ends[1]);
    *out = (struct supervisor){.pid = pid, .channel = ends[0], .shared = shared};
    return pid > 0;
}

void supervisor_send(const struct supervisor *supervisor, struct supervisor_message message)
{
    kill(supervisor->pid, SIGCONT);
    send(supervisor->channel, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool supervisor_receive(struct supervisor *supervisor, struct command_outcome *out)
{
    if (TEMP_FAILURE_RETRY(recv(supervisor->channel, &(char){0}, 1, 0)) == 1) {
        *out = supervisor->shared->outcome;
        return true;
    }
    supervisor_dismiss(supervisor);
    descendants_kill();
    return false;
}

void supervisor_dismiss(struct supervisor *supervisor)
{
    if (supervisor->pid > 0) {
        kill(supervisor->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(supervisor->pid, NULL, 0));
        close(supervisor->channel);
        supervisor->pid = 0;
    }
}
