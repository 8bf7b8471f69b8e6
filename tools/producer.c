/*
 * The output comes through a pipe. If the command wrote to the destination itself, it could
 * overlook a full disk, and a child that it left behind could go on writing there.
 */
#include "producer.h"

#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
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

/* Those that this process inherited as ignored, as under nohup, stay ignored. */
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

static int spawn(struct producer *producer, char **program, int output, const sigset_t *mask)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, mask);
    int error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (error == 0) {
        error = posix_spawnp(&producer->pid, program[0], &actions, &attributes, program, environ);
    }
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error == 0 ? 0
                      : fail(error == ENOENT ? STATUS_NO_PROGRAM : STATUS_CANNOT_EXECUTE,
                             "cannot run \"%s\": %s%s", program[0], strerror(error),
                             error == ENOEXEC ? " (a script needs a #! line)" : "");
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
    const int status = spawn(producer, program, ends[1], &inherited);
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
    /* What the kernel sends, such as Ctrl-C, has reached the command too. */
    if (producer->pid != 0 && info.ssi_code != SI_KERNEL) {
        kill(producer->pid, number);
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
