#include "execution.h"
#include "report.h"
#include "status-file.h"

#include <errno.h>
#include <string.h>

#define PROBE_FAILED 1

enum {
    FLAG_LEADING
};

static int run(const struct invocation *call)
{
    const char *path = call->operands[0];
    struct status_facts facts = {0};
    switch (status_file_read(path, &facts)) {
    case STATUS_FILE_UNREADABLE:
        return fail(PROBE_FAILED, "cannot read %s: %s", path, strerror(errno));
    case STATUS_FILE_EMPTY:
        return fail(PROBE_FAILED, "no process has written %s yet", path);
    case STATUS_FILE_FOREIGN:
        return fail(PROBE_FAILED, "%s is no status file", path);
    case STATUS_FILE_ABANDONED:
        return fail(PROBE_FAILED, "the process of %s has ended", path);
    case STATUS_FILE_IN_USE:
        break;
    }
    const int64_t now_ms = boot_clock_ms();
    if (now_ms >= facts.live_until_ms) {
        return fail(PROBE_FAILED, "the process of %s is frozen, or cannot write that file", path);
    }
    if (call->flags[FLAG_LEADING] && now_ms >= facts.leading_until_ms) {
        return fail(PROBE_FAILED, "the process of %s is live, but does not lead", path);
    }
    return 0;
}

const struct command command_probe = {
    .name = "probe",
    .synopsis = "[--leading] PATH",
    .summary = "ask whether the process of a status file is live",
    .description = "Exits with 0 while the process that was given --status-file PATH works, and\n"
                   "otherwise with 1. A standby is live, and so is a process whose etcd is down.\n"
                   "A dead or frozen one is not. It never calls etcd.",
    .flags = {[FLAG_LEADING] = {"leading", 0, NULL, "it must also hold its lock, or lead"}},
    .operands_min = 1,
    .operands_max = 1,
    .run = run,
};
