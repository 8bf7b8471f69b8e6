#include "fence.h"
#include "producer.h"
#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <leasefence-guard.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FLAG_TRUST_PIPE = FENCE_FLAG_TOKEN + 1,
    FLAG_SINGLE_HOST
};

static int guard_checked(int code)
{
    /* To a guard, a conflict is the token of another lock. */
    const int status = code == LF_ECONFLICT ? STATUS_LOST : status_of(code);
    return code == 0 ? 0 : fail(status, "%s", lf_guard_last_error());
}

static int print_mark(const char *path)
{
    int64_t token = 0;
    const int code = lf_file_mark(path, &token, NULL);
    if (code == 0) {
        printf("%" PRId64 "\n", token);
    }
    return guard_checked(code);
}

/* main() reports a failure of standard output. */
static int print_content(const char *path, const struct fence *fence)
{
    int fd = -1;
    int status = guard_checked(lf_file_open(path, fence->lock, fence->token, &fd));
    if (status != 0) {
        return status;
    }
    char chunk[64 * 1024];
    ssize_t size = 0;
    while (!ferror(stdout) && (size = read(fd, chunk, sizeof chunk)) > 0) {
        fwrite(chunk, 1, (size_t)size, stdout);
    }
    if (size < 0) {
        status = fail(STATUS_IO, "cannot read \"%s\": %s", path, strerror(errno));
    }
    close(fd);
    return status;
}

static int append_to_draft(const void *data, size_t size, void *draft)
{
    return guard_checked(lf_file_append(draft, data, size));
}

static int write_output(const char *path, const struct fence *fence, char **program)
{
    lf_file_draft *draft = NULL;
    int status = guard_checked(lf_file_begin(path, fence->lock, fence->token, &draft));
    if (status != 0) {
        return status;
    }
    status = producer_run(program, append_to_draft, draft);
    if (status == 0) {
        return guard_checked(lf_file_commit(draft));
    }
    lf_file_abort(draft);
    producer_release_signals();
    return status;
}

static int write_input(const char *path, const struct fence *fence, bool trusts_pipe)
{
    struct stat input;
    if (!trusts_pipe && (fstat(STDIN_FILENO, &input) != 0 || !S_ISREG(input.st_mode))) {
        return fail(STATUS_USAGE,
                    "standard input is not a regular file, so its end does not show that the "
                    "content is whole. Write `leasefence file write PATH -- COMMAND...`, which "
                    "replaces the file only if the command succeeds, or add --trust-pipe to take "
                    "whatever arrives");
    }
    return guard_checked(lf_file_write_fd(path, fence->lock, fence->token, STDIN_FILENO));
}

static int run(const struct invocation *call)
{
    const char *action = call->operands[0];
    const char *path = call->operands[1];
    const bool writes = strcmp(action, "write") == 0;
    const bool reads = strcmp(action, "read") == 0;
    const bool trusts_pipe = call->flags[FLAG_TRUST_PIPE] != NULL;
    if (*call->program && !writes) {
        return fail_usage(call->command, "too many arguments: only write takes a command");
    }
    if (trusts_pipe && (*call->program || !writes)) {
        return fail_usage(call->command, "--trust-pipe is for a write of standard input");
    }
    if (strcmp(action, "mark") == 0) {
        return print_mark(path);
    }
    if (strcmp(action, "reset") == 0) {
        return guard_checked(lf_file_reset(path));
    }
    if (!writes && !reads && strcmp(action, "claim") != 0) {
        return fail_usage(call->command, "unknown action \"%s\"", action);
    }
    struct fence fence;
    const int status = fence_read(call, &fence);
    if (status != 0) {
        return status;
    }
    if (call->flags[FLAG_SINGLE_HOST] && setenv("LEASEFENCE_SINGLE_HOST", "true", 1) != 0) {
        return fail(STATUS_SYSTEM, "out of memory");
    }
    /* A limit on file size is then an error like a full disk, and the guard tidies up. */
    sigset_t size_limit;
    sigemptyset(&size_limit);
    sigaddset(&size_limit, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &size_limit, NULL);
    if (writes) {
        return *call->program ? write_output(path, &fence, call->program)
                              : write_input(path, &fence, trusts_pipe);
    }
    return reads ? print_content(path, &fence)
                 : guard_checked(lf_file_claim(path, fence.lock, fence.token));
}

const struct command command_file = {
    .name = "file",
    .synopsis = "[OPTION...] read|write|claim|mark|reset PATH [-- COMMAND...]",
    .summary = "read or replace a file, unless a later holder has claimed it",
    .description =
        "Guards a file against stale holders.\n\n"
        "  read   claims, then prints the file\n"
        "  write  claims, runs the command, and replaces the file with its output if it exits\n"
        "         with 0; without a command it takes standard input, if that is a regular file\n"
        "  claim  raises the file's mark to the token, before another program reads the file\n"
        "  mark   prints the highest token that has claimed the file\n"
        "  reset  removes the mark; stop all writers first",
    .flags = {FENCE_FLAGS,
              [FLAG_TRUST_PIPE] = {"trust-pipe", 0, NULL,
                                   "write any standard input, even if its producer fails"},
              [FLAG_SINGLE_HOST] = {"single-host", 0, NULL,
                                    "allow NFS, SMB, 9p or FUSE: all holders use this one mount"}},
    .operands_min = 2,
    .operands_max = 2,
    .may_run_program = true,
    .run = run,
};
