/* A worker does its share of the jobs while its master leads.
 *
 * Job N is the key NAME/jobs/N, counted from 0, and its result goes to NAME/results/N. A worker
 * takes every WORKER_COUNT-th job, and keeps its place in NAME/next/INDEX. */
#ifndef FORKING_WORKER_H
#define FORKING_WORKER_H

#include <leasefence.h>

#define WORKER_COUNT 2

/* A message on a channel is one int64_t. The master sends each new term's token, or this. A worker
 * sends the token of a term that must end. */
#define MESSAGE_RELOAD INT64_C(-1)

struct worker {
    const lf_election *election; /* the master's handle, inherited */
    const char *name;
    const char *config_path;
    int index;
    int channel;
};

/* Runs in a forked child until the master's end of the channel closes. Gives the exit status. */
int worker_run(const struct worker *worker);

#endif
