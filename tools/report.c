#include "report.h"

#include "escape.h"

#include <leasefence.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define BLOCKED_AFTER_MS 100

static atomic_bool drops_when_blocked;

void say_drop_when_blocked(void)
{
    drops_when_blocked = true;
}

/* A slow reader gets a moment, but one that has stopped costs that moment only once. */
static bool is_blocked(void)
{
    static atomic_bool blocked;
    struct pollfd output = {STDERR_FILENO, POLLOUT, 0};
    blocked = poll(&output, 1, blocked ? 0 : BLOCKED_AFTER_MS) == 0;
    return blocked;
}

void say(const char *format, ...)
{
    if (drops_when_blocked && is_blocked()) {
        return;
    }
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    char *shown = size < 0 ? NULL : escape_for_terminal(text, (size_t)size);
    fprintf(stderr, "leasefence: %s\n", shown ? shown : "out of memory");
    free(shown);
    if (size >= 0) {
        free(text);
    }
}

void say_usage(const struct command *command)
{
    if (command) {
        fprintf(stderr, "Usage: leasefence %s %s\nSee leasefence %s --help.\n", command->name,
                command->synopsis, command->name);
    } else {
        fputs("See leasefence --help.\n", stderr);
    }
}

int status_of(int code)
{
    switch (code) {
    case 0:
        return 0;
    case LF_ENOTFOUND:
        return STATUS_NOT_FOUND;
    case LF_EINVAL:
    case LF_ELIMIT:
        return STATUS_USAGE;
    case LF_ECONFLICT:
        return STATUS_MISCONFIGURED;
    case LF_EUNAVAILABLE:
        return STATUS_UNAVAILABLE;
    case LF_EIO:
    case LF_ECORRUPT:
    case LF_ENOSPACE:
        return STATUS_IO;
    case LF_EBUSY:
    case LF_ETIMEDOUT:
        return STATUS_NOT_ACQUIRED;
    case LF_EUNKNOWN:
        return STATUS_UNKNOWN;
    case LF_EAUTH:
        return STATUS_DENIED;
    case LF_ELOST:
    case LF_ESTALE:
        return STATUS_LOST;
    default:
        return STATUS_SYSTEM;
    }
}

int checked(int code)
{
    return code == 0 ? 0 : fail(status_of(code), "%s", lf_last_error());
}
