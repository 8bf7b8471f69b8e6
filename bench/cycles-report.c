#include "cycles.h"

#include "common.h"
#include "harness/support.h"
#include "library-table.h"

enum cycle_table {
    RATES,
    AGAINST_GO,
    ACQUIRES,
    GAPS,
    TIMEOUTS,
    SHARES,
    PROCESSOR,
    TABLES
};

static const char *const titles[TABLES] = {
    [RATES] = "Cycles a second: median (lowest to highest)",
    [AGAINST_GO] = "Cycles a second, as a multiple of Go's",
    [ACQUIRES] = "Milliseconds for an acquire: p50 / p99",
    [GAPS] = "Milliseconds between holders: p50 / p99",
    [TIMEOUTS] = "Milliseconds for a wait that timed out: p50 / p99",
    [SHARES] = "Turns of the least served thread, against an even share",
    [PROCESSOR] = "Processor microseconds a cycle: client + server",
};

static const char *rate_ratio(struct cycle_figures *figures, struct cycle_figures *other)
{
    if (figures->rates.count == 0 || other->rates.count == 0 || series_median(&other->rates) == 0) {
        return NULL;
    }
    return number_text(series_median(&figures->rates) / series_median(&other->rates));
}

static const char *percentiles(struct series *series)
{
    if (series->count == 0) {
        return NULL;
    }
    return format_text("%s / %s", number_text(series_median(series)),
                       number_text(series_quantile(series, 0.99)));
}

/* NULL for an empty cell. `go` has Go's figures for the same workload. */
static const char *cell(enum cycle_table table, struct cycle_figures *figures,
                        struct cycle_figures *go)
{
    switch (table) {
    case RATES:
        return series_text(&figures->rates);
    case AGAINST_GO:
        return rate_ratio(figures, go);
    case ACQUIRES:
        return percentiles(&figures->acquires_ms);
    case GAPS:
        return percentiles(&figures->gaps_ms);
    case TIMEOUTS:
        return percentiles(&figures->timeouts_ms);
    case SHARES:
        return figures->least_shares.count > 0
                   ? format_text("%.0f%%", series_median(&figures->least_shares))
                   : NULL;
    default:
        return figures->client_us.count > 0
                   ? format_text("%s + %s", number_text(series_median(&figures->client_us)),
                                 number_text(series_median(&figures->server_us)))
                   : NULL;
    }
}

static void report_comparisons(struct cycle_results *results, int first, int end)
{
    static const struct {
        const char *title;
        int rate;
        int divided_by;
    } pairs[] = {
        {"Flash sale, one client: sales with short waits against long", SALE_SHORT, SALE_LONG},
        {"Flash sale, 4 clients: sales with short waits against long", SALE_CLIENTS_SHORT,
         SALE_CLIENTS_LONG},
        {"Time for a hand-over among 1,000 clients against 64", CLIENTS_64, CLIENTS_1000},
    };
    struct text_row rows[COUNT_OF(pairs)] = {0};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (pairs[i].divided_by < first || pairs[i].divided_by >= end) {
            continue;
        }
        rows[i].title = pairs[i].title;
        for (int library = 0; library < LIBRARIES; library++) {
            rows[i].of[library] = rate_ratio(&results->of[pairs[i].rate][library],
                                             &results->of[pairs[i].divided_by][library]);
        }
    }
    report_texts("One workload as a multiple of another", rows, COUNT_OF(rows));
}

void cycles_report(struct cycle_results *results, int first, int end)
{
    for (enum cycle_table table = 0; table < TABLES; table++) {
        struct text_row rows[CYCLE_WORKLOADS] = {0};
        for (int workload = first; workload < end; workload++) {
            rows[workload].title = workloads[workload].title;
            struct cycle_figures *go = &results->of[peers_workload(workload)][GO];
            for (int library = 0; library < LIBRARIES; library++) {
                struct cycle_figures *figures = &results->of[workload][library];
                rows[workload].of[library] =
                    figures->rates.count > 0 ? cell(table, figures, go) : NULL;
            }
        }
        report_texts(titles[table], rows, CYCLE_WORKLOADS);
    }
    report_comparisons(results, first, end);
}
