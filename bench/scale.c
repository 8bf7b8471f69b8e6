/* One client with thousands of holds or waits. */
#include "common.h"
#include "harness/keys.h"
#include "harness/support.h"
#include "holding.h"
#include "report.h"
#include "series.h"

#include <math.h>
#include <stdio.h>

#define FEW 1000
#define MANY 10000
#define CONNECTIONS_MAX 64

/* Long enough for every waiter to have opened its watch, and to have read its queue again. */
#define WAITING_MS 2500

enum figure {
    FEW_MS,
    MANY_MS,
    FEW_MB,
    MANY_MB,
    FEW_THREAD_COUNT,
    MANY_THREAD_COUNT,
    MANY_CONNECTIONS,
    NOTICE_MS,
    WAIT_THREAD_COUNT,
    WAIT_CONNECTIONS,
    WAIT_MB,
    HAND_OVER_MS,
    FIGURES
};

static const char *const titles[FIGURES] = {
    [FEW_MS] = "Taking 1,000 locks, ms",
    [MANY_MS] = "Taking 10,000 locks, ms",
    [FEW_MB] = "Memory for 1,000 holds, MB",
    [MANY_MB] = "Memory for 10,000 holds, MB",
    [FEW_THREAD_COUNT] = "Threads with 1,000 holds",
    [MANY_THREAD_COUNT] = "Threads with 10,000 holds",
    [MANY_CONNECTIONS] = "Connections with 10,000 holds",
    [NOTICE_MS] = "Noticing a deleted key among 10,000, at worst, ms",
    [WAIT_THREAD_COUNT] = "Threads with 1,000 waits",
    [WAIT_CONNECTIONS] = "Connections with 1,000 waits",
    [WAIT_MB] = "Memory for 1,000 waits, MB",
    [HAND_OVER_MS] = "Granting 1,000 waits once their holder closes, ms",
};

struct scale {
    const struct cluster *etcd;
    enum contender transport;
    double ttl_ms;
    struct series figures[FIGURES];
};

static const char *fresh_name(void)
{
    static int names;
    return format_text("scale%d", ++names);
}

static struct holding start(const struct scale *scale, const char *name, int count,
                            const char *outcome)
{
    return holding_start(TEST_BUILD_DIR, scale->etcd, scale->transport, name, count, outcome);
}

static void add(struct scale *scale, enum figure figure, double value)
{
    series_add(&scale->figures[figure], value);
}

static double growth_mb(const struct holding *holding)
{
    return holding->peak.resident_mb - holding->resident_mb_before;
}

/* The last locks have no watch of their own. Each deletion after the first comes just after the
 * client has looked, which is the worst moment. */
static double slowest_notice_ms(const struct scale *scale, struct holding *holding,
                                const char *name)
{
    double slowest = 0;
    for (int lock = MANY - 2; lock < MANY; lock++) {
        const struct stored_keys keys =
            cluster_list(scale->etcd, format_text("%s-%d/", name, lock));
        if (keys.count != 1 || !cluster_delete(scale->etcd, keys.at[0].key)) {
            errx(EXIT_FAILURE, "%s-%d is held without a key", name, lock);
        }
        slowest = fmax(slowest, holding_await(holding, "lost"));
    }
    return slowest;
}

static void hold_few(struct scale *scale)
{
    const struct holding holding = start(scale, fresh_name(), FEW, "held");
    add(scale, FEW_MS, holding.settle_ms);
    add(scale, FEW_MB, growth_mb(&holding));
    add(scale, FEW_THREAD_COUNT, holding.peak.threads);
    child_finish(holding.child);
}

static void hold_many(struct scale *scale, bool with_deletions)
{
    const char *name = fresh_name();
    struct holding holding = start(scale, name, MANY, "held");
    add(scale, MANY_MS, holding.settle_ms);
    add(scale, MANY_MB, growth_mb(&holding));
    if (with_deletions) {
        add(scale, NOTICE_MS, slowest_notice_ms(scale, &holding, name));
        add(scale, MANY_THREAD_COUNT, holding.peak.threads);
        add(scale, MANY_CONNECTIONS, holding.peak.connections);
    }
    scale->ttl_ms = holding.ttl_ms;
    child_finish(holding.child);
}

static void wait_for_few(struct scale *scale)
{
    const char *name = fresh_name();
    const struct holding holding = start(scale, name, FEW, "held");
    struct holding waiting = start(scale, name, FEW, "waiting");
    holding_observe(&waiting, WAITING_MS);
    add(scale, WAIT_MB, growth_mb(&waiting));
    child_end_input(holding.child);
    add(scale, HAND_OVER_MS, holding_await(&waiting, "held"));
    add(scale, WAIT_THREAD_COUNT, waiting.peak.threads);
    add(scale, WAIT_CONNECTIONS, waiting.peak.connections);
    child_finish(holding.child);
    child_finish(waiting.child);
}

static void note_targets(struct scale *scale)
{
    double of[FIGURES];
    for (int figure = 0; figure < FIGURES; figure++) {
        of[figure] = series_median(&scale->figures[figure]);
    }
    const char *who = contenders[scale->transport].title;
    report_target(format_text("Connections with 10,000 holds or 1,000 waits (%s)", who),
                  fmax(of[MANY_CONNECTIONS], of[WAIT_CONNECTIONS]), AT_MOST, CONNECTIONS_MAX, "");
    report_target(
        format_text("Threads with 10,000 holds or 1,000 waits, against 1,000 holds (%s)", who),
        fmax(of[MANY_THREAD_COUNT], of[WAIT_THREAD_COUNT]) / of[FEW_THREAD_COUNT], BELOW, 2, " x");
    report_target(format_text("Time for 10,000 holds against 1,000 (%s)", who),
                  of[MANY_MS] / of[FEW_MS], AT_MOST, (double)MANY / FEW, " x");
    report_target(format_text("Memory for 10,000 holds against 1,000 (%s)", who),
                  of[MANY_MB] / of[FEW_MB], AT_MOST, (double)MANY / FEW, " x");
    report_target(format_text("Noticing a deleted key, within a third of the TTL (%s)", who),
                  of[NOTICE_MS] / 1e3, AT_MOST, scale->ttl_ms / 3e3, " s");
}

void measure_scale(const struct plan *plan, const struct cluster *etcd)
{
    struct scale scales[TRANSPORTS];
    const char *heads[TRANSPORTS + 2] = {"One client"};
    int count = 0;
    for (int transport = 0; transport < TRANSPORTS; transport++) {
        if (plan->contenders[transport]) {
            scales[count++] = (struct scale){.etcd = etcd, .transport = (enum contender)transport};
            heads[count] = contenders[transport].title;
        }
    }
    if (count == 0) {
        return;
    }
    for (int i = 0; i < count; i++) {
        fprintf(stderr, "Scale: %s\n", heads[i + 1]);
        for (int round = 0; round < plan->rounds; round++) {
            hold_few(&scales[i]);
            hold_many(&scales[i], round == 0);
        }
        wait_for_few(&scales[i]);
        note_targets(&scales[i]);
    }
    report_table("Scale", heads);
    for (int figure = 0; figure < FIGURES; figure++) {
        const char *cells[TRANSPORTS + 2] = {titles[figure]};
        for (int i = 0; i < count; i++) {
            cells[i + 1] = series_text(&scales[i].figures[figure]);
            series_free(&scales[i].figures[figure]);
        }
        report_row(cells);
    }
}
