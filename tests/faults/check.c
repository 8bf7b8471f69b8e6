/* Judges, and draws, a history that a run has left. */
#include "timeline.h"
#include "verdict.h"

#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3 || argv[1][0] == '-') {
        fputs("usage: check HISTORY [SVG]\n", stderr);
        return EX_USAGE;
    }
    const struct story *story = story_read(argv[1]);
    puts(story->title);
    const struct verdict verdict = verdict_reach(story);
    if (argc == 3) {
        timeline_draw(story, argv[2]);
    }
    return verdict_is_clean(&verdict) ? EXIT_SUCCESS : EXIT_FAILURE;
}
