/* The workloads that cycle locks: cycles.c runs them, and cycles-report.c shows the results. */
#ifndef BENCH_CYCLES_H
#define BENCH_CYCLES_H

#include "plan.h"
#include "series.h"

/* A series is empty if its workload was not run, or cannot show it. */
struct cycle_figures {
    /* A value for each round. */
    struct series rates;     /* cycles a second */
    struct series client_us; /* processor time for a cycle */
    struct series server_us;
    struct series least_shares; /* the fewest turns of a thread, in percent of an even share */

    /* A value for each acquire, over all rounds. */
    struct series acquires_ms;
    struct series gaps_ms;     /* between two holds, where threads compete */
    struct series timeouts_ms; /* what a wait that timed out took */
};

struct cycle_results {
    struct cycle_figures of[CYCLE_WORKLOADS][LIBRARIES];
};

/* The peers have no async release, so that workload is set against their blocking one. */
static inline int peers_workload(int workload)
{
    return workload == ASYNC_RELEASE ? ONE_THREAD : workload;
}

/* Shows the workloads from `first` up to `end`. */
void cycles_report(struct cycle_results *results, int first, int end);

#endif
