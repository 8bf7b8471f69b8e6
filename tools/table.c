#include "table.h"

#include "escape.h"

#include <stdlib.h>
#include <string.h>

/* A longer cell pushes its own row out of line, not every row. */
#define COLUMN_WIDTH_MAX 48

bool table_add(struct table *table, const char *const cells[TABLE_COLUMNS])
{
    if (table->rows == TABLE_BATCH) {
        table_flush(table);
    }
    char **row = table->cells[table->rows++];
    bool complete = true;
    for (size_t column = 0; column < TABLE_COLUMNS; column++) {
        row[column] = escape_for_terminal(cells[column], strlen(cells[column]));
        complete = complete && row[column];
        const size_t width = row[column] ? display_width(row[column]) : 0;
        if (width > table->widths[column] && width <= COLUMN_WIDTH_MAX) {
            table->widths[column] = width;
        }
    }
    return complete;
}

static void print_cell(const struct table *table, size_t column, const char *text)
{
    if (column == TABLE_COLUMNS - 1) {
        fprintf(table->out, "%s\n", text);
        return;
    }
    const size_t width = display_width(text);
    const size_t padding = width < table->widths[column] ? table->widths[column] - width : 0;
    fprintf(table->out, "%s%*s", text, (int)padding + 2, "");
}

void table_flush(struct table *table)
{
    for (size_t row = 0; row < table->rows; row++) {
        for (size_t column = 0; column < TABLE_COLUMNS; column++) {
            char *text = table->cells[row][column];
            print_cell(table, column, text ? text : "");
            free(text);
        }
    }
    table->rows = 0;
}
