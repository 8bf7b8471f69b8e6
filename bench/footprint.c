/* What an idle holder occupies, and how long a command takes to run under a lock. */
#include "common.h"
#include "harness/keys.h"
#include "harness/process.h"
#include "harness/support.h"
#include "holding.h"
#include "report.h"
#include "series.h"

#include <stdio.h>
#include <sys/wait.h>

#define LEAN_BUILD BENCH_DIR "/built/without-grpc"
#define IDLE_MS 1000
#define COMMANDS_A_ROUND 10

struct subject {
    const char *title;
    const char *build; /* NULL for etcdctl */
    enum contender transport;
    struct usage idle;
    struct series command_ms;
};

static struct usage idle_etcdctl(const struct cluster *etcd)
{
    const struct child *etcdctl = child_start(cluster_etcdctl_argv(etcd, ARGV("lock", "idle")));
    WAIT_UNTIL(cluster_count(etcd, "idle/") == 1);
    sleep_ms(IDLE_MS);
    const struct usage usage = usage_of(etcdctl->pid);
    process_kill(etcdctl->pid);
    return usage;
}

static struct usage idle_holder(const struct subject *subject, const struct cluster *etcd)
{
    struct holding holding =
        holding_start(subject->build, etcd, subject->transport, "idle", 1, "held");
    holding_observe(&holding, IDLE_MS);
    const struct usage usage = usage_of(holding.child->pid);
    child_finish(holding.child);
    return usage;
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
static double time_command(const struct subject *subject, const struct cluster *etcd)
{
    if (!subject->build) {
        return time_program(cluster_etcdctl_argv(etcd, ARGV("lock", "x", "true")), NULL);
    }
    return time_program(ARGV(format_text("%s/tools/.libs/leasefence", subject->build),
                             "--endpoints", etcd->endpoints, "--transport",
                             contenders[subject->transport].key, "run", "x", "--", "true"),
                        ARGV(format_text("LD_LIBRARY_PATH=%s/lib/.libs", subject->build)));
}

void measure_footprint(const struct plan *plan, const struct cluster *etcd)
{
    struct subject subjects[] = {
        {.title = "leasefence, built without gRPC", .build = LEAN_BUILD, .transport = GATEWAY},
#ifdef HAVE_GRPC
        {.title = "leasefence, built with gRPC, on the gateway",
         .build = TEST_BUILD_DIR,
         .transport = GATEWAY},
        {.title = "leasefence, on gRPC", .build = TEST_BUILD_DIR, .transport = GRPC},
#endif
        {.title = "etcdctl lock"},
    };
    const size_t count = COUNT_OF(subjects);
    fputs("Footprint\n", stderr);
    for (size_t i = 0; i < count; i++) {
        subjects[i].idle = subjects[i].build ? idle_holder(&subjects[i], etcd) : idle_etcdctl(etcd);
    }
    for (int run = 0; run < plan->rounds * COMMANDS_A_ROUND; run++) {
        for (size_t i = 0; i < count; i++) {
            series_add(&subjects[i].command_ms, time_command(&subjects[i], etcd));
        }
    }

    report_target("Threads of an idle holder, built without gRPC", subjects[0].idle.threads,
                  AT_MOST, 3, "");
    report_target("Memory of an idle holder, built without gRPC", subjects[0].idle.resident_mb,
                  AT_MOST, 11, " MB");
    report_table("Footprint", ARGV("Holder", "Idle threads", "Idle resident MB", "Idle connections",
                                   "Running `true` under a lock, ms"));
    const double etcdctl_ms = series_median(&subjects[count - 1].command_ms);
    for (size_t i = 0; i < count; i++) {
        struct subject *subject = &subjects[i];
        report_row(ARGV(subject->title, number_text(subject->idle.threads),
                        number_text(subject->idle.resident_mb),
                        number_text(subject->idle.connections), series_text(&subject->command_ms)));
        if (subject->build && subject->transport == GATEWAY) {
            report_target(format_text("Time to run `true` against etcdctl (%s)", subject->title),
                          series_median(&subject->command_ms) / etcdctl_ms, BELOW, 1, " x");
        }
        series_free(&subject->command_ms);
    }
}
