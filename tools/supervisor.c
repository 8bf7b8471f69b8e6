#include "supervisor.h"

#include "report.h"
#include "tree.h"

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
struct post {
    const struct launch *launch;
    struct board *board;
    bool repeats;
    int channel;
    int children; /* a signalfd */
    int timer;
};

/* One run of the command. */
struct shift {
    struct order start;
    pid_t command;        /* 0 once it is reaped */
    int64_t grace_end_ms; /* 0 until TERM has gone out */
    struct outcome *outcome;
};

/* The library's clock: it counts a suspend, as etcd's lease does. */
int64_t supervisor_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int64_t kill_time_ms(const struct post *post, const struct shift *shift)
{
    const int64_t latest_ms = atomic_load(&post->board->deadline_ms) - shift->start.allowance_ms;
    return shift->grace_end_ms && shift->grace_end_ms < latest_ms ? shift->grace_end_ms : latest_ms;
}

static int64_t term_time_ms(const struct post *post, const struct shift *shift)
{
    return kill_time_ms(post, shift) - shift->start.grace_ms;
}

/* Whether any of the tree is left. */
static bool reap(struct shift *shift)
{
    for (;;) {
        int status = 0;
        const pid_t pid = waitpid(-1, &status, WNOHANG);
        if (pid <= 0) {
            return pid == 0;
        }
        if (pid == shift->command) {
            shift->command = 0;
            shift->outcome->wait_status = status;
        }
    }
}

/* Does what is due. Gives the time of the next step, or 0 once the tree is gone. */
static int64_t step(const struct post *post, struct shift *shift)
{
    const int64_t now_ms = supervisor_clock_ms();
    if (shift->command && now_ms >= term_time_ms(post, shift)) {
        shift->outcome->stopped = true;
    }
    if (now_ms >= kill_time_ms(post, shift)) {
        reap(shift);
        tree_kill();
        return 0;
    }
    if (!reap(shift)) {
        return 0;
    }
    if (!shift->grace_end_ms && (shift->outcome->stopped || !shift->command)) {
        shift->grace_end_ms = now_ms + shift->start.grace_ms;
        tree_terminate();
    }
    const int64_t next_ms =
        shift->grace_end_ms ? kill_time_ms(post, shift) : term_time_ms(post, shift);
    return next_ms > now_ms ? next_ms : now_ms;
}

static void pass_signal(const struct post *post, const struct shift *shift,
                        const struct order *order)
{
    if (!shift->command || order->sender == shift->command) {
        return;
    }
    if (!order->sent_to_group || getpgid(shift->command) != post->launch->group) {
        kill(shift->command, order->signal);
    }
}

static bool receive_order(const struct post *post, struct order *out)
{
    return TEMP_FAILURE_RETRY(recv(post->channel, out, sizeof *out, 0)) == sizeof *out;
}

/* Sleeps until that time, a child's end or an order. False if the wrapper has died. */
static bool await(const struct post *post, const struct shift *shift, int64_t until_ms)
{
    const struct itimerspec until = {.it_value = {until_ms / 1000, until_ms % 1000 * 1000000}};
    timerfd_settime(post->timer, TFD_TIMER_ABSTIME, &until, NULL);
    struct pollfd fds[] = {
        {post->channel, POLLIN, 0}, {post->children, POLLIN, 0}, {post->timer, POLLIN, 0}};
    poll(fds, 3, -1);
    struct signalfd_siginfo unused;
    while (fds[1].revents && read(post->children, &unused, sizeof unused) > 0) {
    }
    struct order order = {.kind = ORDER_LOOK};
    if (fds[0].revents && !receive_order(post, &order)) {
        return false;
    }
    if (order.kind == ORDER_SIGNAL) {
        pass_signal(post, shift, &order);
    }
    return true;
}

static void refuse_start(const struct post *post, const struct shift *shift)
{
    say("cannot start \"%s\": %s", post->launch->program[0], strerror(errno));
    shift->outcome->wait_status = W_EXITCODE(STATUS_SYSTEM, 0);
}

/* Returns once the tree is gone. False if the wrapper has died. */
static bool run_shift(const struct post *post, struct shift *shift)
{
    if (supervisor_clock_ms() >= term_time_ms(post, shift)) {
        shift->outcome->stopped = true;
        return true;
    }
    shift->command = launch_start(post->launch, shift->start.token);
    if (shift->command < 0) {
        refuse_start(post, shift);
        return true;
    }
    for (int64_t next_ms = step(post, shift); next_ms != 0; next_ms = step(post, shift)) {
        if (!await(post, shift, next_ms)) {
            tree_kill();
            return false;
        }
    }
    return true;
}

/* A process cannot return to the session that it leaves for a shift, so a deputy takes each of
 * several. False if the wrapper has died, or the deputy could not begin.
 *
 * This process stays in the session, so it must never inherit the tree (launch.h says why). If the
 * deputy is killed, it ends too, and the wrapper inherits the tree and kills it. */
static bool delegate_shift(const struct post *post, struct shift *shift)
{
    const pid_t self = getpid();
    const pid_t deputy = fork();
    if (deputy == 0) {
        prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL);
        _exit(getppid() == self && tree_adopt() && run_shift(post, shift) ? 0 : 1);
    }
    if (deputy < 0) {
        refuse_start(post, shift);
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

static int supervise(struct post *post, const lf_config *config)
{
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    post->children = signalfd(-1, &child_signal, SFD_CLOEXEC | SFD_NONBLOCK);
    post->timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    if (post->children < 0 || post->timer < 0 || (!post->repeats && !tree_adopt())) {
        return fail(STATUS_SYSTEM, "cannot set up the supervisor: %s", strerror(errno));
    }
    /* Another name, so that killing every "leasefence" leaves this process to tidy up. */
    prctl(PR_SET_NAME, "lf-supervisor");
    /* If someone has stopped this process, the wrapper's death must still wake it. */
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGCONT);
    struct order order;
    while (receive_order(post, &order)) {
        if (order.kind == ORDER_START) {
            post->board->outcome = (struct outcome){0};
            struct shift shift = {.start = order, .outcome = &post->board->outcome};
            if (!(post->repeats ? delegate_shift(post, &shift) : run_shift(post, &shift))) {
                break;
            }
            send(post->channel, "", 1, MSG_NOSIGNAL);
        }
    }
    const int64_t lease = atomic_load(&post->board->lease);
    if (lease != 0) {
        revoke_lease(config, lease);
    }
    return 0;
}

bool supervisor_start(const struct launch *launch, const lf_config *config, bool repeats,
                      struct supervisor *out)
{
    struct board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int ends[2];
    /* The wrapper is a subreaper too, to inherit the tree if the supervisor dies. */
    if (board == MAP_FAILED || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 ||
        !tree_adopt()) {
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
        struct post post = {
            .launch = launch, .board = board, .repeats = repeats, .channel = ends[1]};
        _exit(supervise(&post, config));
    }
    pthread_sigmask(SIG_SETMASK, &launch->mask, NULL);
    close(ends[1]);
    *out = (struct supervisor){.pid = pid, .channel = ends[0], .board = board};
    return pid > 0;
}

void supervisor_send(const struct supervisor *supervisor, struct order order)
{
    kill(supervisor->pid, SIGCONT);
    send(supervisor->channel, &order, sizeof order, MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool supervisor_receive(struct supervisor *supervisor, struct outcome *out)
{
    if (TEMP_FAILURE_RETRY(recv(supervisor->channel, &(char){0}, 1, 0)) == 1) {
        *out = supervisor->board->outcome;
        return true;
    }
    supervisor_dismiss(supervisor);
    tree_kill();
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
