#include "supervisor.h"

#include "deputies.h"
#include "descendants.h"
#include "report.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Exit statuses of a deputy. */
enum {
    DEPUTY_DONE,
    DEPUTY_ORPHANED, /* the wrapper or the supervisor has died, and the deputy has tidied up */
    DEPUTY_FAILED
};

/* For when the wrapper cannot release the lock: the successor would wait for the rest of the TTL.
 */
static void revoke_lease(const struct execution_context *context, const lf_config *config)
{
    const int64_t lease = atomic_load(&context->shared->lease);
    if (lease == 0) {
        return;
    }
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

/* Takes charge of the descendants. CONT at the parent's death wakes this process even if someone
 * has stopped it. */
static bool take_charge(void)
{
    return descendants_adopt() && prctl(PR_SET_PDEATHSIG, (unsigned long)SIGCONT) == 0;
}

/* A group whose leader is outside this pid namespace has the id 0, and could not be joined again.
 */
static void leave_wrappers_group(const struct launch *launch)
{
    if (launch->group != 0) {
        setpgid(0, 0);
    }
}

static int serve_as_deputy(struct execution_context context, pid_t supervisor,
                           const struct supervisor_message *start, const lf_config *config)
{
    context.parent = supervisor;
    if (!take_charge()) {
        return DEPUTY_FAILED;
    }
    if (getppid() == supervisor && execution_run(&context, start)) {
        return DEPUTY_DONE;
    }
    revoke_lease(&context, config);
    return DEPUTY_ORPHANED;
}

/* An execution moves its process to a new session for good. So where there may be several, each
 * runs in a child of the supervisor, its deputy. False if the supervisor should revoke the lease
 * and end.
 *
 * Meanwhile the supervisor waits in the wrapper's group. If the deputy is killed, it inherits the
 * tree and kills it. From another group of the session, that could cause the hangup that launch.h
 * describes. */
static bool execute_in_deputy(const struct execution_context *context,
                              const struct supervisor_message *start, const lf_config *config)
{
    launch_join_group(context->launch);
    const pid_t self = getpid();
    const pid_t deputy = fork();
    if (deputy == 0) {
        _exit(serve_as_deputy(*context, self, start, config));
    }
    int status = W_EXITCODE(DEPUTY_DONE, 0);
    if (deputy < 0) {
        execution_report_fork_failure(context);
    }
    while (deputy > 0 && waitpid(deputy, &status, WUNTRACED) == deputy && WIFSTOPPED(status)) {
        kill(deputy, SIGCONT);
    }
    context->shared->outcome.outlived_kill |= !descendants_kill();
    if (WIFEXITED(status) && WEXITSTATUS(status) == DEPUTY_ORPHANED) {
        _exit(0);
    }
    leave_wrappers_group(context->launch);
    return WIFEXITED(status) && WEXITSTATUS(status) == DEPUTY_DONE;
}

/* Returns if the wrapper or a deputy has died. */
static void execute_in_turn(const struct execution_context *context, bool repeats,
                            const lf_config *config)
{
    struct supervisor_message message;
    while (execution_receive(context, &message)) {
        if (message.kind == MESSAGE_START) {
            if (!(repeats ? execute_in_deputy(context, &message, config)
                          : execution_run(context, &message))) {
                break;
            }
            send(context->channel, "", 1, MSG_NOSIGNAL);
        }
    }
}

static int supervise(struct execution_context *context, bool repeats, const lf_config *config)
{
    leave_wrappers_group(context->launch);
    sigset_t wakeups;
    sigemptyset(&wakeups);
    sigaddset(&wakeups, SIGCHLD);
    sigaddset(&wakeups, SIGCONT);
    context->wakeups = signalfd(-1, &wakeups, SFD_CLOEXEC | SFD_NONBLOCK);
    context->timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    /* If this process is killed, the wrapper has to kill the tree, so it must not stay stopped. */
    if (context->wakeups < 0 || context->timer < 0 || !take_charge() ||
        !signal_when_this_process_ends(context->parent, SIGCONT)) {
        return fail(STATUS_SYSTEM, "cannot set up the supervisor: %s", strerror(errno));
    }
    /* Another name, so that killing every "leasefence" leaves this process to tidy up. */
    prctl(PR_SET_NAME, "lf-supervisor");
    if (context->launch->shard_count > 0) {
        deputies_serve(context);
    } else {
        execute_in_turn(context, repeats, config);
    }
    revoke_lease(context, config);
    return 0;
}

bool supervisor_start(const struct launch *launch, lf_config *config, bool repeats,
                      struct supervisor *out)
{
    struct supervisor_memory *shared =
        mmap(NULL, (1 + (size_t)launch->shard_count) * sizeof *shared, PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int ends[2];
    int keeper[2];
    /* The wrapper is a subreaper too, to inherit the tree if the supervisor dies. */
    if (shared == MAP_FAILED || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, keeper) != 0 ||
        !descendants_adopt()) {
        return false;
    }
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    struct execution_context context = {
        .launch = launch, .shared = shared, .parent = getpid(), .channel = ends[1]};
    const pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        close(keeper[0]);
        lf_config_set(config, "lease-file", ""); /* it is the wrapper's */
        _exit(supervise(&context, repeats, config));
    }
    pthread_sigmask(SIG_SETMASK, &launch->mask, NULL);
    close(ends[1]);
    close(keeper[1]);
    *out =
        (struct supervisor){.pid = pid, .channel = ends[0], .keeper = keeper[0], .shared = shared};
    return pid > 0;
}

/* A descriptor that is sent and never received stays open as long as the receiving socket. So the
 * supervisor has it from this moment, even if it is stopped, and so does each deputy. */
bool supervisor_keep_open(const struct supervisor *supervisor, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    const struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                                   .msg_iovlen = 1,
                                   .msg_control = control,
                                   .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof fd);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    return sendmsg(supervisor->keeper, &message, MSG_NOSIGNAL) == 1;
}

bool supervisor_send(const struct supervisor *supervisor, struct supervisor_message message)
{
    kill(supervisor->pid, SIGCONT);
    return send(supervisor->channel, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

bool supervisor_receive(struct supervisor *supervisor, struct command_outcome *out)
{
    if (TEMP_FAILURE_RETRY(recv(supervisor->channel, &(char){0}, 1, 0)) == 1) {
        *out = supervisor->shared->outcome;
        return true;
    }
    supervisor_dismiss(supervisor);
    out->outlived_kill = !descendants_kill() || supervisor->shared->outcome.outlived_kill;
    return false;
}

void supervisor_dismiss(struct supervisor *supervisor)
{
    if (supervisor->pid > 0) {
        kill(supervisor->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(supervisor->pid, NULL, 0));
        close(supervisor->channel);
        close(supervisor->keeper);
        supervisor->pid = 0;
    }
}
