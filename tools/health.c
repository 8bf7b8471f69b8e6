#include "health.h"

#include "escape.h"
#include "execution.h"
#include "notify.h"
#include "report.h"
#include "status-file.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#define PERIOD_MS 1000
#define PERIOD_MIN_MS 100
#define LIVE_MS 3000 /* a process that writes nothing for so long counts as frozen */
#define LAST_WRITE_PATIENCE_S 1

struct health_report {
    const char *path;
    const char *name;
    bool notifies;
    int64_t notify_at_ms;

    pthread_t writer;
    int wakeup; /* an eventfd; -1 if there is no writer */
    int file;

    /* Guards the rest, which only the caller's thread changes. Never held during I/O. */
    pthread_mutex_t mutex;
    lf_client *client; /* NULL after the end */
    char *last_metrics;
    struct health_holds holds;
    bool etcd_lost;
};

/* Each message tells all, so the next one makes up for one that was lost. */
static void notify(struct health_report *health)
{
    char *name = escape_for_terminal(health->name, strlen(health->name));
    char detail[48] = "";
    if (health->holds.count > 1) {
        snprintf(detail, sizeof detail, ", %zu locks", health->holds.count);
    } else if (health->holds.token != 0) {
        snprintf(detail, sizeof detail, ", token %" PRId64, health->holds.token);
    }
    const char *waiting = health->client ? "waiting for" : "done with";
    char *message = NULL;
    if (name && asprintf(&message, "READY=1\nWATCHDOG=1\nSTATUS=%s \"%s\"%s%s\n",
                         health->holds.count ? "holding" : waiting, name, detail,
                         health->etcd_lost ? "; etcd does not answer" : "") >= 0) {
        health->notify_at_ms = notify_send(message) ? boot_clock_ms() + PERIOD_MS : 0;
        free(message);
    }
    free(name);
}

static void announce_change(struct health_report *health)
{
    if (health->wakeup >= 0) {
        eventfd_write(health->wakeup, 1);
    }
    if (health->notifies) {
        notify(health);
    }
}

static void on_client_event(const lf_event *event, void *user)
{
    struct health_report *health = user;
    pthread_mutex_lock(&health->mutex);
    health->etcd_lost = lf_event_get_type(event) == LF_EVENT_ETCD_LOST;
    pthread_mutex_unlock(&health->mutex);
    announce_change(health);
}

/* Gives what it wrote in *facts. False, with errno, on failure. */
static bool write_status(struct health_report *health, struct status_facts *facts)
{
    char *metrics = NULL;
    pthread_mutex_lock(&health->mutex);
    *facts = (struct status_facts){.live_until_ms = health->client ? boot_clock_ms() + LIVE_MS : 0,
                                   .leading_until_ms =
                                       health->holds.count ? health->holds.deadline_ms : 0,
                                   .token = health->holds.token,
                                   .etcd_lost = health->etcd_lost};
    if (health->client) {
        lf_client_metrics(health->client, &metrics);
    } else {
        metrics = health->last_metrics;
        health->last_metrics = NULL;
    }
    pthread_mutex_unlock(&health->mutex);
    char *text = status_file_text(health->name, facts, metrics ? metrics : "");
    const bool written = text && status_file_replace(health->path, text, &health->file);
    free(text);
    free(metrics);
    return written;
}

static void *keep_writing(void *argument)
{
    struct health_report *health = argument;
    struct status_facts facts = {.live_until_ms = 1};
    bool failing = false;
    while (facts.live_until_ms != 0) {
        /* With a short TTL, the deadline in the file must be renewed more often. */
        const int64_t left_ms = facts.leading_until_ms - boot_clock_ms();
        const int64_t pause_ms =
            facts.leading_until_ms ? MAX(MIN(left_ms / 4, PERIOD_MS), PERIOD_MIN_MS) : PERIOD_MS;
        poll(&(struct pollfd){health->wakeup, POLLIN, 0}, 1, (int)pause_ms);
        eventfd_read(health->wakeup, &(eventfd_t){0});
        const bool written = write_status(health, &facts);
        if (!written && !failing) {
            say("cannot write the status file %s: %s", health->path, strerror(errno));
        }
        failing = !written;
    }
    return NULL;
}

static int start_writer(struct health_report *health)
{
    const char *path = health->path;
    struct status_facts facts;
    const enum status_file_state state = status_file_read(path, &facts);
    if (state == STATUS_FILE_IN_USE) {
        return fail(STATUS_USAGE, "--status-file: another process is writing %s", path);
    }
    if (state == STATUS_FILE_FOREIGN) {
        return fail(STATUS_USAGE, "--status-file: %s exists, and is no status file", path);
    }
    if (state == STATUS_FILE_UNREADABLE || !write_status(health, &facts)) {
        return fail(STATUS_IO, "--status-file: cannot write %s: %s", path, strerror(errno));
    }
    health->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (health->wakeup < 0) {
        return fail(STATUS_SYSTEM, "cannot start the status file's writer: %s", strerror(errno));
    }
    /* Signals are for the caller's thread. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(&health->writer, NULL, keep_writing, health);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error != 0) {
        close(health->wakeup);
        health->wakeup = -1;
        return fail(STATUS_SYSTEM, "cannot start the status file's writer: %s", strerror(error));
    }
    return 0;
}

int health_open(const char *path, const char *name, lf_client *client, struct health_report **out)
{
    if (!path && !notify_wanted()) {
        return 0;
    }
    if (path && !*path) {
        return fail(STATUS_USAGE, "--status-file: the path is empty");
    }
    struct health_report *health = malloc(sizeof *health);
    if (!health) {
        return fail(STATUS_SYSTEM, "out of memory");
    }
    *health = (struct health_report){.path = path,
                                     .name = name,
                                     .wakeup = -1,
                                     .file = -1,
                                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                                     .client = client};
    *out = health;
    int status = checked(lf_client_set_callback(client, on_client_event, health));
    if (status == 0 && path) {
        status = start_writer(health);
    }
    health->notifies = status == 0 && notify_wanted();
    if (health->notifies) {
        notify(health);
    }
    return status;
}

void health_update(struct health_report *health, struct health_holds holds)
{
    if (!health) {
        return;
    }
    const bool changed = holds.count != health->holds.count || holds.token != health->holds.token;
    pthread_mutex_lock(&health->mutex);
    health->holds = holds;
    pthread_mutex_unlock(&health->mutex);
    if (changed) {
        announce_change(health);
    } else if (health->notifies && boot_clock_ms() >= health->notify_at_ms) {
        notify(health);
    }
}

void health_end(struct health_report *health)
{
    if (!health) {
        return;
    }
    lf_client_set_callback(health->client, NULL, NULL);
    pthread_mutex_lock(&health->mutex);
    lf_client_metrics(health->client, &health->last_metrics);
    health->client = NULL;
    health->holds = (struct health_holds){0};
    pthread_mutex_unlock(&health->mutex);
    announce_change(health);
}

void health_close(struct health_report *health)
{
    if (!health) {
        return;
    }
    if (health->wakeup >= 0) {
        struct timespec limit;
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec += LAST_WRITE_PATIENCE_S;
        if (pthread_timedjoin_np(health->writer, NULL, &limit) != 0) {
            pthread_detach(health->writer); /* it keeps its memory until the process exits */
            return;
        }
        close(health->wakeup);
    }
    if (health->file >= 0) {
        close(health->file);
    }
    free(health->last_metrics);
    free(health);
}
