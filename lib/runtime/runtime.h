/* The thread that drives a core with a transport, and the one mutex that guards the core.
 *
 * Other threads lock, change the core and unlock; the runtime's thread does all the sending. */
#ifndef LF_RUNTIME_RUNTIME_H
#define LF_RUNTIME_RUNTIME_H

#include "core/core.h"
#include "runtime/clock.h"
#include "util/error.h"
#include "util/fork.h"

#include <pthread.h>
#include <semaphore.h>

typedef int (*transport_opener)(const struct transport_options *options, struct transport **out);

/* What it points to outlives the runtime. */
struct runtime_options {
    struct core_options core; /* the runtime adds the transport, the seed and what opening needs */
    struct transport_options transport;
    transport_opener open;
    transport_opener fall_back; /* for a cluster that `open` cannot speak to; or NULL */
};

/* The result of a blocking call. Its thread needs neither the mutex nor a handle to take it. */
struct completion {
    struct runtime *runtime;
    struct list link;
    sem_t woken;
    int code;
    char error[ERROR_TEXT_MAX];
};

struct runtime {
    const char *transport_name;

    /* Private to this folder. */
    struct core *core;
    struct fork_detector fork_detector;
    struct runtime_options options;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct list finished; /* completions to wake, once the mutex is free */
    struct completion *opener;
    bool asleep;
    bool wake_due;
    pthread_mutex_t transport_mutex; /* keeps a wake-up apart from the transport's end */
    struct transport *transport;
};

/* A failure has its cause recorded. Clear the runtime afterwards in either case. */
int lfi_runtime_init(struct runtime *runtime);
void lfi_runtime_clear(struct runtime *runtime);

/* A forked child has no such thread, and may have inherited the mutex locked. */
static inline bool runtime_forked(const struct runtime *runtime)
{
    return has_forked(&runtime->fork_detector);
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
void lfi_runtime_wake(struct runtime *runtime);

/* Waits for a broadcast. False once the deadline has passed. */
bool lfi_runtime_await(struct runtime *runtime, int64_t deadline);
void lfi_runtime_broadcast(struct runtime *runtime);

void lfi_completion_init(struct completion *completion, struct runtime *runtime);

/* Unlocks, and gives the result with its cause recorded. */
int lfi_completion_wait(struct completion *completion);

/* `error` is read only if there is a code. */
void lfi_completion_finish(struct completion *completion, int code, const char *error);

/* ---- Between runtime.c and driver.c ---- */

void *lfi_runtime_drive(void *argument);

#endif
