/* The benchmark's parts. Each measures what the plan asks of it, and prints its tables. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "harness/cluster.h"
#include "plan.h"

#define BENCH_DIR TEST_BUILD_DIR "/bench"

void measure_cycles(const struct plan *plan, const struct cluster *etcd);
void measure_scale(const struct plan *plan, const struct cluster *etcd);
void measure_footprint(const struct plan *plan, const struct cluster *etcd);
void measure_checks(const struct cluster *etcd);

#endif
