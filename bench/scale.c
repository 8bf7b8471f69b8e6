/* One client with thousands of holds or waits. Their cost should grow in proportion. */
#include "common.h"
#include "harness/keys.h"
#include "harness/support.h"
#include "holder-process.h"
#include "library-table.h"

#include <math.h>

#define FEW 1000
#define MANY 10000

/* Time for the waiters to open their watches, so that the peaks include those. */
#define WAITING_MS 300

#define SETTLE_MS 2000
#define RENEWAL_PERIOD_MS 3000

enum scale_figure {
    TAKE_MS,
    HOLDS_MB,
    QUEUE_MS,
    GRANT_MS,
    WAITS_PROCESSOR_MS,
    WAITS_MB,
    THREAD_COUNT,
    CONNECTION_COUNT,
    FIGURES
};

static const char *const titles[FIGURES] = {
    [TAKE_MS] = "Taking the locks, ms",
    [HOLDS_MB] = "Memory for the holds, MB",
    [QUEUE_MS] = "Joining the queues, ms",
    [GRANT_MS] = "Granting the waits once their holder closes, ms",
    [WAITS_PROCESSOR_MS] = "The waiting client's processor time, ms",
    [WAITS_MB] = "Memory for the waits, MB",
    [THREAD_COUNT] = "Threads, at most",
    [CONNECTION_COUNT] = "Connections, at most",
};

static const char *fresh_name(void)
{
    static int names;
    return format_text("scale%d", ++names);
}

static double growth_mb(const struct holder_process *holder)
{
    return holder->peak.resident_mb - holder->resident_mb_before;
}

/* One client takes that many locks, and another waits for them all. */
static void hold_and_wait(const struct bench_plan *plan, enum library library,
                          const struct cluster *etcd, int count, double *values)
{
    const char *name = fresh_name();
    struct holder_process holder = holder_open(plan, library, etcd, name, count);
    struct holder_process waiter = holder_open(plan, library, etcd, name, count);
    values[TAKE_MS] = holder_acquire(&holder, "held");
    values[HOLDS_MB] = growth_mb(&holder);

    const double before_us = processor_us_of(waiter.child->pid);
    values[QUEUE_MS] = holder_acquire(&waiter, "waiting");
    holder_observe(&waiter, WAITING_MS);
    values[WAITS_MB] = growth_mb(&waiter);
    child_end_input(holder.child);
    values[GRANT_MS] = holder_await(&waiter, "held");
    values[WAITS_PROCESSOR_MS] = (processor_us_of(waiter.child->pid) - before_us) / 1e3;
    values[THREAD_COUNT] = fmax(holder.peak.threads, waiter.peak.threads);
    values[CONNECTION_COUNT] = fmax(holder.peak.connections, waiter.peak.connections);
    child_finish(holder.child);
    child_finish(waiter.child);
}

enum hold_figure {
    NOTICE_MS = FIGURES,
    ETCD_PERCENT,
    ETCD_MB,
    HOLD_FIGURES
};

/* What the watches and renewals of many idle holds cost a new etcd, and what they are good for. */
static void keep_holds(const struct bench_plan *plan, enum library library, struct figure_row *rows)
{
    struct cluster *etcd = start_etcd(1);
    const pid_t server = etcd->members[0].pid;
    const char *name = fresh_name();
    const double before_mb = usage_of(server).resident_mb;
    struct holder_process holder = holder_open(plan, library, etcd, name, MANY);
    holder_acquire(&holder, "held");
    sleep_ms(SETTLE_MS);
    for (int round = 0; round < plan->rounds; round++) {
        const double before_us = processor_us_of(server);
        sleep_ms(RENEWAL_PERIOD_MS);
        series_add(&rows[ETCD_PERCENT].of[library],
                   (processor_us_of(server) - before_us) / RENEWAL_PERIOD_MS / 10);
        series_add(&rows[ETCD_MB].of[library], usage_of(server).resident_mb - before_mb);

        const int lock = MANY - 1 - round * (MANY / plan->rounds);
        const struct stored_keys keys = cluster_list(etcd, format_text("%s-%d/", name, lock));
        const int64_t began = now_ns();
        if (keys.count != 1 || !cluster_delete(etcd, keys.at[0].key)) {
            errx(EXIT_FAILURE, "%s-%d is held without a key", name, lock);
        }
        holder_await(&holder, "lost");
        series_add(&rows[NOTICE_MS].of[library], ms_since(began));
    }
    child_finish(holder.child);
    cluster_stop(etcd);
}

void measure_scale(const struct bench_plan *plan)
{
    struct figure_row few[FIGURES] = {0};
    struct figure_row many[HOLD_FIGURES] = {
        [NOTICE_MS] = {.title = "From deleting a hold's key to its loss event, ms"},
        [ETCD_PERCENT] = {.title = "etcd's processor time for idle holds, percent of a core"},
        [ETCD_MB] = {.title = "etcd's memory for the holds, MB"}};
    struct figure_row ratios[FIGURES] = {0};
    for (int figure = 0; figure < FIGURES; figure++) {
        few[figure].title = many[figure].title = ratios[figure].title = titles[figure];
    }
    for (enum library library = 0; library < LEASEFENCE_LIBRARIES; library++) {
        if (!plan->libraries[library]) {
            continue;
        }
        struct cluster *etcd = start_etcd(1);
        const bool runs_many = plan_runs_largest(plan, library);
        for (int round = 0; round < plan->rounds; round++) {
            double with_few[FIGURES];
            double with_many[FIGURES];
            hold_and_wait(plan, library, etcd, FEW, with_few);
            if (runs_many) {
                hold_and_wait(plan, library, etcd, MANY, with_many);
            }
            for (int figure = 0; figure < FIGURES; figure++) {
                series_add(&few[figure].of[library], with_few[figure]);
                if (runs_many) {
                    series_add(&many[figure].of[library], with_many[figure]);
                    series_add(&ratios[figure].of[library], with_many[figure] / with_few[figure]);
                }
            }
        }
        cluster_stop(etcd);
        if (runs_many) {
            keep_holds(plan, library, many);
        }
    }
    report_figures("One client with 1,000 locks", few, COUNT_OF(few));
    report_figures("One client with 10,000 locks", many, COUNT_OF(many));
    report_figures("10,000 locks as a multiple of 1,000", ratios, COUNT_OF(ratios));
}
