/* A simulated process: the shipped core, with a clock and a host of its own. */
#ifndef SIMULATION_CLIENT_H
#define SIMULATION_CLIENT_H

#include "core/core.h"
#include "network.h"

struct client {
    struct host host;
    struct list link;
    struct core *core; /* NULL while the process is not running */
    int64_t ttl_s;
    int64_t connect_timeout;
    int64_t drift_ppm;
    int64_t epoch;
    int stale_steps; /* after a pause, so many calls get the time from before it */

    int64_t now; /* as last told to the core */
    int64_t wake_at;
    int64_t closed_at;
    int64_t paused_in_all;
    int64_t highest_rev;      /* in any reply that its core has had */
    size_t operations;        /* that have not ended */
    size_t transfers;         /* those of them that have a request */
    struct attempt *attempts; /* newest first */
    struct list callers;      /* those that are not over, oldest first */

    /* Sees each call, and may change its delivery. May be NULL. */
    void (*intercept)(struct client *client, const struct etcd_request *request,
                      struct delivery *delivery);

    /* Against busy loops. */
    int64_t window_ends;
    uint64_t window_sent;
    uint64_t window_runs;
    uint64_t window_work; /* what callers have asked for, and been told */
};

/* Makes one that is not running yet. */
struct client *client_new(const char *name, int64_t ttl_s);
void client_start(struct client *client);
void client_close(struct client *client);
void client_crash(struct client *client);
void client_pause(struct client *client, int64_t duration);
bool client_is_open(const struct client *client);

/* What its clock shows at a true time. */
int64_t client_clock(const struct client *client, int64_t time);

/* They bracket every call into the core. */
void client_enter(struct client *client);
void client_leave(struct client *client);

/* Its `done` must call client_end_operation. The client must be open. */
void client_submit(struct client *client, struct operation *operation, enum operation_kind kind,
                   void (*done)(struct operation *, int code, const char *error));
void client_end_operation(struct client *client);

/* What holds for every notice. */
void client_take_notice(struct client *client, const struct notice *notice);

#endif
