/* The benchmark's parts. Each measures what the plan asks of it, and prints its tables. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "harness/cluster.h"
#include "plan.h"

#define BENCH_DIR TEST_BUILD_DIR "/bench"

/* On disk, and with etcd's default timing. */
struct cluster *start_etcd(int members);

void measure_cycles(const struct bench_plan *plan);
void measure_scale(const struct bench_plan *plan);
void measure_idle_waiters(const struct bench_plan *plan);
void measure_idle_holder(const struct bench_plan *plan);
void measure_command(const struct bench_plan *plan);
void measure_checks(const struct bench_plan *plan);
void measure_transfer(const struct bench_plan *plan);

#endif
