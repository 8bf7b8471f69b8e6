#include "deputies.h"

#include "descendants.h"
#include "fence.h"

#include <leasefence.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

struct deputies {
    const struct execution_context *context;
    pid_t supervisor;
    struct rlimit inherited_files;
    pid_t pids[LF_SHARDS_MAX]; /* 0 where there is no deputy */
    int channels[LF_SHARDS_MAX];
};

/* Replaces the group's name, which the wrapper has exported, with that of the shard's lock. */
static bool export_shard(int shard)
{
    char number[12];
    char name[LF_NAME_MAX + 1];
    snprintf(number, sizeof number, "%d", shard);
    snprintf(name, sizeof name, "%s/%d", getenv(LOCK_VARIABLE), shard);
    const struct invocation call = {.operands = (char *[]){name}, .operand_count = 1};
    return fence_export_names(&call) == 0 && setenv("LEASEFENCE_SHARD", number, 1) == 0;
}

/* False if it could not start, or its parent has died. */
static bool serve_as_deputy(const struct deputies *deputies, struct execution_context context,
                            const struct supervisor_message *start)
{
    /* While a deputy has these open, nobody sees the supervisor's death by them. */
    close(deputies->context->channel);
    for (int shard = 0; shard < context.launch->shard_count; shard++) {
        if (deputies->pids[shard]) {
            close(deputies->channels[shard]);
        }
    }
    close(context.timer);
    context.timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    return context.timer >= 0 && setrlimit(RLIMIT_NOFILE, &deputies->inherited_files) == 0 &&
           descendants_adopt() && prctl(PR_SET_PDEATHSIG, (unsigned long)SIGCONT) == 0 &&
           getppid() == context.parent && export_shard(start->shard) &&
           execution_run(&context, start);
}

static void report_end(const struct deputies *deputies, int shard)
{
    send(deputies->context->channel, &shard, sizeof shard, MSG_NOSIGNAL);
}

static void start_deputy(struct deputies *deputies, const struct supervisor_message *start)
{
    struct execution_context context = *deputies->context;
    context.shared = shard_memory(context.shared, start->shard);
    context.parent = deputies->supervisor;
    int ends[2] = {-1, -1};
    const pid_t pid =
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid == 0) {
        close(ends[0]);
        context.channel = ends[1];
        _exit(serve_as_deputy(deputies, context, start) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    if (pid > 0) {
        deputies->pids[start->shard] = pid;
        deputies->channels[start->shard] = ends[0];
    } else {
        execution_report_fork_failure(&context);
        report_end(deputies, start->shard);
    }
    for (int end = pid > 0; end < 2 && ends[end] >= 0; end++) {
        close(ends[end]);
    }
}

static void pass_on(const struct deputies *deputies, const struct supervisor_message *message)
{
    for (int shard = 0; shard < deputies->context->launch->shard_count; shard++) {
        if (deputies->pids[shard] && (message->shard == shard || message->shard == EVERY_SHARD)) {
            send(deputies->channels[shard], message, sizeof *message, MSG_NOSIGNAL | MSG_DONTWAIT);
        }
    }
}

/* False if a deputy has died, and may have left its tree behind. */
static bool reap(struct deputies *deputies)
{
    for (struct signalfd_siginfo unused;
         read(deputies->context->wakeups, &unused, sizeof unused) > 0;) {
    }
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (WIFSTOPPED(status)) {
            kill(pid, SIGCONT);
        } else if (status != 0) {
            return false;
        }
        for (int shard = 0; status == 0 && shard < deputies->context->launch->shard_count;
             shard++) {
            if (deputies->pids[shard] == pid) {
                deputies->pids[shard] = 0;
                close(deputies->channels[shard]);
                report_end(deputies, shard);
            }
        }
    }
    return true;
}

/* False if the wrapper has died. */
static bool take_message(struct deputies *deputies)
{
    struct supervisor_message message;
    if (!execution_receive(deputies->context, &message)) {
        return false;
    }
    if (message.kind == MESSAGE_START) {
        start_deputy(deputies, &message);
    } else {
        pass_on(deputies, &message);
    }
    return true;
}

void deputies_serve(const struct execution_context *context)
{
    struct deputies deputies = {.context = context, .supervisor = getpid()};
    /* It needs a descriptor for each deputy. */
    getrlimit(RLIMIT_NOFILE, &deputies.inherited_files);
    const rlim_t most = deputies.inherited_files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    /* From another group, killing an inherited tree could cause the hangup that launch.h describes.
     */
    launch_join_group(context->launch);
    struct pollfd fds[] = {{context->channel, POLLIN, 0}, {context->wakeups, POLLIN, 0}};
    do {
        descendants_refresh();
        poll(fds, 2, DESCENDANTS_REFRESH_MS);
    } while (reap(&deputies) && (!fds[0].revents || take_message(&deputies)));
    context->shared->outcome.outlived_kill = !descendants_kill();
}
