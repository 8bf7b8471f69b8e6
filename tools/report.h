/* Messages on standard error, and exit statuses. */
#ifndef LF_TOOLS_REPORT_H
#define LF_TOOLS_REPORT_H

#include "command.h"

enum {
    STATUS_NOT_FOUND = 1,
    STATUS_USAGE = 64,
    STATUS_UNAVAILABLE = 69,
    STATUS_SYSTEM = 71,
    STATUS_IO = 74,
    STATUS_NOT_ACQUIRED = 75,
    STATUS_UNKNOWN = 76,
    STATUS_DENIED = 77,
    STATUS_MISCONFIGURED = 78,
    STATUS_LOST = 79,
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NO_PROGRAM = 127,
    STATUS_SIGNAL = 128 /* plus the signal's number */
};

#define STILL_WAITING_TEXT "still waiting for etcd; `leasefence doctor` tells why"

/* Writes one line, escaped for a terminal. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* These say why, and yield the exit status. Macros, so that static analysis sees the result. */
#define fail(status, ...) (say(__VA_ARGS__), (status))
#define fail_usage(command, ...) (say(__VA_ARGS__), say_usage(command), STATUS_USAGE)

/* From here on, say drops a message that standard error has no room for. */
void say_drop_when_blocked(void);

void say_usage(const struct command *command);

/* The exit status for a result of the libraries. */
int status_of(int code);

/* The same, after saying what libleasefence reports for a failure. */
int checked(int code);

#endif
