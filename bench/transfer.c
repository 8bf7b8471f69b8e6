/* The gap between two terms in a planned transfer. */
#include "bench.h"

#include "child.h"
#include "common.h"
#include "harness/process.h"
#include "harness/support.h"
#include "library-table.h"

#define TRANSFERS_A_ROUND 20

void measure_transfer(const struct bench_plan *plan)
{
    struct figure_row row = {.title = "Gap between terms, ms"};
    const char *program = BENCH_DIR "/candidates";
    struct cluster *etcd = start_etcd(1);
    for (enum library library = 0; library < BASELINE; library++) {
        if (!plan->libraries[library]) {
            continue;
        }
        const char *count = format_text("%d", plan->rounds * TRANSFERS_A_ROUND);
        struct piped_child *child = child_start(
            argv_join(plan_launcher(plan, library), ARGV(program, etcd->endpoints, count)));
        for (const char *line; (line = child_read(child));) {
            series_add(&row.of[library], (double)take_number(&line) / 1e3);
        }
        child_finish(child);
    }
    cluster_stop(etcd);
    report_figures(workloads[TRANSFER].title, &row, 1);
}
