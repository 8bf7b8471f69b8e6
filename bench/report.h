/* The results, as Markdown on standard output. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

/* Starts a table. The lists end with NULL. */
void report_table(const char *title, const char *const *heads);
void report_row(const char *const *cells);

#endif
