/* The results, as Markdown on standard output. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

/* Starts a table. The lists end with NULL. */
void report_table(const char *title, const char *const *heads);
void report_row(const char *const *cells);

enum bound {
    AT_LEAST,
    ABOVE,
    AT_MOST,
    BELOW
};

/* Notes a target, for report_targets. The unit starts with its space. */
void report_target(const char *what, double measured, enum bound bound, double limit,
                   const char *unit);
void report_targets(void);

#endif
