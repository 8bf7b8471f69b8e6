#include "child.h"

#include "common.h"
#include "harness/process.h"
#include "harness/support.h"

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define SILENCE_MAX_MS 60000

struct piped_child *child_start(const char *const *argv)
{
    int input[2];
    int output[2];
    if (pipe2(input, O_CLOEXEC) != 0 || pipe2(output, O_CLOEXEC) != 0) {
        err(EXIT_FAILURE, "pipe");
    }
    struct piped_child *child = harness_alloc(sizeof *child);
    *child = (struct piped_child){.program = argv[strcmp(argv[0], "env") == 0 ? 2 : 0],
                                  .silence_max_ms = SILENCE_MAX_MS,
                                  .pid = process_fork(),
                                  .input = input[1],
                                  .output = output[0]};
    if (child->pid == 0) {
        char *const *words = NULL;
        memcpy(&words, &argv, sizeof words);
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        execvp(argv[0], words);
        harness_fail("cannot run %s", argv[0]);
    }
    close(input[0]);
    close(output[1]);
    return child;
}

void child_send(const struct piped_child *child, const char *line)
{
    if (dprintf(child->input, "%s\n", line) < 0) {
        err(EXIT_FAILURE, "cannot write to %s", child->program);
    }
}

static bool output_ready(const struct piped_child *child, int within_ms)
{
    return poll(&(struct pollfd){.fd = child->output, .events = POLLIN}, 1, within_ms) > 0;
}

bool child_speaks(const struct piped_child *child, int within_ms)
{
    return child->first < child->end || output_ready(child, within_ms);
}

const char *child_read(struct piped_child *child)
{
    for (;;) {
        char *line = child->buffer + child->first;
        const size_t size = child->end - child->first;
        char *line_end = memchr(line, '\n', size);
        if (line_end) {
            *line_end = '\0';
            child->first += (size_t)(line_end - line) + 1;
            return line;
        }
        memmove(child->buffer, line, size);
        if (!output_ready(child, child->silence_max_ms)) {
            errx(EXIT_FAILURE, "%s has stopped answering", child->program);
        }
        const ssize_t got = read(child->output, child->buffer + size, sizeof child->buffer - size);
        if (got <= 0) {
            return NULL;
        }
        child->first = 0;
        child->end = size + (size_t)got;
    }
}

const char *child_expect(struct piped_child *child, const char *word)
{
    const char *line = child_read(child);
    if (!line) {
        errx(EXIT_FAILURE, "%s ended early", child->program);
    }
    if (strncmp(line, word, strlen(word)) != 0) {
        errx(EXIT_FAILURE, "%s said \"%s\" in place of \"%s\"", child->program, line, word);
    }
    return line + strlen(word);
}

void child_end_input(struct piped_child *child)
{
    if (child->input >= 0) {
        close(child->input);
        child->input = -1;
    }
}

void child_finish(struct piped_child *child)
{
    child_end_input(child);
    const int status = process_wait(child->pid);
    if (status != 0) {
        errx(EXIT_FAILURE, "%s ended with status %d", child->program, status);
    }
    close(child->output);
}

void child_kill(struct piped_child *child)
{
    process_kill(child->pid);
    child_end_input(child);
    close(child->output);
}

static double status_field(const char *status, const char *name)
{
    const char *field = strstr(status, name);
    if (!field) {
        errx(EXIT_FAILURE, "a process ended while it was being measured");
    }
    field += strlen(name);
    return (double)take_number(&field);
}

static int connections_of(pid_t pid)
{
    int count = 0;
    glob_t fds = {0};
    glob(format_text("/proc/%d/fd/*", (int)pid), GLOB_NOSORT, NULL, &fds);
    for (size_t i = 0; i < fds.gl_pathc; i++) {
        char protocol[32] = "";
        getxattr(fds.gl_pathv[i], "system.sockprotoname", protocol, sizeof protocol);
        count += strncmp(protocol, "TCP", 3) == 0;
    }
    globfree(&fds);
    return count;
}

struct process_usage usage_of(pid_t pid)
{
    const char *status = file_text(format_text("/proc/%d/status", (int)pid));
    return (struct process_usage){
        .resident_mb = status_field(status, "VmRSS:") * 1024 / 1e6,
        .threads = status_field(status, "Threads:"),
        .connections = connections_of(pid),
    };
}

double processor_us_of(pid_t pid)
{
    clockid_t clock;
    if (clock_getcpuclockid(pid, &clock) != 0) {
        errx(EXIT_FAILURE, "a process ended while it was being measured");
    }
    return (double)clock_ns(clock) / 1e3;
}
