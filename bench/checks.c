/* The checks on a program's hot path: lf_lock_held, and the storage side's gate. */
#include "common.h"
#include "harness/process.h"
#include "harness/support.h"
#include "holding.h"
#include "report.h"
#include "series.h"

#include <stdio.h>
#include <string.h>

#define HELD_RUNS 7
#define GATE_CHECK "check, one name "

static void measure_held(const struct cluster *etcd)
{
    const struct holding holding = holding_start(TEST_BUILD_DIR, etcd, GATEWAY, "held", 1, "held");
    struct series ns = {0};
    for (int run = 0; run < HELD_RUNS; run++) {
        child_send(holding.child, "t");
        const char *picoseconds = child_expect(holding.child, "");
        series_add(&ns, (double)take_number(&picoseconds) / 1e3);
    }
    child_finish(holding.child);
    report_row(ARGV("`lf_lock_held`", format_text("%s ns", series_text(&ns))));
    report_target("`lf_lock_held`", series_median(&ns), BELOW, 50, " ns");
    series_free(&ns);
}

/* Each line of bench-gate has a label, then a colon or several spaces, then the figure. */
static void measure_gate(const char *directory)
{
    const char *program = TEST_BUILD_DIR "/tests/guard/bench-gate";
    struct child *gate = child_start(ARGV(program, format_text("%s/gate", directory)));
    for (const char *line; (line = child_read(gate));) {
        const char *label_end = strchr(line, ':') ? strchr(line, ':') : strstr(line, "  ");
        if (!label_end) {
            errx(EXIT_FAILURE, "cannot read this line of bench-gate: %s", line);
        }
        const char *figure = label_end + strspn(label_end, ": ");
        report_row(ARGV(format_text("Gate: %.*s", (int)(label_end - line), line), figure));
        if (strncmp(line, GATE_CHECK, strlen(GATE_CHECK)) == 0) {
            report_target("The gate's check of an unchanged token", strtod(figure, NULL), BELOW,
                          100, " ns");
        }
    }
    child_finish(gate);
}

void measure_checks(const struct cluster *etcd)
{
    fputs("Checks\n", stderr);
    report_table("Checks", ARGV("What", "Cost"));
    measure_held(etcd);
    measure_gate(etcd->directory);
}
