/* The thread that drives a core with a transport, and the one mutex that guards the core.
 *
 * Other threads lock, change the core and unlock; the runtime's thread does all the sending. */
#ifndef LF_RUNTIME_RUNTIME_H
#define LF_RUNTIME_RUNTIME_H

#include "core/core.h"
#include "runtime/clock.h"
#include "runtime/conn_settings.h"
#include "runtime/lease_file.h"
#include "runtime/liveness.h"
#include "util/error.h"
#include "util/fork.h"

#include <pthread.h>
#include <semaphore.h>

typedef int (*transport_opener)(const struct transport_options *options, struct transport **out);

struct runtime_options {
    int64_t ttl_s;
    int64_t connect_timeout;
    struct log_sink log;
    transport_opener openers[2]; /* the second is for a cluster that the first cannot speak to */
    const struct lease_file *lease_file; /* or NULL; borrowed until the close */
    struct lease_record abandoned;       /* by that file's last client */

    /* Adds the endpoint that a member advertises, if it is sound, new and safe to use. */
    void (*add_advertised)(struct conn_settings *merged, const struct conn_settings *given,
                           struct bytes url);
};

/* The result of a blocking call. Its thread needs neither the mutex nor a handle to take it. */
struct completion {
    struct runtime *runtime;
    struct list link;
    sem_t woken;
    int code;
    char error[ERROR_TEXT_MAX];
};

/* The thread waits between two turns while another thread forks. */
enum fork_pause {
    FORK_PAUSE_NONE,
    FORK_PAUSE_OFFERED,
    FORK_PAUSE_TAKEN,
};

struct runtime {
    const char *_Atomic transport_name;

    /* Private to this folder. */
    struct core *core;
    struct fork_detector fork_detector;
    struct liveness *liveness; /* of the thread */
    struct runtime_options options;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct list finished; /* completions to wake, once the mutex is free */
    struct completion *starter;
    struct conn_settings *given;
    bool settings_changed;
    bool awaits_etcd; /* a thread is in lfi_runtime_await_etcd */
    size_t forks_waiting;
    enum fork_pause fork_pause;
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

/* For a forked child: whether the parent has died or closed the client. */
static inline bool runtime_ended_in_parent(const struct runtime *runtime)
{
    return lfi_liveness_ended(runtime->liveness);
}

static inline int runtime_check_parent(const struct runtime *runtime)
{
    return runtime_forked(runtime)
               ? FAIL(LF_EFORKED, "the handle belongs to the parent process: open a new client")
               : 0;
}

/* Starts the thread, and copies the settings. After a failure the cause is recorded, and the thread
 * is gone. */
int lfi_runtime_start(struct runtime *runtime, const struct runtime_options *options,
                      const struct conn_settings *settings);

/* Returns once a member has answered, or within connect-timeout with the cause recorded. */
int lfi_runtime_await_etcd(struct runtime *runtime);

/* From any thread, while unlocked: copies the settings, and has the client switch to them. The
 * lease and every hold are kept. Gives 0, or LF_ENOMEM with the cause recorded. */
int lfi_runtime_reconfigure(struct runtime *runtime, const struct conn_settings *settings);

/* While unlocked: forks at a moment when the thread holds no lock of any library. Gives what fork
 * gives, or a code with the cause recorded. */
int lfi_runtime_fork(struct runtime *runtime);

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
