#include "columns.h"

#include "escape.h"

#include <stdlib.h>
#include <string.h>

/* A longer cell pushes its own row out of line, not every row. */
#define COLUMN_WIDTH_MAX 48

bool columns_add(struct columns *table, const char *const cells[COLUMN_COUNT])
{
    if (table->rows == ROWS_PER_BATCH) {
        columns_flush(table);
    }
    char **row = table->cells[table->rows++];
    bool complete = true;
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        row[column] = escape_for_terminal(cells[column], strlen(cells[column]));
        complete = complete && row[column];
        const size_t width = row[column] ? display_width(row[column]) : 0;
        if (width > table->widths[column] && width <= COLUMN_WIDTH_MAX) {
            table->widths[column] = width;
        }
    }
    return complete;
}

static void print_cell(const struct columns *table, size_t column, const char *text)
{
    if (column == COLUMN_COUNT - 1) {
        fprintf(table->out, "%s\n", text);
        return;
    }
    const size_t width = display_width(text);
    const size_t padding = width < table->widths[column] ? table->widths[column] - width : 0;
    fprintf(table->out, "%s%*s", text, (int)padding + 2, "");
}

void columns_flush(struct columns *table)
{
    for (size_t row = 0; row < table->rows; row++) {
        for (size_t column = 0; column < COLUMN_COUNT; column++) {
            char *text = table->cells[row][column];
            print_cell(table, column, text ? text : "");
            free(text);
        }
    }
    table->rows = 0;
}
