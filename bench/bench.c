/* The program behind `make bench`. docs/performance.md describes the method. */
#include "bench.h"

#include "child.h"
#include "common.h"
#include "harness/keys.h"
#include "harness/process.h"
#include "harness/support.h"
#include "holder-process.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Installs and builds what the plan needs, before anything is measured. Gives the directory of the
 * peers' workers. */
static const char *prepare(const struct bench_plan *plan)
{
    const char *const *argv =
        argv_join(ARGV(TEST_SOURCE_DIR "/bench/prepare.sh"), ARGV(TEST_BUILD_DIR, "etcd"));
    for (int peer = LEASEFENCE_LIBRARIES; peer < LIBRARIES; peer++) {
        if (plan->libraries[peer] && memchr(plan->workloads, true, CYCLE_WORKLOADS)) {
            argv = argv_join(argv, ARGV(libraries[peer].key));
        }
    }
    if (plan->workloads[CHECKS]) {
        argv = argv_join(argv, ARGV("gate"));
    }
    struct piped_child *script = child_start(argv);
    script->silence_max_ms = -1;
    const char *directory = format_text("%s", child_expect(script, ""));
    child_finish(script);
    return directory;
}

struct cluster *start_etcd(int members)
{
    return cluster_start(
        &(struct cluster_options){.members = members, .on_disk = true, .election_ms = 1000});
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

/* The file from which a process has loaded the library. */
static const char *loaded_library(pid_t pid)
{
    const char *maps = file_text(format_text("/proc/%d/maps", (int)pid));
    const char *path = strstr(maps, "/libleasefence.so");
    if (!path) {
        return "a static library";
    }
    while (path[-1] != ' ') {
        path--;
    }
    return format_text("%.*s", (int)strcspn(path, "\n"), path);
}

static void report_conditions(const struct bench_plan *plan)
{
    struct cluster *etcd = start_etcd(1);
    const char *status = cluster_post(etcd, "/v3/maintenance/status", "{}");
    printf("%ld cores (%s), etcd %s, %d x %g s a figure.\n\n", sysconf(_SC_NPROCESSORS_ONLN),
           line_after(file_text("/proc/cpuinfo"), "model name"), line_after(status, "\"version\""),
           plan->rounds, (double)plan->measured_ms / 1e3);
    for (enum library library = 0; library < LEASEFENCE_LIBRARIES; library++) {
        if (plan->libraries[library]) {
            const struct holder_process holder = holder_open(plan, library, etcd, "unused", 1);
            printf("- %s: transport %s, from %s\n", libraries[library].title, holder.transport,
                   loaded_library(holder.child->pid));
            child_finish(holder.child);
        }
    }
    cluster_stop(etcd);
}

/* A worker has up to 1,000 clients, and each of them has several descriptors. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

int main(int argc, char **argv)
{
    static void (*const parts[WORKLOADS])(const struct bench_plan *plan) = {
        [SCALE] = measure_scale,
        [IDLE_WAITERS] = measure_idle_waiters,
        [IDLE_HOLDER] = measure_idle_holder,
        [COMMAND] = measure_command,
        [CHECKS] = measure_checks,
        [TRANSFER] = measure_transfer,
    };
    struct bench_plan plan = plan_parse(argc, argv);
    setlinebuf(stdout);
    plan.peers = prepare(&plan);
    environment_scrub();
    unsetenv("LEASEFENCE_TRANSPORT");
    raise_descriptor_limit();
    report_conditions(&plan);
    for (int workload = CYCLE_WORKLOADS; workload < WORKLOADS; workload++) {
        if (plan.workloads[workload]) {
            fprintf(stderr, "%s\n", workloads[workload].title);
            parts[workload](&plan);
        }
    }
    measure_cycles(&plan);
    return EXIT_SUCCESS;
}
