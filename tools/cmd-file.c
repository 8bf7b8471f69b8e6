#include "content.h"
#include "report.h"

#include <errno.h>
#include <leasefence-guard.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FLAG_SINGLE_HOST = CONTENT_FLAG_TRUST_PIPE + 1
};

static const struct content_guard file_guard;

static int claim(struct target *file)
{
    return lf_file_claim(file->name, file->fence.lock, file->fence.token);
}

/* main() reports a failure of standard output. */
static int print(struct target *file)
{
    int fd = -1;
    int status = content_checked(
        &file_guard, lf_file_open(file->name, file->fence.lock, file->fence.token, &fd));
    if (status != 0) {
        return status;
    }
    char chunk[64 * 1024];
    ssize_t size = 0;
    while (!ferror(stdout) && (size = read(fd, chunk, sizeof chunk)) > 0) {
        fwrite(chunk, 1, (size_t)size, stdout);
    }
    if (size < 0) {
        status = fail(STATUS_IO, "cannot read \"%s\": %s", file->name, strerror(errno));
    }
    close(fd);
    return status;
}

static int write_input(struct target *file)
{
    return lf_file_write_fd(file->name, file->fence.lock, file->fence.token, STDIN_FILENO);
}

static int begin(struct target *file)
{
    lf_file_draft *draft = NULL;
    const int code = lf_file_begin(file->name, file->fence.lock, file->fence.token, &draft);
    file->draft = draft;
    return code;
}

static int append(struct target *file, const void *data, size_t size)
{
    return lf_file_append(file->draft, data, size);
}

static int commit(struct target *file)
{
    return lf_file_commit(file->draft);
}

static void abort_draft(struct target *file)
{
    lf_file_abort(file->draft);
}

static int mark(struct target *file, int64_t *token)
{
    return lf_file_mark(file->name, token, NULL);
}

static int highest(struct target *directory, int64_t *token)
{
    return lf_file_highest(directory->name, token);
}

static int reset(struct target *file)
{
    return lf_file_reset(file->name);
}

static const struct content_guard file_guard = {
    .operand = "PATH",
    .last_error = lf_guard_last_error,
    .claim = claim,
    .print = print,
    .write_input = write_input,
    .begin = begin,
    .append = append,
    .commit = commit,
    .abort = abort_draft,
    .mark = mark,
    .highest = highest,
    .reset = reset,
};

static int run(const struct invocation *call)
{
    if (call->flags[FLAG_SINGLE_HOST] && setenv("LEASEFENCE_SINGLE_HOST", "true", 1) != 0) {
        return fail(STATUS_SYSTEM, "out of memory");
    }
    return content_run(call, &file_guard);
}

const struct command command_file = {
    .name = "file",
    .synopsis = "[OPTION...] read|write|claim|mark|highest|reset PATH [-- COMMAND...]",
    .summary = "read or replace a file, unless a later holder has claimed it",
    .description =
        "Guards a file against stale holders.\n\n"
        "  read     claims, then prints the file\n"
        "  write    claims, runs the command, and replaces the file with its output if it exits\n"
        "           with 0; without a command it takes standard input, if that is a regular file\n"
        "  claim    raises the file's mark to the token, before another program reads the file\n"
        "  mark     prints the highest token that has claimed the file\n"
        "  highest  prints the highest mark of all files under a directory\n"
        "  reset    removes the mark; stop all writers first",
    .flags = {CONTENT_FLAGS, [FLAG_SINGLE_HOST] =
                                 {"single-host", 0, NULL,
                                  "allow NFS, SMB, 9p or FUSE: all holders use this one mount"}},
    .operands_min = 2,
    .operands_max = 2,
    .may_run_program = true,
    .run = run,
};
