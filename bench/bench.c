/* The program behind `make bench`. docs/performance.md describes the method. */
#include "bench.h"

#include "child.h"
#include "common.h"
#include "harness/keys.h"
#include "harness/process.h"
#include "harness/support.h"
#include "report.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static bool cycles_locks(const struct plan *plan)
{
    return memchr(plan->workloads, true, CYCLE_WORKLOADS) != NULL;
}

/* Installs and builds what the plan needs, before anything is measured. */
static void prepare(const struct plan *plan)
{
    const char *const *argv =
        argv_join(ARGV(TEST_SOURCE_DIR "/bench/prepare.sh"), ARGV(TEST_BUILD_DIR, "etcd"));
    for (int peer = TRANSPORTS; peer < CONTENDERS; peer++) {
        if (plan->contenders[peer] && cycles_locks(plan)) {
            argv = argv_join(argv, ARGV(contenders[peer].key));
        }
    }
    if (plan->workloads[FOOTPRINT]) {
        argv = argv_join(argv, ARGV("without-grpc"));
    }
    if (plan->workloads[CHECKS]) {
        argv = argv_join(argv, ARGV("gate"));
    }
    struct child *script = child_start(argv);
    for (const char *line; (line = child_read(script));) {
        fprintf(stderr, "%s\n", line);
    }
    child_finish(script);
}

static const char *line_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    if (!found) {
        return "unknown";
    }
    found += strlen(label);
    found += strspn(found, "\t :\"");
    return format_text("%.*s", (int)strcspn(found, "\"\n"), found);
}

static void report_conditions(const struct plan *plan, const struct cluster *etcd)
{
    const char *status = cluster_post(etcd, "/v3/maintenance/status", "{}");
    printf("%ld cores (%s), etcd %s, %d x %g s a figure.\n", sysconf(_SC_NPROCESSORS_ONLN),
           line_after(file_text("/proc/cpuinfo"), "model name"), line_after(status, "\"version\""),
           plan->rounds, (double)plan->measured_ms / 1e3);
}

/* A worker has up to 64 clients, and each of them has several descriptors. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

int main(int argc, char **argv)
{
    const struct plan plan = plan_parse(argc, argv);
    setlinebuf(stdout);
    prepare(&plan);
    environment_scrub();
    raise_descriptor_limit();
    const struct cluster *etcd =
        cluster_start(&(struct cluster_options){.on_disk = true, .election_ms = 1000});
    report_conditions(&plan, etcd);
    if (cycles_locks(&plan)) {
        measure_cycles(&plan, etcd);
    }
    if (plan.workloads[SCALE]) {
        measure_scale(&plan, etcd);
    }
    if (plan.workloads[FOOTPRINT]) {
        measure_footprint(&plan, etcd);
    }
    if (plan.workloads[CHECKS]) {
        measure_checks(etcd);
    }
    report_targets();
    return EXIT_SUCCESS;
}
