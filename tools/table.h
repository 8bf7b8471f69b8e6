/* Aligned columns in bounded memory: rows go out in batches, and columns only ever widen. */
#ifndef LF_TOOLS_TABLE_H
#define LF_TOOLS_TABLE_H

#include <stdbool.h>
#include <stdio.h>

#define TABLE_COLUMNS 7
#define TABLE_BATCH 256

/* Start from {.out = ...}. */
struct table {
    FILE *out;
    size_t rows;
    size_t widths[TABLE_COLUMNS];
    char *cells[TABLE_BATCH][TABLE_COLUMNS];
};

/* Escapes the cells. False when out of memory. */
bool table_add(struct table *table, const char *const cells[TABLE_COLUMNS]);

/* Writes and frees the rows that are left. */
void table_flush(struct table *table);

#endif
