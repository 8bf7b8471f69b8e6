#include "report.h"

#include <stdio.h>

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
