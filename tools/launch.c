#include "launch.h"

#include "fence.h"
#include "report.h"
#include "stop.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <paths.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void launch_prepare(char **program, struct launch *out)
{
    out->program = program;
    out->group = getpgrp();
    pthread_sigmask(SIG_BLOCK, NULL, &out->mask);
    out->ignores_children = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
}

/* As execvp, which however hands a file that it cannot execute to a shell. Gives the errno. */
static int execute(char **program)
{
    const char *name = program[0];
    if (!*name || strchr(name, '/')) {
        execv(name, program);
        return errno;
    }
    const char *directory = getenv("PATH");
    directory = directory ? directory : _PATH_DEFPATH;
    int error = ENOENT;
    for (;; directory++) {
        const int size = (int)strcspn(directory, ":");
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%.*s%s/%s", size, directory, size ? "" : ".", name) <
            (int)sizeof path) {
            execv(path, program);
            if (errno == ENOEXEC || errno == E2BIG || errno == ENOMEM || errno == ETXTBSY) {
                return errno;
            }
            error = errno == EACCES && access(path, F_OK) == 0 ? EACCES : error;
        }
        directory += size;
        if (!*directory) {
            return error;
        }
    }
}

int launch_execute(char **program)
{
    stop_prepare_exec();
    const int error = execute(program);
    const bool lacks_interpreter =
        error == ENOENT && strchr(*program, '/') && access(*program, F_OK) == 0;
    return fail(error == ENOENT ? STATUS_NO_PROGRAM : STATUS_CANNOT_EXECUTE,
                "cannot run \"%s\": %s%s", program[0], strerror(error),
                error == ENOEXEC ? " (a script needs a #! line)"
                : lacks_interpreter
                    ? " (the file exists: check its #! line, also for a carriage return)"
                    : "");
}

static int become_command(const struct launch *launch, int64_t token, pid_t parent)
{
    /* In case the parent dies before it has arranged the KILL that survives a change of user. */
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL);
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, token);
    if (getppid() != parent || setenv(TOKEN_VARIABLE, digits, 1) != 0) {
        return STATUS_SYSTEM;
    }
    if (launch->ignores_children) {
        signal(SIGCHLD, SIG_IGN);
    }
    pthread_sigmask(SIG_SETMASK, &launch->mask, NULL);
    return launch_execute(launch->program);
}

void launch_join_group(const struct launch *launch)
{
    if (launch->group != 0) {
        setpgid(0, launch->group);
    }
}

/* When one end of a pipe closes, the kernel signals the owner of the other. Both ends stay open
 * until this process ends, and both are armed, since either may close first. Unlike
 * PR_SET_PDEATHSIG, this holds when the target changes its user. */
bool signal_when_this_process_ends(pid_t target, int signal_number)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return false;
    }
    for (size_t i = 0; i < 2; i++) {
        if (fcntl(ends[i], F_SETOWN, target) == 0 && fcntl(ends[i], F_SETSIG, signal_number) == 0) {
            fcntl(ends[i], F_SETFL, O_ASYNC);
        }
    }
    return true;
}

pid_t launch_start(const struct launch *launch, int64_t token)
{
    int ready[2];
    if (pipe2(ready, O_CLOEXEC) != 0) {
        return -1;
    }
    launch_join_group(launch);
    const pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0) {
        /* Wait until the parent has left the group, where a signal from the command could hit it.
         */
        close(ready[1]);
        const bool may_start = read(ready[0], &(char){0}, 1) == 0;
        _exit(may_start ? become_command(launch, token, parent) : STATUS_SYSTEM);
    }
    setsid();
    /* For when the wrapper and the supervisor are killed together. */
    if (pid > 0 && !signal_when_this_process_ends(pid, SIGKILL)) {
        const int error = errno;
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        errno = error;
        pid = -1;
    }
    close(ready[0]);
    close(ready[1]);
    return pid;
}
