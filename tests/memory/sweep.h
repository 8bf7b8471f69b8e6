/*
 * A scenario is run again and again, with each of its allocations failing in turn. A call may
 * then fail, if it says that memory was short; it is repeated, and the scenario must end as usual.
 */
#ifndef TESTS_MEMORY_SWEEP_H
#define TESTS_MEMORY_SWEEP_H

#include "allocator.h"
#include "harness/harness.h"
#include "leasefence.h"

/* What a scenario finds ready. It leaves no key under `name`, and no handle but the clients. */
struct sweep_fixture {
    const struct cluster *cluster;
    const struct cluster *secure_cluster; /* with TLS and a login */
    const char *name;                     /* a lock of its own */
    const char *second;                   /* another, that starts with `name` */
    const char *key;                      /* a key of its own, likewise */
    lf_config *config;
    lf_client *client; /* a scenario that closes one sets it to NULL */
    lf_client *rival;
};

/* Check's assertions allocate, so scenarios use these. */
#define EXPECT(condition) ((condition) ? (void)0 : sweep_fail(__FILE__, __LINE__, #condition, ""))
_Noreturn void sweep_fail(const char *file, int line, const char *what, const char *error);

/* Repeats the call until it gives that result. */
#define PERSIST_UNTIL(result, call)                                                                \
    for (int persist_code; (persist_code = (call)) != (result);)                                   \
    sweep_excuse(__FILE__, __LINE__, #call, persist_code, lf_last_error())
#define PERSIST(call) PERSIST_UNTIL(0, call)

/* Accepts an error only if it names the shortage, and one failed allocation accounts for it. */
void sweep_excuse(const char *file, int line, const char *what, int code, const char *error);

/* What a handle's callback has been told. */
struct inbox {
    bool seen[64]; /* by type */
    int64_t token;
    int code; /* of the latest event that had one */
    char error[512];
    char value[16];
};

void note_event(const lf_event *event, void *inbox);

/* Dispatches until the inbox has that type of event, and takes it out. False for a failure in its
 * place, which is then excused. */
bool await_event(lf_client *client, struct inbox *inbox, lf_event_type type);

/* Waits until that many requests stand in the lock's queue; false if the inbox gets a failure. */
bool await_queue(const struct sweep_fixture *fixture, lf_client *client, struct inbox *inbox,
                 int length);

lf_lock *new_lock(lf_client *client, const char *name);
lf_lock *hold_lock(lf_client *client, const char *name);

/* locks.c */
void scenario_exclusive(struct sweep_fixture *fixture);
void scenario_handover(struct sweep_fixture *fixture);
void scenario_giving_up(struct sweep_fixture *fixture);
void scenario_shared_and_counted(struct sweep_fixture *fixture);
void scenario_several_names_and_reentry(struct sweep_fixture *fixture);
void scenario_renewal_and_loss(struct sweep_fixture *fixture);
void scenario_close(struct sweep_fixture *fixture);

/* others.c */
void scenario_open(struct sweep_fixture *fixture);
void scenario_reap(struct sweep_fixture *fixture);
void scenario_election(struct sweep_fixture *fixture);
void scenario_observer(struct sweep_fixture *fixture);
void scenario_fenced_keys(struct sweep_fixture *fixture);
void scenario_state(struct sweep_fixture *fixture);
void scenario_operator(struct sweep_fixture *fixture);

/* guards.c; these have no fixture, but a new current directory */
void scenario_file_guard(void);
void scenario_gate(void);

#endif
