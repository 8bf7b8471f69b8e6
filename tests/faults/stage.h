/* The servers, proxies and workers of one run. */
#ifndef FAULTS_STAGE_H
#define FAULTS_STAGE_H

#include "history.h"
#include "workload.h"

#include "harness/cluster.h"
#include "stores/postgres-server.h"

struct stage {
    /* Set by the caller. */
    uint64_t seed;
    enum variant variant;
    const char *transport;
    const char *output; /* an existing folder */
    const char *history;

    struct cluster *cluster;
    struct postgres postgres;
    const char *directory; /* the workers' */
    struct proxy *links[WORKERS][MEMBERS];
    pid_t workers[WORKERS];
    int workers_started;
};

/* All of these are for the main thread. */
void stage_start(struct stage *stage);
void stage_start_worker(struct stage *stage, int worker);

/* Records an error for each worker that has ended by itself, and replaces it. */
void stage_replace_dead_workers(struct stage *stage);

/* Ends the workers, and records what the stores hold. */
void stage_finish(struct stage *stage);

#endif
