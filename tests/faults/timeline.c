#include "timeline.h"

#include "harness/support.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define ROW_MS INT64_C(60000)
#define TICK_MS 5000

/* In pixels. A lane has the actor's own faults behind its holds, and its links' faults below. */
enum {
    LEFT = 70,
    PLOT_WIDTH = 1320,
    WIDTH = LEFT + PLOT_WIDTH + 50,
    TOP = 66,
    AXIS_HEIGHT = 16,
    BODY_HEIGHT = 22,
    LINK_HEIGHT = 10,
    LANE_HEIGHT = BODY_HEIGHT + LINK_HEIGHT + 2,
    HOLD_HEIGHT = 5,
    ROW_HEIGHT = AXIS_HEIGHT + ACTOR_RUN * LANE_HEIGHT + 14
};

static const char style[] = "text{font:11px sans-serif;fill:#222}"
                            ".title{font-size:14px;font-weight:bold}.note{font-size:9px}"
                            ".lane{fill:#f4f4f4}.tick{fill:#ccc}.recovery{fill:#9fd6a5}"
                            ".file{fill:#1f5fbf}.table{fill:#12805c}"
                            ".fault{fill:#f7d08a}.link{fill:#d9c6ee}"
                            ".refused{fill:#111;stroke:#fff}"
                            ".lost{fill:none;stroke:#e01010;stroke-width:3}";

/* One row of the picture. */
struct timeline_row {
    FILE *out;
    const struct analysis *analysis;
    int64_t begin_ms;
    int64_t span_ms;
    int top;
};

static void put_text(FILE *out, const char *class, double x, int y, const char *text)
{
    fprintf(out, "<text class='%s' x='%.1f' y='%d'>", class, x, y);
    for (; *text; text++) {
        if (strchr("<>&", *text)) {
            fprintf(out, "&#%d;", *text);
        } else {
            fputc(*text >= ' ' && *text <= '~' ? *text : '?', out);
        }
    }
    fputs("</text>\n", out);
}

static void put_box(FILE *out, const char *class, double x, int y, double width, int height)
{
    fprintf(out, "<rect class='%s' x='%.1f' y='%d' width='%.1f' height='%d'/>\n", class, x, y,
            width, height);
}

static void put_refusal(FILE *out, double x, int y)
{
    fprintf(out, "<path class='refused' d='M%.1f %dl7 7-7 7-7-7z'/>\n", x, y - 7);
}

static void put_loss(FILE *out, double x, int y)
{
    fprintf(out, "<path class='lost' d='M%.1f %dm-6-6l12 12m0-12l-12 12'/>\n", x, y);
}

static bool shows(const struct timeline_row *row, int64_t at_ms)
{
    return at_ms >= row->begin_ms && at_ms < row->begin_ms + row->span_ms;
}

static double x_of(const struct timeline_row *row, int64_t at_ms)
{
    const double share = (double)(at_ms - row->begin_ms) / (double)row->span_ms;
    return LEFT + PLOT_WIDTH * (share < 0 ? 0 : share > 1 ? 1 : share);
}

static int lane_top(const struct timeline_row *row, int actor)
{
    return row->top + AXIS_HEIGHT + actor * LANE_HEIGHT;
}

static int hold_top(const struct timeline_row *row, const struct history_event *event)
{
    return lane_top(row, event->actor) + BODY_HEIGHT -
           (STORES - (int)event->store) * (HOLD_HEIGHT + 1);
}

/* Draws the part of a time span that falls in the row, and says whether there is one. */
static bool draw_span(const struct timeline_row *row, const char *class, int64_t from_ms,
                      int64_t to_ms, int y, int height)
{
    const double width = x_of(row, to_ms) - x_of(row, from_ms);
    if (width > 0) {
        put_box(row->out, class, x_of(row, from_ms), y, width < 1 ? 1 : width, height);
    }
    return width > 0;
}

static void draw_frame(const struct timeline_row *row)
{
    for (int actor = 0; actor < ACTOR_RUN; actor++) {
        put_text(row->out, "", 8, lane_top(row, actor) + 19, actor_names[actor]);
        put_box(row->out, "lane", LEFT, lane_top(row, actor), PLOT_WIDTH, LANE_HEIGHT - 2);
    }
    for (int64_t at_ms = row->begin_ms; shows(row, at_ms); at_ms += TICK_MS) {
        const int64_t second = (at_ms - row->analysis->begin_ms) / 1000;
        put_box(row->out, "tick", x_of(row, at_ms), row->top, 1, ROW_HEIGHT - 16);
        put_text(row->out, "", x_of(row, at_ms) + 3, row->top + 9,
                 format_text("%" PRId64 " s", second));
    }
}

