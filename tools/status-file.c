#include "status-file.h"

#include "escape.h"
#include "execution.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* The first line is for probes, and a comment to Prometheus. The two times follow. */
#define FIRST_LINE "# leasefence status 1: live and leading until, in ms since boot: "

static void print_label(FILE *out, const char *escaped_name)
{
    fputs("{lock=\"", out);
    for (const char *at = escaped_name; *at; at++) {
        if (*at == '"' || *at == '\\') {
            fputc('\\', out);
        }
        fputc(*at, out);
    }
    fputc('"', out);
}

/* node_exporter merges all files, and refuses two samples with the same name and labels. */
static void print_labelled(FILE *out, const char *text, const char *escaped_name)
{
    while (*text) {
        if (*text != '#') {
            const size_t size = strcspn(text, "{ ");
            fwrite(text, 1, size, out);
            print_label(out, escaped_name);
            fputs(text[size] == '{' ? "," : "} ", out);
            text += size + 1;
        }
        const size_t size = strcspn(text, "\n") + 1;
        fwrite(text, 1, size, out);
        text += size;
    }
}

char *status_file_text(const char *name, const struct status_facts *facts, const char *metrics)
{
    const bool leads = facts->leading_until_ms > boot_clock_ms();
    const struct {
        const char *name;
        const char *help;
        int64_t value;
    } gauges[] = {
        {"leasefence_up", "1 until the process ends in good order.", facts->live_until_ms != 0},
        {"leasefence_updated_timestamp_seconds", "When this was written.", time(NULL)},
        {"leasefence_leading", "1 while it holds the lock or leads.", leads},
        {"leasefence_token", "The token of that hold, or 0.", leads ? facts->token : 0},
        {"leasefence_etcd_lost", "1 while etcd does not answer.", facts->etcd_lost},
    };
    char *text = NULL;
    size_t size = 0;
    char *escaped_name = escape_for_terminal(name, strlen(name));
    FILE *out = escaped_name ? open_memstream(&text, &size) : NULL;
    if (out) {
        fprintf(out, FIRST_LINE "%" PRId64 " %" PRId64 "\n", facts->live_until_ms,
                facts->leading_until_ms);
        for (size_t i = 0; i < sizeof gauges / sizeof *gauges; i++) {
            const char *gauge = gauges[i].name;
            fprintf(out, "# HELP %s %s\n# TYPE %s gauge\n%s", gauge, gauges[i].help, gauge, gauge);
            print_label(out, escaped_name);
            fprintf(out, "} %" PRId64 "\n", gauges[i].value);
        }
        print_labelled(out, metrics, escaped_name);
        const bool failed = ferror(out);
        if (fclose(out) != 0 || failed) {
            free(text);
            text = NULL;
        }
    }
    free(escaped_name);
    return text;
}

/* Nothing is synced: after a crash of the host, no status is true any more. */
bool status_file_replace(const char *path, const char *text, int *fd)
{
    char *temporary = NULL;
    if (asprintf(&temporary, "%s.XXXXXX", path) < 0) {
        return false;
    }
    const int next = mkostemp(temporary, O_CLOEXEC);
    const bool replaced = next >= 0 && fchmod(next, 0644) == 0 &&
                          fcntl(next, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 &&
                          dprintf(next, "%s", text) >= 0 && rename(temporary, path) == 0;
    const int error = errno;
    if (replaced) {
        if (*fd >= 0) {
            close(*fd);
        }
        *fd = next;
    } else if (next >= 0) {
        unlink(temporary);
        close(next);
    }
    free(temporary);
    errno = error;
    return replaced;
}

static enum status_file_state read_open_file(int fd, struct status_facts *out)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && !S_ISREG(status.st_mode)) {
        return STATUS_FILE_FOREIGN;
    }
    char line[sizeof FIRST_LINE + 48] = "";
    struct flock lock = {.l_type = F_RDLCK};
    const ssize_t size = read(fd, line, sizeof line - 1);
    if (size < 0 || fcntl(fd, F_GETLK, &lock) != 0) {
        return STATUS_FILE_UNREADABLE;
    }
    if (strncmp(line, FIRST_LINE, strlen(FIRST_LINE)) != 0) {
        return size == 0 ? STATUS_FILE_EMPTY : STATUS_FILE_FOREIGN;
    }
    char *rest = NULL;
    out->live_until_ms = strtoll(line + strlen(FIRST_LINE), &rest, 10);
    out->leading_until_ms = strtoll(rest, NULL, 10);
    return lock.l_type == F_UNLCK || out->live_until_ms == 0 ? STATUS_FILE_ABANDONED
                                                             : STATUS_FILE_IN_USE;
}

static bool was_replaced(int fd, const char *path)
{
    struct stat opened;
    struct stat present;
    return fstat(fd, &opened) == 0 && stat(path, &present) == 0 && opened.st_ino != present.st_ino;
}

enum status_file_state status_file_read(const char *path, struct status_facts *out)
{
    for (;;) {
        const int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (fd < 0) {
            return errno == ENOENT ? STATUS_FILE_EMPTY : STATUS_FILE_UNREADABLE;
        }
        const enum status_file_state state = read_open_file(fd, out);
        /* The writer unlocks a file once it has replaced it. */
        const bool outdated = state == STATUS_FILE_ABANDONED && was_replaced(fd, path);
        close(fd);
        if (!outdated) {
            return state;
        }
    }
}
