/* What can be measured, and what this run is to measure. */
#ifndef BENCH_PLAN_H
#define BENCH_PLAN_H

#include <stdbool.h>
#include <stdint.h>

/* The columns of the tables. Those of leasefence come first. */
enum library {
    DEFAULT,
    GATEWAY,
    GRPC,
    BASELINE, /* another build of leasefence, with its default settings */
    GO,
    CURATOR,
    REDIS,
    LIBRARIES
};
#define LEASEFENCE_LIBRARIES GO

/* The rows. Those that cycle locks come first, and cycles.c has their shapes. */
enum workload {
    ONE_THREAD,
    ASYNC_RELEASE,
    OWN_LOCKS,
    CLIENTS_8,
    CLIENTS_64,
    THREADS_64,
    NEAR_ONE_THREAD,
    NEAR_CLIENTS_8,
    FAR_ONE_THREAD,
    FAR_CLIENTS_8,
    SALE_LONG,
    SALE_SHORT,
    SALE_CLIENTS_LONG,
    SALE_CLIENTS_SHORT,
    CLIENTS_1000,
    SCALE,
    IDLE_WAITERS,
    IDLE_HOLDER,
    COMMAND,
    CHECKS,
    TRANSFER,
    WORKLOADS
};
#define CYCLE_WORKLOADS SCALE

struct plan_choice {
    const char *key; /* on the command line */
    const char *title;
};

extern const struct plan_choice libraries[LIBRARIES];
extern const struct plan_choice workloads[WORKLOADS];

#define DEFAULT_MEASURED_MS 1200

struct bench_plan {
    bool libraries[LIBRARIES];
    bool workloads[WORKLOADS];
    int64_t measured_ms;
    int rounds;
    bool largest_on_all;
    const char *baseline; /* the build directory of BASELINE */
    const char *peers;    /* the directory with the workers for Go and Curator */
};

/* Ends the process for --help, and for a mistake. It leaves `peers` to the caller. */
struct bench_plan plan_parse(int argc, char **argv);

/* Whether the library runs with 1,000 clients and with 10,000 locks. The gateway, which a baseline
 * may use too, can take minutes for those. */
bool plan_runs_largest(const struct bench_plan *plan, enum library library);

/* A duration that suits the default of --seconds, in proportion to this plan's. */
int64_t plan_scale(const struct bench_plan *plan, int64_t duration_ms);

/* For a library of leasefence: the start of a command line that runs a program on it. */
const char *const *plan_launcher(const struct bench_plan *plan, enum library library);

#endif
