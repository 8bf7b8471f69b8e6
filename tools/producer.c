/*
 * The output comes through a pipe. If the command wrote to the destination itself, it could
 * overlook a full disk, and a child that it left behind could go on writing there.
 */
#include "producer.h"

#include "launch.h"
#include "report.h"
#include "stop.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

struct producer {
    const char *name;
    pid_t pid;   /* 0 once it has ended */
    int output;  /* -1 after its end */
    int signals; /* a signalfd */
};

/* A HUP or QUIT that this process inherited as ignored, as under nohup, stays ignored. */
static sigset_t stop_signals(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            sigaddset(&set, numbers[i]);
        }
    }
    return set;
}

static int start(struct producer *producer, char **program)
{
    sigset_t watched = stop_signals();
    sigset_t inherited;
    sigaddset(&watched, SIGCHLD);
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, the exit status is discarded */
    sigprocmask(SIG_BLOCK, &watched, &inherited);
    sigdelset(&inherited, SIGXFSZ); /* blocked by our caller, for itself */
    int ends[2];
    producer->signals = signalfd(-1, &watched, SFD_CLOEXEC);
    if (producer->signals < 0 || pipe2(ends, O_CLOEXEC) != 0) {
        return fail(STATUS_SYSTEM, "cannot run \"%s\": %s", program[0], strerror(errno));
    }
    producer->output = ends[0];
    const pid_t pid = fork();
    if (pid == 0) {
        sigprocmask(SIG_SETMASK, &inherited, NULL);
        _exit(dup2(ends[1], STDOUT_FILENO) < 0 ? STATUS_SYSTEM : launch_execute(program));
    }
    producer->pid = pid < 0 ? 0 : pid;
    const int status =
        pid < 0 ? fail(STATUS_SYSTEM, "cannot run \"%s\": %s", program[0], strerror(errno)) : 0;
    close(ends[1]);
    return status;
}

static int check_exit(struct producer *producer)
{
    int how = 0;
    if (producer->pid == 0 || waitpid(producer->pid, &how, WNOHANG) != producer->pid) {
        return 0;
    }
    producer->pid = 0;
    if (WIFSIGNALED(how)) {
        return fail(STATUS_SIGNAL + WTERMSIG(how),
                    "\"%s\" was ended by signal %d, so nothing is written", producer->name,
                    WTERMSIG(how));
    }
    return WEXITSTATUS(how) == 0
               ? 0
               : fail(WEXITSTATUS(how), "\"%s\" exited with %d, so nothing is written",
                      producer->name, WEXITSTATUS(how));
}

static int take_signal(struct producer *producer)
{
    struct signalfd_siginfo info;
    if (read(producer->signals, &info, sizeof info) != (ssize_t)sizeof info) {
        return fail(STATUS_SYSTEM, "cannot read a signal: %s", strerror(errno));
    }
    const int number = (int)info.ssi_signo;
    if (number == SIGCHLD) {
        return check_exit(producer);
    }
    if (stop_ignores(number, info.ssi_code)) {
        return 0;
    }
    /* What the kernel sends, such as Ctrl-C, has reached the command too. */
    if (producer->pid != 0 && info.ssi_code != SI_KERNEL) {
        kill(producer->pid, stop_signal_for_child(number));
    }
    producer->pid = 0;
    raise(number); /* stays pending until producer_release_signals */
    return fail(STATUS_SIGNAL + number, "stopped by signal %d, so nothing is written", number);
}

static int take_output(struct producer *producer, output_sink sink, void *user)
{
    char chunk[64 * 1024];
    const ssize_t size = read(producer->output, chunk, sizeof chunk);
    if (size < 0) {
        return fail(STATUS_IO, "cannot read from \"%s\": %s", producer->name, strerror(errno));
    }
    if (size == 0) {
        close(producer->output);
        producer->output = -1;
        return 0;
    }
    return sink(chunk, (size_t)size, user);
}

int producer_run(char **program, output_sink sink, void *user)
{
    struct producer producer = {.name = program[0], .output = -1, .signals = -1};
    int status = start(&producer, program);
    while (status == 0) {
        /* After the end comes one more look, for a signal that cut the command short. */
        const bool ended = producer.pid == 0 && producer.output < 0;
        struct pollfd sources[] = {{.fd = producer.signals, .events = POLLIN},
                                   {.fd = producer.output, .events = POLLIN}};
        if (poll(sources, 2, ended ? 0 : -1) < 0) {
            status = errno == EINTR ? 0 : fail(STATUS_SYSTEM, "cannot wait: %s", strerror(errno));
        } else if (sources[0].revents) {
            status = take_signal(&producer);
        } else if (ended) {
            break;
        } else {
            status = take_output(&producer, sink, user);
        }
    }
    if (producer.pid != 0) {
        kill(producer.pid, SIGTERM);
    }
    if (producer.output >= 0) {
        close(producer.output);
    }
    if (producer.signals >= 0) {
        close(producer.signals);
    }
    return status;
}

void producer_release_signals(void)
{
    const sigset_t set = stop_signals();
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}
