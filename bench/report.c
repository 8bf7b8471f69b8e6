#include "report.h"

#include "common.h"
#include "harness/process.h"
#include "harness/support.h"
#include "series.h"

#include <stdio.h>

struct target {
    const char *what;
    const char *wanted;
    const char *measured;
    bool reached;
};

static struct target *targets;
static size_t target_count;

void report_row(const char *const *cells)
{
    for (; *cells; cells++) {
        printf("| %s ", *cells);
    }
    puts("|");
}

void report_table(const char *title, const char *const *heads)
{
    printf("\n### %s\n\n", title);
    report_row(heads);
    for (; *heads; heads++) {
        fputs("|---", stdout);
    }
    puts("|");
}

void report_target(const char *what, double measured, enum bound bound, double limit,
                   const char *unit)
{
    const struct {
        const char *words;
        bool reached;
    } bounds[] = {
        [AT_LEAST] = {"at least", measured >= limit},
        [ABOVE] = {"above", measured > limit},
        [AT_MOST] = {"at most", measured <= limit},
        [BELOW] = {"below", measured < limit},
    };
    targets = with_room(targets, target_count, sizeof *targets);
    targets[target_count++] = (struct target){
        .what = what,
        .wanted = format_text("%s %.3g%s", bounds[bound].words, limit, unit),
        .measured = format_text("%s%s", number_text(measured), unit),
        .reached = bounds[bound].reached,
    };
}

void report_targets(void)
{
    if (target_count > 0) {
        report_table("Targets", ARGV("What", "Target", "Measured", "Result"));
    }
    for (size_t i = 0; i < target_count; i++) {
        const struct target *target = &targets[i];
        report_row(ARGV(target->what, target->wanted, target->measured,
                        target->reached ? "reached" : "**missed**"));
    }
}
