#include "fence.h"
#include "report.h"

#include <inttypes.h>
#include <leasefence-guard.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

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

static int run(const struct invocation *call)
{
    const char *action = call->operands[0];
    const char *path = call->operands[1];
    if (strcmp(action, "mark") == 0) {
        return print_mark(path);
    }
    if (strcmp(action, "reset") == 0) {
        return guard_checked(lf_file_reset(path));
    }
    const bool writes = strcmp(action, "write") == 0;
    if (!writes && strcmp(action, "claim") != 0) {
        return fail_usage(call->command, "unknown action \"%s\"", action);
    }
    struct fence fence;
    const int status = fence_read(call, &fence);
    if (status != 0) {
        return status;
    }
    /* A limit on file size is then an error like a full disk, and the guard tidies up. */
    signal(SIGXFSZ, SIG_IGN);
    return guard_checked(writes ? lf_file_write_fd(path, fence.lock, fence.token, STDIN_FILENO)
                                : lf_file_claim(path, fence.lock, fence.token));
}

const struct command command_file = {
    .name = "file",
    .synopsis = "[--lock NAME --token TOKEN] claim|write|mark|reset PATH",
    .summary = "replace a file, unless a later holder has claimed it",
    .description = "Guards a file on a local file system against stale holders.\n\n"
                   "  claim  raises the file's mark to the token; do it before the first read\n"
                   "  write  claims, then replaces the file with standard input, atomically\n"
                   "  mark   prints the highest token that has claimed the file\n"
                   "  reset  removes the mark; stop all writers first",
    .flags = {FENCE_FLAGS},
    .operands_min = 2,
    .operands_max = 2,
    .run = run,
};
