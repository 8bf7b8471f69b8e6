/* Drives the program in holder.c. */
#ifndef BENCH_HOLDING_H
#define BENCH_HOLDING_H

#include "bench.h"
#include "child.h"

struct holding {
    struct child *child;
    double ttl_ms;
    double resident_mb_before; /* with the client open, before its first request */
    double settle_ms;          /* from its first request until it holds, or waits for, them all */
    struct usage peak;
};

/* Returns once it has said `outcome`: "held" or "waiting". `build` is a build directory. */
struct holding holding_start(const char *build, const struct cluster *etcd,
                             enum contender transport, const char *name, int count,
                             const char *outcome);

/* These keep the peak up to date while they wait. The first gives the milliseconds that it took. */
double holding_await(struct holding *holding, const char *word);
void holding_observe(struct holding *holding, int duration_ms);

#endif
