/* The record of a run: one file, to which every process appends a line for each event. */
#ifndef FAULTS_HISTORY_H
#define FAULTS_HISTORY_H

#include <stddef.h>
#include <stdint.h>

#define WORKERS 4
#define LONG_LIVED_WORKERS 2 /* the first ones, which no fault kills */
#define MEMBERS 3
#define TTL_MS INT64_C(2000)

/* Workers count from 0, then come the members, and last the run itself. */
#define ACTOR_MEMBER(index) (WORKERS + (index))
#define ACTOR_RUN (WORKERS + MEMBERS)
extern const char *const actor_names[ACTOR_RUN + 1];

/* Each store has a lock of its name. */
enum store_id {
    STORE_FILE,
    STORE_TABLE,
    STORES,
    STORE_NONE = STORES
};
extern const char *const store_names[STORES + 1];

enum history_event_kind {
    EVENT_BEGIN,       /* the note describes the run */
    EVENT_HOLDS,       /* the library says that `token` holds until `until_ms` */
    EVENT_RELEASE,     /* the worker is about to give up `token` */
    EVENT_TRY,         /* it is about to replace `previous`, which it read, by `value` */
    EVENT_WRITTEN,     /* the store acknowledged `value` */
    EVENT_REFUSED,     /* the guard refused `value`, or with a `value` of 0 a claim or a read */
    EVENT_UNKNOWN,     /* the connection ended without an answer about `value` */
    EVENT_SAMPLE,      /* `gauges` */
    EVENT_ERROR,       /* the note tells of something that must not happen */
    EVENT_FAULT,       /* the note names the fault of the actor */
    EVENT_HEAL,        /* that is over */
    EVENT_LINK_FAULT,  /* the note names the fault of the actor's client links */
    EVENT_LINK_HEAL,   /* that is over */
    EVENT_FAULT_PHASE, /* faults begin */
    EVENT_RECOVERY,    /* all faults are healed */
    EVENT_FINAL,       /* the store's `value` after the last worker has ended */
    EVENT_KINDS
};

enum gauge {
    GAUGE_RESIDENT_KB,
    GAUGE_HEAP_KB,
    GAUGE_DESCRIPTORS,
    GAUGES
};

struct history_event {
    int64_t at_ms; /* CLOCK_BOOTTIME */
    int actor;
    enum history_event_kind kind;
    enum store_id store;
    union {
        struct {
            int64_t token;
            union {
                int64_t until_ms;
                int64_t value; /* no two writes have the same; a store starts with 0 */
            };
            int64_t previous;
        };
        int64_t gauges[GAUGES];
    };
    const char *note; /* may be NULL when it is recorded */
};

struct fault_history {
    struct history_event *events; /* in the order in which they were appended */
    size_t count;
};

/* Opens the file that this process records to. */
void history_open(const char *path);

/* Appends an event, from any thread. A time of 0 means now. */
void history_record(struct history_event event);
void history_note(int actor, enum history_event_kind kind, const char *note);

/* The byte after the last line that this process has appended. */
long history_offset(void);

/* Reads the whole lines from that byte on. A malformed one ends the process. */
struct fault_history history_read(const char *path, long offset);
void history_free(struct fault_history *history);

#endif
