/* A running worker, as worker.h describes it. */
#ifndef BENCH_WORKER_PROCESS_H
#define BENCH_WORKER_PROCESS_H

#include "bench.h"
#include "child.h"

struct worker_process {
    struct piped_child *child;
    pid_t server; /* 0 if the server is etcd */
};

/* A client of etcd connects to `endpoints`. Any other gets a server, with its data beside etcd's.
 */
struct worker_process worker_start(const struct bench_plan *plan, enum library library,
                                   const struct cluster *etcd, const char *endpoints);
void worker_stop(struct worker_process worker);

#endif
