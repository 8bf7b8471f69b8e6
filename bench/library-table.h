/* Tables with a column for each library. */
#ifndef BENCH_LIBRARY_TABLE_H
#define BENCH_LIBRARY_TABLE_H

#include "plan.h"
#include "series.h"

struct text_row {
    const char *title;
    const char *of[LIBRARIES]; /* NULL for an empty cell */
};

struct figure_row {
    const char *title;
    struct series of[LIBRARIES]; /* a value for each round */
};

/* Empty rows and columns are left out, and so is an empty
 * table. The second frees the series. */
void report_texts(const char *title, const struct text_row *rows, size_t count);
void report_figures(const char *title, struct figure_row *rows, size_t count);

#endif
