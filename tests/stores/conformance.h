/* The rules that every guard obeys, as one suite, and what a store supplies to run it. */
#ifndef STORES_CONFORMANCE_H
#define STORES_CONFORMANCE_H

#include <stdbool.h>
#include <stdint.h>

#define CELLS_MAX 16

/* A holder's view: its lock guards one cell, a number that starts at 0. */
struct guarded_hold {
    const char *lock;
    int cell;
    int64_t token;
};

/* What came of a guarded call: NULL if it passed, or else the text of the refusal. */
typedef const char *refusal;

/* Threads call these side by side, each with a connection of its own. Any failure but the guard's
 * refusal ends the test. */
struct guarded_store {
    const char *name;
    int variant;                /* for `start` */
    bool constant_messages;     /* a refusal cannot quote the lock or the tokens */
    bool names_must_be_utf8;    /* the store rejects other text */
    bool frozen_writer_blocks;  /* a claim waits for it, and cannot cut it off */
    bool one_process;           /* writers are threads, which cannot be killed */
    void (*start)(int variant); /* an empty store with its guard, for one test */
    void (*stop)(void);         /* may be NULL */
    void (*restart)(void);      /* as abruptly as it can; no connection is open */
    void *(*connect)(void);     /* NULL, with `disconnect`, if the store has no connections */
    void (*disconnect)(void *connection);
    refusal (*claim)(void *connection, struct guarded_hold hold);
    refusal (*read)(void *connection, struct guarded_hold hold, int64_t *value);
    refusal (*write)(void *connection, struct guarded_hold hold, int64_t value);
    void (*write_unguarded)(void *connection, struct guarded_hold hold, int64_t value);

    /* A write in two halves. The first stops as late as it can, and the second says whether the
     * write has landed. The connection is closed afterwards. */
    void (*begin_write)(void *connection, struct guarded_hold hold, int64_t value);
    bool (*end_write)(void *connection);

    /* A store with marks takes any number as a token. */
    int64_t (*mark)(void *connection, struct guarded_hold hold); /* 0 if there is none */
    int64_t (*highest)(void *connection);
    void (*damage)(struct guarded_hold hold); /* spoils the mark behind the guard's back */
    void (*reset)(void *connection, struct guarded_hold hold);

    /* One without them needs a real hold, which this takes away from the present holder. */
    int64_t (*take_over)(const char *lock);
};

/* Adds a test case that runs the suite on that store. */
void conformance_add(struct guarded_store added);

#endif
