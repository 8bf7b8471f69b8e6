/* Judges, and draws, a history that a run has left. */
#include "rules.h"
#include "timeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3 || argv[1][0] == '-') {
        fputs("usage: check HISTORY [SVG]\n", stderr);
        return EX_USAGE;
    }
    const struct analysis *analysis = analysis_read(argv[1]);
    puts(analysis->title);
    const struct findings findings = rules_check(analysis);
    if (argc == 3) {
        timeline_draw(analysis, argv[2]);
    }
    return findings_are_empty(&findings) ? EXIT_SUCCESS : EXIT_FAILURE;
}
