/* What idle waiters cost etcd, what an idle holder occupies, and how long a command takes to run
 * under a lock. Go's client is `etcdctl lock` here. */
#include "common.h"
#include "harness/keys.h"
#include "harness/process.h"
#include "harness/support.h"
#include "holder-process.h"
#include "library-table.h"

#include <sys/wait.h>

#define WAITERS 100
#define SETTLE_MS 1000
#define COMMANDS_A_ROUND 10

/* The TTL of both kinds of client, so that it covers whole rounds of their renewals. */
#define WINDOW_MS 10000

/* Starts a process that asks for the lock "<name>-0", and does not wait for the outcome. */
static struct piped_child *start_client(const struct bench_plan *plan, enum library library,
                                        const struct cluster *etcd, const char *name)
{
    if (library == GO) {
        return child_start(cluster_etcdctl_argv(etcd, ARGV("lock", format_text("%s-0", name))));
    }
    struct piped_child *child = holder_open(plan, library, etcd, name, 1).child;
    child_send(child, "a");
    return child;
}

/* Each library has an etcd of its own, so they are all measured at the same time. */
void measure_idle_waiters(const struct bench_plan *plan)
{
    struct cluster *etcds[GO + 1] = {0};
    struct piped_child *clients[GO + 1][WAITERS + 1] = {0};
    for (enum library library = 0; library <= GO; library++) {
        if (plan->libraries[library]) {
            etcds[library] = start_etcd(1);
            for (int i = 0; i <= WAITERS; i++) {
                clients[library][i] = start_client(plan, library, etcds[library], "idle");
            }
            WAIT_UNTIL(cluster_count(etcds[library], "idle") == WAITERS + 1);
        }
    }
    sleep_ms(SETTLE_MS);

    struct figure_row rows[] = {{.title = "etcd's processor time, percent of a core"},
                                {.title = "As a multiple of etcdctl's"}};
    for (int round = 0; round < plan->rounds; round++) {
        double used_us[GO + 1] = {0};
        const int64_t began = now_ns();
        for (int library = 0; library <= GO; library++) {
            used_us[library] = etcds[library] ? processor_us_of(etcds[library]->members[0].pid) : 0;
        }
        sleep_ms(plan_scale(plan, WINDOW_MS));
        for (int library = GO; library >= 0; library--) {
            if (!etcds[library]) {
                continue;
            }
            used_us[library] = processor_us_of(etcds[library]->members[0].pid) - used_us[library];
            series_add(&rows[0].of[library], used_us[library] / ms_since(began) / 10);
            if (used_us[GO] > 0) {
                series_add(&rows[1].of[library], used_us[library] / used_us[GO]);
            }
        }
    }

    for (int library = 0; library <= GO; library++) {
        if (!etcds[library]) {
            continue;
        }
        if (cluster_count(etcds[library], "idle") != WAITERS + 1) {
            errx(EXIT_FAILURE, "%s: a waiter has left the queue", libraries[library].title);
        }
        for (int i = 0; i <= WAITERS; i++) {
            child_kill(clients[library][i]);
        }
        cluster_stop(etcds[library]);
    }
    report_figures(workloads[IDLE_WAITERS].title, rows, COUNT_OF(rows));
}

void measure_idle_holder(const struct bench_plan *plan)
{
    struct figure_row rows[] = {
        {.title = "Threads"}, {.title = "Resident MB"}, {.title = "Connections"}};
    struct cluster *etcd = start_etcd(1);
    for (int round = 0; round < plan->rounds; round++) {
        struct piped_child *holders[GO + 1] = {0};
        for (enum library library = 0; library <= GO; library++) {
            if (plan->libraries[library]) {
                const char *name = format_text("%s%d", libraries[library].key, round);
                holders[library] = start_client(plan, library, etcd, name);
                child_expect(holders[library], library == GO ? name : "held");
            }
        }
        sleep_ms(SETTLE_MS);
        for (int library = 0; library <= GO; library++) {
            if (holders[library]) {
                const struct process_usage usage = usage_of(holders[library]->pid);
                series_add(&rows[0].of[library], usage.threads);
                series_add(&rows[1].of[library], usage.resident_mb);
                series_add(&rows[2].of[library], usage.connections);
                child_kill(holders[library]);
            }
        }
    }
    cluster_stop(etcd);
    report_figures(workloads[IDLE_HOLDER].title, rows, COUNT_OF(rows));
}

/* The harness's own wait polls, which would show in the time. */
static double time_program(const char *const *argv, const char *const *environment)
{
    const int64_t began = now_ns();
    const pid_t pid = process_start(argv, &(struct process_options){.environment = environment});
    int status = 0;
    if (waitpid(pid, &status, 0) != pid || status != 0) {
        errx(EXIT_FAILURE, "%s failed", argv[0]);
    }
    return ms_since(began);
}

/* This runs the program itself, as an installation would, and not libtool's script around it. */
static double time_command(const struct bench_plan *plan, enum library library,
                           const struct cluster *etcd)
{
    if (library == GO) {
        return time_program(cluster_etcdctl_argv(etcd, ARGV("lock", "x", "true")), NULL);
    }
    const char *build = library == BASELINE ? plan->baseline : TEST_BUILD_DIR;
    const char *transport = library == GATEWAY || library == GRPC ? libraries[library].key : "";
    return time_program(ARGV(format_text("%s/tools/.libs/leasefence", build), "--endpoints",
                             etcd->endpoints, "run", "x", "--", "true"),
                        ARGV(format_text("LD_LIBRARY_PATH=%s/lib/.libs", build),
                             format_text("LEASEFENCE_TRANSPORT=%s", transport)));
}

void measure_command(const struct bench_plan *plan)
{
    struct figure_row row = {.title = "Milliseconds"};
    struct cluster *etcd = start_etcd(1);
    for (int run = 0; run < plan->rounds * COMMANDS_A_ROUND; run++) {
        for (enum library library = 0; library <= GO; library++) {
            if (plan->libraries[library]) {
                series_add(&row.of[library], time_command(plan, library, etcd));
            }
        }
    }
    cluster_stop(etcd);
    report_figures(workloads[COMMAND].title, &row, 1);
}
