/* The thread that drives a core with a transport, and the one mutex that guards the core.
 *
 * Other threads lock, change the core and unlock; the runtime's thread does all the sending. */
#ifndef LF_RUNTIME_RUNTIME_H
#define LF_RUNTIME_RUNTIME_H

#include "core/core.h"
#include "runtime/clock.h"
#include "util/error.h"

#include <pthread.h>
#include <semaphore.h>

typedef int (*transport_opener)(const struct transport_options *options, struct transport **out);

/* What it points to outlives the runtime. */
struct runtime_options {
    struct core_options core; /* the runtime adds the transport, the seed and what opening needs */
    struct transport_options transport;
    transport_opener open;
    transport_opener fall_back; /* for a cluster that only speaks gRPC; or NULL */
};

/* A thread that sleeps until one result, and needs neither the mutex nor a handle to take it. */
struct sleeper {
    struct list link;
    sem_t woken;
    int code;
    char error[ERROR_TEXT_MAX];
};

struct runtime {
    struct core *core;
    const char *transport_name;

    /* Private. */
    bool *is_parent; /* on a page that the kernel zeroes in a forked child */
    struct runtime_options options;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct list finished; /* sleepers to wake, once the mutex is free */
    struct sleeper *opener;
    bool asleep;
    bool nudged;
    pthread_mutex_t transport_mutex; /* keeps a wake-up apart from the transport's end */
    struct transport *transport;
};

void lfi_runtime_init(struct runtime *runtime);
void lfi_runtime_clear(struct runtime *runtime);

/* Ties the runtime to this process, before it is opened. A failure has its cause recorded. */
int lfi_runtime_mark_parent(struct runtime *runtime);

/* A forked child has no such thread, and may have inherited the mutex locked. */
static inline bool runtime_forked(const struct runtime *runtime)
{
    return !*runtime->is_parent;
}

static inline int runtime_check_parent(const struct runtime *runtime)
{
    return runtime_forked(runtime)
               ? FAIL(LF_EFORKED, "the handle belongs to the parent process: open a new client")
               : 0;
}

/* Returns once a member has answered, or with the cause recorded and the thread gone. */
int lfi_runtime_open(struct runtime *runtime, const struct runtime_options *options);

/* Returns once the core has ended and the thread is gone. The core can still be read. */
void lfi_runtime_close(struct runtime *runtime);

/* Also tells the core the time. */
void lfi_runtime_lock(struct runtime *runtime);
void lfi_runtime_unlock(struct runtime *runtime);

/* ---- With the mutex held ---- */

void lfi_runtime_tell_time(struct runtime *runtime);

/* The core was changed, and must run. */
void lfi_runtime_nudge(struct runtime *runtime);

/* Waits for an announcement. False once the deadline has passed. */
bool lfi_runtime_await(struct runtime *runtime, int64_t deadline);
void lfi_runtime_announce(struct runtime *runtime);

void lfi_sleeper_init(struct sleeper *sleeper);

/* Unlocks, and gives the result with its cause recorded. */
int lfi_runtime_sleep(struct runtime *runtime, struct sleeper *sleeper);

/* `error` is read only if there is a code. */
void lfi_runtime_finish(struct runtime *runtime, struct sleeper *sleeper, int code,
                        const char *error);

/* ---- Between runtime.c and driver.c ---- */

void *lfi_runtime_drive(void *argument);

#endif
