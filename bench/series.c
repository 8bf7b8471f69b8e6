#include "series.h"

#include "common.h"
#include "harness/support.h"

#include <math.h>

void series_add(struct series *series, double value)
{
    series->values = with_room(series->values, series->count, sizeof value);
    series->values[series->count++] = value;
}

void series_free(struct series *series)
{
    free(series->values);
    *series = (struct series){0};
}

static int ascending(const void *left, const void *right)
{
    const double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

double series_quantile(struct series *series, double fraction)
{
    qsort(series->values, series->count, sizeof *series->values, ascending);
    const size_t rank = (size_t)ceil(fraction * (double)series->count);
    return series->values[rank ? rank - 1 : 0];
}

double series_median(struct series *series)
{
    const double lower = series_quantile(series, 0.5);
    return (lower + series->values[series->count / 2]) / 2;
}

const char *series_text(struct series *series)
{
    const char *median = number_text(series_median(series));
    const char *lowest = number_text(series->values[0]);
    const char *highest = number_text(series->values[series->count - 1]);
    return series->count > 1 ? format_text("%s (%s to %s)", median, lowest, highest) : median;
}

const char *number_text(double value)
{
    if (value < 100 && value != floor(value)) {
        return format_text("%.*f", value < 10 ? 2 : 1, value);
    }
    const char *groups = "";
    long long whole = llround(value);
    for (; whole >= 1000; whole /= 1000) {
        groups = format_text(",%03lld%s", whole % 1000, groups);
    }
    return format_text("%lld%s", whole, groups);
}
