/* A history's events, joined into the holds, writes and faults that they tell of. */
#ifndef FAULTS_ANALYSIS_H
#define FAULTS_ANALYSIS_H

#include "history.h"

#include <stdbool.h>

/* The time for which the library told a worker that it held: from the grant to the release, or to
 * the latest deadline that it gave. It is empty if the worker woke too late to ask. */
struct hold_span {
    const struct history_event *first;
    int64_t end_ms;
};

struct traced_write {
    const struct history_event *attempt;
    const struct history_event *result; /* NULL if the worker was killed first */
    bool kept;                          /* the store's final value descends from it */
};

struct fault_span {
    const struct history_event *onset;
    int64_t end_ms;
};

struct analysis {
    struct fault_history history;
    int64_t begin_ms;
    int64_t end_ms;
    const char *title;
    const struct history_event *finals[STORES]; /* NULL if the run was cut short */
    struct hold_span *holds;                    /* by store, then by token */
    size_t hold_count;
    struct traced_write *writes; /* by value */
    size_t write_count;
    struct fault_span *faults;
    size_t fault_count;
};

/* The analysis lasts as long as the process. */
const struct analysis *analysis_read(const char *path);

/* The write of that value to that store, or NULL. */
struct traced_write *analysis_find_write(const struct analysis *analysis, enum store_id store,
                                         int64_t value);

/* Acknowledged, and yet no ancestor of the final value. */
bool analysis_is_lost(const struct analysis *analysis, const struct traced_write *write);

#endif
