/* An observer of an election, checked against the leaders that the store has really had. */
#ifndef SIMULATION_CHECKED_OBSERVER_H
#define SIMULATION_CHECKED_OBSERVER_H

#include "client.h"

struct leader {
    int64_t token; /* 0: nobody leads */
    struct bytes value;
};

struct checked_observer {
    struct owner owner;
    struct checked_observer *next;
    struct client *client;
    const char *name;
    struct observer *observer; /* NULL once it is over */
    unsigned era;

    struct leader *history; /* from when it began */
    size_t history_count;
    int64_t history_revision;
    size_t position; /* the earliest that its latest report can be */

    size_t reports;
    bool in_doubt;
    struct leader reported;
    uint64_t watches_then; /* the host's observer_watches, at that report */
};

struct leader leader_at(const char *name, int64_t revision);
bool same_leader(struct leader left, struct leader right);

void checked_observers_reset(void);

/* The client must be open. Without memory, it is over at once. */
struct checked_observer *checked_observer_start(struct client *client, const char *name);
void checked_observer_stop(struct checked_observer *checked);

void checked_observers_review(const struct change *change);

/* The client of one whose latest report is not the present leader, or NULL. */
const char *checked_observer_behind(void);

#endif
