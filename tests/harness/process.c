#include "process.h"

#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static size_t argv_length(const char *const *argv)
{
    size_t length = 0;
    while (argv[length]) {
        length++;
    }
    return length;
}

const char *const *argv_join(const char *const *first, const char *const *second)
{
    const size_t head = first ? argv_length(first) : 0;
    const size_t tail = second ? argv_length(second) : 0;
    const char **joined = harness_alloc((head + tail + 1) * sizeof *joined);
    for (size_t i = 0; i < head; i++) {
        joined[i] = first[i];
    }
    for (size_t i = 0; i < tail; i++) {
        joined[head + i] = second[i];
    }
    return joined;
}

/* exec changes none of its arguments, but is not declared so. */
static char *const *for_exec(const char *const *list)
{
    const union {
        const char *const *constant;
        char *const *plain;
    } cast = {.constant = list};
    return cast.plain;
}

static const char *const *environment_with(const char *const *extra)
{
    const char *const *all = argv_join(extra, NULL);
    for (char **entry = environ; *entry; entry++) {
        const size_t name_size = strcspn(*entry, "=") + 1;
        bool replaced = false;
        for (size_t i = 0; extra && extra[i]; i++) {
            replaced = replaced || strncmp(extra[i], *entry, name_size) == 0;
        }
        if (!replaced) {
            all = argv_join(all, ARGV(*entry));
        }
    }
    return all;
}

static void die_with(pid_t parent, int signal_number)
{
    /* A script's background job inherits SIGINT and SIGQUIT as ignored. */
    signal(signal_number, SIG_DFL);
    if (prctl(PR_SET_PDEATHSIG, signal_number) != 0 || getppid() != parent) {
        _exit(1);
    }
}

pid_t process_fork(void)
{
    const pid_t parent = getpid();
    fflush(NULL);
    const pid_t pid = fork();
    if (pid < 0) {
        harness_fail("fork: %s", strerror(errno));
    }
    if (pid == 0) {
        die_with(parent, SIGKILL);
    }
    return pid;
}

static void redirect(int fd, const char *path, int flags)
{
    const int opened = open(path, flags | O_CLOEXEC, 0644);
    if (opened < 0 || dup2(opened, fd) < 0) {
        harness_fail("cannot open %s: %s", path, strerror(errno));
    }
}

pid_t process_start(const char *const *argv, const struct process_options *options)
{
    const struct process_options chosen = options ? *options : (struct process_options){0};
    const struct passwd *user = NULL;
    if (chosen.user && geteuid() == 0) {
        user = getpwnam(chosen.user);
        if (!user) {
            harness_fail("there is no user %s", chosen.user);
        }
    }
    char *const *environment =
        chosen.environment ? for_exec(environment_with(chosen.environment)) : environ;
    const pid_t parent = getpid();
    const pid_t pid = process_fork();
    if (pid > 0) {
        return pid;
    }

    redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
    if (chosen.output) {
        redirect(STDOUT_FILENO, chosen.output, O_WRONLY | O_CREAT | O_APPEND);
        dup2(STDOUT_FILENO, STDERR_FILENO);
    }
    if (user && (setgroups(0, NULL) || setgid(user->pw_gid) || setuid(user->pw_uid))) {
        harness_fail("cannot become %s: %s", chosen.user, strerror(errno));
    }
    /* Again, because a change of user clears it. */
    die_with(parent, chosen.death_signal ? chosen.death_signal : SIGKILL);
    execvpe(argv[0], for_exec(argv), environment);
    harness_fail("cannot run %s: %s", argv[0], strerror(errno));
}

static int wait_within(int64_t limit_ms, pid_t pid)
{
    int status = 0;
    pid_t ended;
    WAIT_UNTIL_WITHIN(limit_ms, (ended = waitpid(pid, &status, WNOHANG)) != 0);
    if (ended < 0) {
        harness_fail("cannot wait for process %d, which this test did not start", (int)pid);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int process_wait(pid_t pid)
{
    return wait_within(PATIENCE_MS, pid);
}

int process_wait_long(pid_t pid)
{
    return wait_within(INT64_MAX, pid);
}

/* The letter that ps shows, or X for a process that is gone. */
static int state_of(pid_t pid)
{
    const char *name_end = strrchr(file_text(format_text("/proc/%d/stat", (int)pid)), ')');
    return name_end ? name_end[2] : 'X';
}

bool process_alive(pid_t pid)
{
    return !strchr("XZ", state_of(pid));
}

static void send_signal(pid_t pid, int signal_number)
{
    if (pid <= 0 || kill(pid, signal_number) != 0) {
        harness_fail("cannot send %s to process %d", sigabbrev_np(signal_number), (int)pid);
    }
}

void process_freeze(pid_t pid)
{
    send_signal(pid, SIGSTOP);
    WAIT_UNTIL(state_of(pid) == 'T');
}

void process_thaw(pid_t pid)
{
    send_signal(pid, SIGCONT);
}

void process_kill(pid_t pid)
{
    send_signal(pid, SIGKILL);
    process_wait(pid);
}

const char *process_run(const char *const *argv, int *status)
{
    const int fd = memfd_create("output", MFD_CLOEXEC);
    if (fd < 0) {
        harness_fail("memfd_create: %s", strerror(errno));
    }
    const char *path = format_text("/proc/self/fd/%d", fd);
    const int result = process_wait(process_start(argv, &(struct process_options){.output = path}));
    const char *output = file_text(path);
    close(fd);
    if (status) {
        *status = result;
    } else if (result != 0) {
        harness_fail("%s ended with status %d:\n%s", argv[0], result, output);
    }
    return output;
}

int count_inheritable_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 256; fd++) {
        count += fcntl(fd, F_GETFD) == 0;
    }
    return count;
}
