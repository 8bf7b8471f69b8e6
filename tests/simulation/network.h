/* The transport between simulated hosts and the model of etcd, with all that a network does. */
#ifndef SIMULATION_NETWORK_H
#define SIMULATION_NETWORK_H

#include "agenda.h"
#include "etcd/transport.h"
#include "model.h"
#include "util/list.h"

/* What becomes of one call. */
struct delivery {
    int64_t request_delay; /* NEVER drops it */
    int64_t reply_delay;   /* likewise */
    int64_t repeat_delay;  /* a txn that succeeded arrives again this much later; or 0 */
    bool reset;            /* the caller hears of a failure at once, and the request travels on */
    const struct etcd_reply *failure; /* of a reset; NULL for a random one */
};

/* Set these freely. */
extern struct network {
    int64_t latency;     /* one way, at most */
    int64_t delay_max;   /* of a delayed message */
    int drop_percent;    /* of requests, and of replies */
    int delay_percent;   /* likewise, and of watch replies */
    int reset_percent;   /* of calls */
    int repeat_percent;  /* of calls, as by a proxy that retries */
    int starve_percent;  /* of calls and watches: the transport has no memory */
    int lose_percent;    /* of revisions, for each watch */
    int silence_percent; /* of revisions: the watch says nothing from there on */
    int break_percent;   /* of revisions: the watch ends, or starts again with a gap */
} network;

struct host {
    struct transport transport;
    struct transport_receiver receiver;
    const char *name;

    /* Sees each call first, and may change its delivery. May be NULL. */
    void (*inspect)(struct host *host, const struct etcd_request *request,
                    struct delivery *delivery);

    int64_t paused_until;
    int64_t stalled_at; /* when the pause first held something up, or 0 */
    int64_t cut_until[MODEL_MEMBERS_MAX];

    size_t open_calls;
    size_t open_watches;
    uint64_t sent; /* calls and watches */
    uint64_t watches_sent;
    uint64_t answered;         /* the number of the newest call that has its reply */
    uint64_t observer_watches; /* how often a watch for puts was created */
    bool misled;               /* such a watch has lost an event */
};

/* The part that calls and watches share. */
struct exchange {
    struct host *host;
    struct route route;
    uint64_t number;
    bool is_watch;
    bool ended;
};

void network_reset(void);
void network_attach(struct host *host, const char *name, struct transport_receiver receiver);

/* If the host is paused, puts the action off until it wakes, and returns true. */
bool host_defers(struct host *host, action_fn action, void *subject);

/* For stream.c. */
int64_t network_delay(void);
void exchange_begin(struct exchange *exchange, struct transport *transport,
                    const struct route *route);
void exchange_end(struct exchange *exchange);

/* If the link is cut, puts the action off, as TCP would, and returns true. */
bool exchange_cut(struct exchange *exchange, action_fn action, void *subject);

#endif
