/* Aligned columns in bounded memory: rows go out in batches, and columns only ever widen. */
#ifndef LF_TOOLS_COLUMNS_H
#define LF_TOOLS_COLUMNS_H

#include <stdbool.h>
#include <stdio.h>

#define COLUMN_COUNT 7
#define ROWS_PER_BATCH 256

/* Start from {.out = ...}. */
struct columns {
    FILE *out;
    size_t rows;
    size_t widths[COLUMN_COUNT];
    char *cells[ROWS_PER_BATCH][COLUMN_COUNT];
};

/* Escapes the cells. False when out of memory. */
bool columns_add(struct columns *table, const char *const cells[COLUMN_COUNT]);

/* Writes and frees the rows that are left. */
void columns_flush(struct columns *table);

#endif
