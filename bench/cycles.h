/* The workloads that cycle locks: cycles.c runs them, and cycles-report.c shows the results. */
#ifndef BENCH_CYCLES_H
#define BENCH_CYCLES_H

#include "plan.h"
#include "series.h"

/* All series are empty for what was not run. */
struct result {
    struct series rates; /* cycles a second, for each round */
    struct series client_us;
    struct series server_us;

    /* Only where threads compete. */
    struct series gaps_ms;      /* between two holds, over all rounds */
    struct series least_shares; /* the fewest turns of a thread, in percent of an even share */
};

struct results {
    struct result of[CYCLE_WORKLOADS][CONTENDERS];
};

/* The workload whose figure for Go the targets are multiples of. */
static inline int baseline_of(int workload)
{
    return workload == ASYNC_RELEASE || workload == MANY_THREADS ? workload - 1 : workload;
}

void cycles_report(const struct plan *plan, struct results *results);

#endif
