/* Drives the program in holder.c. */
#ifndef BENCH_HOLDER_PROCESS_H
#define BENCH_HOLDER_PROCESS_H

#include "bench.h"
#include "child.h"

struct holder_process {
    struct piped_child *child;
    const char *transport;
    double resident_mb_before; /* with the client open, before its first request */
    struct process_usage peak;
};

/* Returns once its client is open. */
struct holder_process holder_open(const struct bench_plan *plan, enum library library,
                                  const struct cluster *etcd, const char *name, int count);

/* These keep the peak up to date while they wait. The first two give the milliseconds until the
 * holder has said the word. The first has it ask for its locks: "held" or "waiting" follows. */
double holder_acquire(struct holder_process *holder, const char *outcome);
double holder_await(struct holder_process *holder, const char *word);
void holder_observe(struct holder_process *holder, int duration_ms);

#endif
