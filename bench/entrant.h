/* A contender that is ready to run: its worker, and the server behind it. */
#ifndef BENCH_ENTRANT_H
#define BENCH_ENTRANT_H

#include "bench.h"
#include "child.h"

struct entrant {
    struct child *worker;
    pid_t server;
};

/* A server other than etcd keeps its data beside etcd's. */
struct entrant entrant_start(enum contender contender, const struct cluster *etcd);
void entrant_stop(struct entrant entrant, const struct cluster *etcd);

#endif