static void draw_recoveries(const struct timeline_row *row)
{
    const struct fault_history *history = &row->analysis->history;
    const struct history_event *recovery = NULL;
    for (size_t i = 0; i < history->count; i++) {
        const struct history_event *event = &history->events[i];
        if (event->kind == EVENT_RECOVERY) {
            recovery = event;
        } else if (recovery && (event->kind == EVENT_FAULT_PHASE || event->kind == EVENT_FINAL)) {
            draw_span(row, "recovery", recovery->at_ms, event->at_ms, row->top + AXIS_HEIGHT - 5,
                      4);
            recovery = NULL;
        }
    }
}

static void draw_faults(const struct timeline_row *row)
{
    for (size_t i = 0; i < row->analysis->fault_count; i++) {
        const struct fault_span *fault = &row->analysis->faults[i];
        const struct history_event *onset = fault->onset;
        const bool on_link = onset->kind == EVENT_LINK_FAULT;
        const int y = lane_top(row, onset->actor) + (on_link ? BODY_HEIGHT : 0);
        if (draw_span(row, on_link ? "link" : "fault", onset->at_ms, fault->end_ms, y,
                      on_link ? LINK_HEIGHT : BODY_HEIGHT)) {
            put_text(row->out, "note", x_of(row, onset->at_ms) + 1, y + 8, onset->note);
        }
    }
}

static void draw_work(const struct timeline_row *row)
{
    const struct analysis *analysis = row->analysis;
    for (size_t i = 0; i < analysis->hold_count; i++) {
        const struct history_event *first = analysis->holds[i].first;
        draw_span(row, store_names[first->store], first->at_ms, analysis->holds[i].end_ms,
                  hold_top(row, first), HOLD_HEIGHT);
    }
    for (size_t i = 0; i < analysis->write_count; i++) {
        const struct history_event *result = analysis->writes[i].result;
        if (!result || !shows(row, result->at_ms)) {
            continue;
        }
        const int y = hold_top(row, result) + HOLD_HEIGHT / 2;
        if (result->kind == EVENT_REFUSED) {
            put_refusal(row->out, x_of(row, result->at_ms), y);
        } else if (analysis_is_lost(analysis, &analysis->writes[i])) {
            put_loss(row->out, x_of(row, result->at_ms), y);
        }
    }
}

static void draw_legend(FILE *out)
{
    static const char *const boxes[][2] = {{"file", "holds the file's lock"},
                                           {"table", "holds the table's lock"},
                                           {"fault", "fault on the process"},
                                           {"link", "fault on its client links"},
                                           {"recovery", "recovery"}};
    const int step = 175;
    int x = LEFT;
    put_refusal(out, x + 8, 43);
    put_text(out, "", x + 22, 47, "write refused");
    x += step;
    put_loss(out, x + 8, 43);
    put_text(out, "", x + 22, 47, "acknowledged write lost");
    for (size_t i = 0; i < sizeof boxes / sizeof *boxes; i++) {
        x += step;
        put_box(out, boxes[i][0], x, 38, 16, 10);
        put_text(out, "", x + 22, 47, boxes[i][1]);
    }
}

void timeline_draw(const struct analysis *analysis, const char *path)
{
    FILE *out = fopen(path, "we");
    if (!out) {
        harness_fail("cannot write %s: %s", path, strerror(errno));
    }
    const int64_t length_ms =
        analysis->end_ms > analysis->begin_ms ? analysis->end_ms - analysis->begin_ms : 1;
    const int rows = (int)((length_ms + ROW_MS - 1) / ROW_MS);
    const int height = TOP + rows * ROW_HEIGHT;
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d'>\n"
            "<style>%s</style>\n<rect width='100%%' height='100%%' fill='#fff'/>\n",
            WIDTH, height, WIDTH, height, style);
    put_text(out, "title", LEFT, 22, analysis->title);
    draw_legend(out);
    for (int i = 0; i < rows; i++) {
        const struct timeline_row row = {.out = out,
                                         .analysis = analysis,
                                         .begin_ms = analysis->begin_ms + i * ROW_MS,
                                         .span_ms = rows > 1 ? ROW_MS : length_ms,
                                         .top = TOP + i * ROW_HEIGHT};
        draw_frame(&row);
        draw_recoveries(&row);
        draw_faults(&row);
        draw_work(&row);
    }
    fputs("</svg>\n", out);
    if (ferror(out) | fclose(out)) {
        harness_fail("cannot write %s", path);
    }
}
