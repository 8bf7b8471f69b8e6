/* An observer of an election, checked against the leaders that the store has really had. */
#ifndef SIMULATION_SPECTATOR_H
#define SIMULATION_SPECTATOR_H

#include "client.h"

struct leader {
    int64_t token; /* 0: nobody leads */
    struct bytes value;
};

struct spectator {
    struct owner owner;
    struct spectator *next;
    struct client *client;
    const char *name;
    struct observer *observer; /* NULL once it is over */
    unsigned era;

    struct leader *history; /* from when it began */
    size_t history_count;
    int64_t history_revision;
    size_t position; /* the earliest that its latest report can be */

    size_t reports;
    struct leader reported;
    uint64_t watches_then; /* the host's observer_watches, at that report */
};

void spectators_reset(void);

/* The client must be open. Without memory, it is over at once. */
struct spectator *spectator_start(struct client *client, const char *name);
void spectator_stop(struct spectator *spectator);

void spectators_review(const struct change *change);

/* The client of one whose latest report is not the present leader, or NULL. */
const char *spectator_behind(void);

#endif
