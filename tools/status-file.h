/* The status file: Prometheus text that is replaced atomically. Its writer keeps an fcntl lock on
 * it, which shows that the process lives, also from another pid namespace. */
#ifndef LF_TOOLS_STATUS_FILE_H
#define LF_TOOLS_STATUS_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Times are by boot_clock_ms, so setting the clock changes no probe's answer. */
struct status_facts {
    int64_t live_until_ms; /* 0 once the process has ended */
    int64_t leading_until_ms;
    int64_t token;
    bool etcd_lost;
};

enum status_file_state {
    STATUS_FILE_IN_USE,
    STATUS_FILE_ABANDONED, /* its writer has ended */
    STATUS_FILE_EMPTY,     /* or missing */
    STATUS_FILE_FOREIGN,   /* something else is at that path */
    STATUS_FILE_UNREADABLE /* errno tells why */
};

/* The text for the caller to free, or NULL without memory. `metrics` is from lf_client_metrics. */
char *status_file_text(const char *name, const struct status_facts *facts, const char *metrics);

/* *fd holds the lock on the present file, and starts as -1. False, with errno, on failure. */
bool status_file_replace(const char *path, const char *text, int *fd);

/* Sets the two times of *out if the file is in use. Not for its writer, who would lose the lock. */
enum status_file_state status_file_read(const char *path, struct status_facts *out);

#endif
