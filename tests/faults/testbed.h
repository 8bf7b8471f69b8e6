/* The servers, proxies and workers of one run. */
#ifndef FAULTS_TESTBED_H
#define FAULTS_TESTBED_H

#include "history.h"
#include "workload.h"

#include "harness/cluster.h"
#include "stores/postgres-server.h"

struct testbed {
    /* Set by the caller. */
    uint64_t seed;
    enum variant variant;
    const char *transport;
    const char *released; /* a folder with the libraries of a release, or NULL */
    const char *output;   /* an existing folder */
    const char *history;

    struct cluster *cluster;
    struct postgres postgres;
    const char *directory; /* the workers' */
    struct proxy *links[WORKERS][MEMBERS];
    pid_t workers[WORKERS];
    int workers_started;
};

/* All of these are for the main thread. */
void testbed_start(struct testbed *testbed);
void testbed_start_worker(struct testbed *testbed, int worker);

/* Records an error for each worker that has ended by itself, and replaces it. */
void testbed_replace_dead_workers(struct testbed *testbed);

/* Ends the workers, and records what the stores hold. */
void testbed_finish(struct testbed *testbed);

#endif
