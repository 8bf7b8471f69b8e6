#include "cycles.h"

#include "harness/support.h"
#include "report.h"

/* Multiples of Go's cycles a second, for gRPC and for the gateway. */
static const double targets[CYCLE_WORKLOADS][TRANSPORTS] = {
    [ONE_THREAD] = {1.1, 0.65}, [ASYNC_RELEASE] = {1.8, 1.1}, [OWN_LOCKS] = {3, 1.3},
    [FEW_CLIENTS] = {10, 5},    [MANY_CLIENTS] = {1.5, 0.8},  [MANY_THREADS] = {3, 2},
};

/* Gives NULL for an empty cell. */
typedef const char *(*cell_fn)(struct results *results, int workload, int contender);

static bool was_run(const struct result *result)
{
    return result->rates.count > 0;
}

static double rate_ratio(struct result *result, struct result *other)
{
    return series_median(&result->rates) / series_median(&other->rates);
}

static double p99_ms(struct result *result)
{
    return series_quantile(&result->gaps_ms, 0.99);
}

static const char *rate_cell(struct results *results, int workload, int contender)
{
    return series_text(&results->of[workload][contender].rates);
}

/* Go has no async release, so that row is set against its blocking one. */
static const char *ratio_cell(struct results *results, int workload, int contender)
{
    struct result *go = &results->of[workload == ASYNC_RELEASE ? ONE_THREAD : workload][GO];
    return was_run(go) ? number_text(rate_ratio(&results->of[workload][contender], go)) : NULL;
}

static const char *gap_cell(struct results *results, int workload, int contender)
{
    struct result *result = &results->of[workload][contender];
    if (result->gaps_ms.count == 0) {
        return NULL;
    }
    return format_text("%s / %s", number_text(series_median(&result->gaps_ms)),
                       number_text(p99_ms(result)));
}

static const char *share_cell(struct results *results, int workload, int contender)
{
    struct series *shares = &results->of[workload][contender].least_shares;
    return shares->count > 0 ? format_text("%.0f%%", series_median(shares)) : NULL;
}

static const char *processor_cell(struct results *results, int workload, int contender)
{
    struct result *result = &results->of[workload][contender];
    return format_text("%s + %s", number_text(series_median(&result->client_us)),
                       number_text(series_median(&result->server_us)));
}

/* Leaves out the rows that are empty, and the table if all are. */
static void table(const struct plan *plan, struct results *results, const char *title, cell_fn cell)
{
    bool begun = false;
    for (int workload = 0; workload < CYCLE_WORKLOADS; workload++) {
        const char *heads[CONTENDERS + 2] = {"Workload"};
        const char *cells[CONTENDERS + 2] = {workloads[workload].title};
        bool filled = false;
        for (int contender = 0, column = 1; contender < CONTENDERS; contender++) {
            if (plan->contenders[contender]) {
                const char *text = was_run(&results->of[workload][contender])
                                       ? cell(results, workload, contender)
                                       : NULL;
                filled = filled || text;
                heads[column] = contenders[contender].title;
                cells[column++] = text ? text : "-";
            }
        }
        if (filled && !begun) {
            report_table(title, heads);
            begun = true;
        }
        if (filled) {
            report_row(cells);
        }
    }
}

static void note_targets(struct results *results, int workload, int transport)
{
    struct result *ours = &results->of[workload][transport];
    struct result *go = &results->of[baseline_of(workload)][GO];
    struct result *curator = &results->of[workload][CURATOR];
    const char *what =
        format_text("%s (%s)", workloads[workload].title, contenders[transport].title);
    if (was_run(go)) {
        const char *against = baseline_of(workload) == workload
                                  ? "Go"
                                  : format_text("Go's \"%s\"", workloads[workload - 1].title);
        report_target(format_text("%s against %s", what, against), rate_ratio(ours, go), AT_LEAST,
                      targets[workload][transport], " x");
    }
    if (workload == FEW_CLIENTS && transport == GRPC && was_run(go)) {
        report_target(format_text("%s against Go, p99 between holders", what),
                      p99_ms(ours) / p99_ms(go), AT_MOST, 0.1, " x");
    }
    if (workload == FEW_CLIENTS && transport == GRPC && was_run(curator)) {
        report_target(format_text("%s against Curator", what), rate_ratio(ours, curator), ABOVE, 1,
                      " x");
    }
}

void cycles_report(const struct plan *plan, struct results *results)
{
    table(plan, results, "Cycles a second: median (lowest to highest)", rate_cell);
    table(plan, results, "Cycles a second, as a multiple of Go's", ratio_cell);
    table(plan, results, "Milliseconds between holders: median / p99", gap_cell);
    table(plan, results, "Turns of the least served thread, against an even share", share_cell);
    table(plan, results, "Processor microseconds a cycle: client + server", processor_cell);
    for (int workload = 0; workload < CYCLE_WORKLOADS; workload++) {
        for (int transport = 0; transport < TRANSPORTS; transport++) {
            if (was_run(&results->of[workload][transport])) {
                note_targets(results, workload, transport);
            }
        }
    }
}
