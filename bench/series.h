/* Measured values, and how they are shown. */
#ifndef BENCH_SERIES_H
#define BENCH_SERIES_H

#include <stddef.h>

/* Zeroed, it is empty. */
struct series {
    double *values;
    size_t count;
};

void series_add(struct series *series, double value);
void series_free(struct series *series);

/* These sort the series, which must not be empty. A quantile is by nearest rank. */
double series_quantile(struct series *series, double fraction);
double series_median(struct series *series);
const char *series_text(struct series *series); /* the median, then the lowest and the highest */

/* Three digits, or else a whole number with commas. */
const char *number_text(double value);

#endif
