/* Tells others how a long-running subcommand is doing: in a status file, which `leasefence probe`
 * and node_exporter read, and through systemd's NOTIFY_SOCKET. A thread of its own writes the file,
 * so only health_open and health_close wait for the disk. */
#ifndef LF_TOOLS_HEALTH_H
#define LF_TOOLS_HEALTH_H

#include <leasefence.h>

#define STATUS_FILE_FLAG                                                                           \
    {                                                                                              \
        "status-file", 0, "PATH", "keep metrics there, also for `leasefence probe`"                \
    }

struct health_report;

struct health_holds {
    size_t count;
    int64_t token;       /* if there is exactly one hold; else 0 */
    int64_t deadline_ms; /* when the last of them ends unless it is renewed, by boot_clock_ms */
};

/* Writes the first status, and tells systemd that the service is ready. `path` may be NULL. It
 * takes the client's callback. Gives 0, or reports and gives the exit status. If nobody listens,
 * *out stays NULL, which the other calls accept. */
int health_open(const char *path, const char *name, lf_client *client, struct health_report **out);

/* Never blocks. Call it whenever the holds or their deadline change, and at least once a second. */
void health_update(struct health_report *health, struct health_holds holds);

/* Reports the end, and lets go of the client. Call it before closing that. Never blocks. */
void health_end(struct health_report *health);

/* After health_end: waits a moment for the last write. */
void health_close(struct health_report *health);

#endif
