/* The checks on a program's hot path: lf_lock_held, and the storage side's gate. */
#include "common.h"
#include "harness/process.h"
#include "harness/support.h"
#include "holder-process.h"
#include "library-table.h"
#include "report.h"
#include "series.h"

#include <string.h>

static void measure_held(const struct bench_plan *plan, const struct cluster *etcd)
{
    struct figure_row row = {.title = "`lf_lock_held`, ns"};
    for (enum library library = 0; library < LEASEFENCE_LIBRARIES; library++) {
        if (!plan->libraries[library]) {
            continue;
        }
        struct holder_process holder = holder_open(plan, library, etcd, "held", 1);
        holder_acquire(&holder, "held");
        for (int round = 0; round < plan->rounds; round++) {
            child_send(holder.child, "t");
            const char *picoseconds = child_expect(holder.child, "");
            series_add(&row.of[library], (double)take_number(&picoseconds) / 1e3);
        }
        child_finish(holder.child);
    }
    report_figures("The check of a hold", &row, 1);
}

/* Each line of bench-gate has a label, then a colon or several spaces, then the figure. */
static void measure_gate(const char *directory)
{
    const char *program = TEST_BUILD_DIR "/tests/guard/bench-gate";
    struct piped_child *gate = child_start(ARGV(program, format_text("%s/gate", directory)));
    for (const char *line; (line = child_read(gate));) {
        const char *label_end = strchr(line, ':') ? strchr(line, ':') : strstr(line, "  ");
        if (!label_end) {
            errx(EXIT_FAILURE, "cannot read this line of bench-gate: %s", line);
        }
        const char *figure = label_end + strspn(label_end, ": ");
        report_row(ARGV(format_text("%.*s", (int)(label_end - line), line), figure));
    }
    child_finish(gate);
}

void measure_checks(const struct bench_plan *plan)
{
    struct cluster *etcd = start_etcd(1);
    measure_held(plan, etcd);
    cluster_stop(etcd);
    report_table("The guard's gate", ARGV("What", "Cost"));
    measure_gate(etcd->directory);
}
