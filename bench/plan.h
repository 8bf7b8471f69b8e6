/* What can be measured, and what this run is to measure. */
#ifndef BENCH_PLAN_H
#define BENCH_PLAN_H

#include <stdbool.h>
#include <stdint.h>

/* The transports come first. */
enum contender {
    GRPC,
    GATEWAY,
    GO,
    CURATOR,
    REDIS,
    CONTENDERS
};
#define TRANSPORTS GO

/* The workloads that cycle locks come first. */
enum workload {
    ONE_THREAD,
    ASYNC_RELEASE,
    OWN_LOCKS,
    FEW_CLIENTS,
    MANY_CLIENTS,
    MANY_THREADS,
    SCALE,
    FOOTPRINT,
    CHECKS,
    WORKLOADS
};
#define CYCLE_WORKLOADS SCALE

struct choice {
    const char *key; /* on the command line; for a transport, also the setting */
    const char *title;
};

extern const struct choice contenders[CONTENDERS];
extern const struct choice workloads[WORKLOADS];

struct plan {
    bool contenders[CONTENDERS];
    bool workloads[WORKLOADS];
    int64_t measured_ms;
    int rounds;
};

/* Ends the process for --help, and for a mistake. */
struct plan plan_parse(int argc, char **argv);

#endif
