#include "library-table.h"

#include "harness/support.h"
#include "report.h"

void report_texts(const char *title, const struct text_row *rows, size_t count)
{
    int shown[LIBRARIES];
    int columns = 0;
    const char *heads[LIBRARIES + 2] = {""};
    for (int library = 0; library < LIBRARIES; library++) {
        size_t row = 0;
        while (row < count && !rows[row].of[library]) {
            row++;
        }
        if (row < count) {
            shown[columns++] = library;
            heads[columns] = libraries[library].title;
        }
    }
    if (columns > 0) {
        report_table(title, heads);
    }
    for (size_t row = 0; row < count; row++) {
        const char *cells[LIBRARIES + 2] = {rows[row].title};
        bool filled = false;
        for (int column = 0; column < columns; column++) {
            const char *text = rows[row].of[shown[column]];
            filled = filled || text;
            cells[column + 1] = text ? text : "-";
        }
        if (filled) {
            report_row(cells);
        }
    }
}

void report_figures(const char *title, struct figure_row *rows, size_t count)
{
    struct text_row *texts = harness_alloc(count * sizeof *texts);
    for (size_t row = 0; row < count; row++) {
        texts[row].title = rows[row].title;
        for (int library = 0; library < LIBRARIES; library++) {
            struct series *series = &rows[row].of[library];
            texts[row].of[library] = series->count > 0 ? series_text(series) : NULL;
            series_free(series);
        }
    }
    report_texts(title, texts, count);
}
