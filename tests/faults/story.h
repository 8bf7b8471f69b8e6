/* A history's events, joined into the holds, writes and faults that they tell of. */
#ifndef FAULTS_STORY_H
#define FAULTS_STORY_H

#include "history.h"

#include <stdbool.h>

/* The time for which the library told a worker that it held: from the grant to the release, or to
 * the latest deadline that it gave. It is empty if the worker woke too late to ask. */
struct hold {
    const struct event *first;
    int64_t end_ms;
};

struct write {
    const struct event *attempt;
    const struct event *result; /* NULL if the worker was killed first */
    bool kept;                  /* the store's final value descends from it */
};

struct fault {
    const struct event *onset;
    int64_t end_ms;
};

struct story {
    struct history history;
    int64_t begin_ms;
    int64_t end_ms;
    const char *title;
    const struct event *finals[STORES]; /* NULL if the run was cut short */
    struct hold *holds;                 /* by store, then by token */
    size_t hold_count;
    struct write *writes; /* by value */
    size_t write_count;
    struct fault *faults;
    size_t fault_count;
};

/* The story lasts as long as the process. */
const struct story *story_read(const char *path);

/* The write of that value to that store, or NULL. */
struct write *story_write(const struct story *story, enum store store, int64_t value);

/* Acknowledged, and yet no ancestor of the final value. */
bool story_lost(const struct story *story, const struct write *write);

#endif
