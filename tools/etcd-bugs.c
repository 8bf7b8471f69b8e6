#include "etcd-bugs.h"

#include <stdio.h>
#include <string.h>

#define SERIES_COUNT 3

static const char *const series[SERIES_COUNT] = {"3.4.", "3.5.", "3.6."};

/* From etcd's changelogs: the first release of each series without the bug. */
static const struct {
    const char *fixed_in[SERIES_COUNT];
    const char *effect;
} bugs[] = {
    {{"3.4.31", "3.5.13", "3.6.0"},
     "a leader with a stalled disk can revoke healthy leases and confirm dead ones"},
    {{"3.4.38", "3.5.23", "3.6.5"}, "a lease renewal that races a revoke can report success"},
    {{"3.4.42", "3.5.28", "3.6.9"}, "a paused member can serve a stale linearizable read"},
    {{"3.4.36", "3.5.18", "3.6.0"}, "a watch can miss a delete at the compaction revision"},
    {{"3.4.31", "3.5.13", "3.6.0"}, "a watch can lose events after a compaction"},
    {{"3.4.25", "3.5.8", "3.6.0"}, "a watch can report progress early, or revisions that go back"},
    {{"3.4.24", "3.5.8", "3.6.0"}, "a watch can repeat events"},
    {{"3.4.38", "3.5.22", "3.6.2"}, "a watch on a future revision can get older events"},
};

size_t etcd_bugs_print(const char *version)
{
    if (strverscmp(version, "3.4.0") < 0) {
        puts("  warning     leasefence needs etcd 3.4 or later");
        return 1;
    }
    size_t count = 0;
    for (size_t line = 0; line < SERIES_COUNT; line++) {
        if (strncmp(version, series[line], strlen(series[line])) != 0) {
            continue;
        }
        for (size_t i = 0; i < sizeof bugs / sizeof *bugs; i++) {
            if (strverscmp(version, bugs[i].fixed_in[line]) < 0) {
                printf("  warning     %s (fixed in %s)\n", bugs[i].effect, bugs[i].fixed_in[line]);
                count++;
            }
        }
    }
    return count;
}
