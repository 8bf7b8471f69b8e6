/* How other threads meet the runtime's. */
#include "runtime/runtime.h"

#include "runtime/thread.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

/* The condition's clock stops in a suspend, so a long wait looks at ours this often. */
#define AWAIT_MAX SECOND

int lfi_runtime_init(struct runtime *runtime)
{
    *runtime = (struct runtime){.core = NULL};
    list_init(&runtime->finished);
    pthread_mutex_init(&runtime->mutex, NULL);
    pthread_mutex_init(&runtime->transport_mutex, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&runtime->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    const int code = lfi_fork_detector_init(&runtime->fork_detector);
    return code != 0 ? code : lfi_liveness_new(&runtime->liveness);
}

void lfi_runtime_clear(struct runtime *runtime)
{
    lfi_core_free(runtime->core);
    lfi_conn_settings_free(runtime->given);
    pthread_cond_destroy(&runtime->changed);
    pthread_mutex_destroy(&runtime->transport_mutex);
    pthread_mutex_destroy(&runtime->mutex);
    lfi_liveness_free(runtime->liveness);
    lfi_fork_detector_clear(&runtime->fork_detector);
}

int lfi_runtime_start(struct runtime *runtime, const struct runtime_options *options,
                      const struct conn_settings *settings)
{
    struct completion starter;
    lfi_completion_init(&starter, runtime);
    runtime->options = *options;
    runtime->starter = &starter;
    runtime->given = lfi_conn_settings_copy(settings);
    int code = runtime->given
                   ? lfi_thread_start(&runtime->thread, "leasefence", lfi_runtime_drive, runtime)
                   : FAIL(LF_ENOMEM, "out of memory");
    if (code == 0) {
        lfi_runtime_lock(runtime);
        code = lfi_completion_wait(&starter);
        if (code != 0) {
            pthread_join(runtime->thread, NULL);
        }
    }
    runtime->starter = NULL;
    return code;
}

int lfi_runtime_await_etcd(struct runtime *runtime)
{
    /* The caller must have its answer within the timeout, clearing up included. */
    const int64_t timeout = runtime->options.connect_timeout;
    const int64_t deadline = clock_after(timeout - min64(timeout / 10, 100 * MILLISECOND));
    lfi_runtime_lock(runtime);
    const struct conn *conn = lfi_core_conn(runtime->core);
    const char *error = NULL;
    char report[ERROR_TEXT_MAX];
    int code = 0;
    runtime->awaits_etcd = true;
    while (!lfi_conn_ready(conn) && (code = lfi_core_obstacle(runtime->core, &error)) == 0) {
        if (!lfi_runtime_await(runtime, deadline)) {
            code = LF_EUNAVAILABLE;
            error = lfi_conn_report(conn, "cannot reach etcd", report, sizeof report);
            break;
        }
    }
    runtime->awaits_etcd = false;
    code = code != 0 ? FAIL(code, "%s", error) : 0;
    lfi_runtime_unlock(runtime);
    return code;
}

int lfi_runtime_reconfigure(struct runtime *runtime, const struct conn_settings *settings)
{
    struct conn_settings *copy = lfi_conn_settings_copy(settings);
    if (!copy) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    lfi_runtime_lock(runtime);
    struct conn_settings *old = runtime->given;
    runtime->given = copy;
    runtime->settings_changed = true;
    lfi_runtime_wake(runtime);
    lfi_runtime_unlock(runtime);
    lfi_conn_settings_free(old);
    return 0;
}

/* False if the thread has ended instead. */
static bool take_fork_pause(struct runtime *runtime)
{
    lfi_runtime_lock(runtime);
    runtime->forks_waiting++;
    lfi_runtime_wake(runtime);
    while (runtime->fork_pause != FORK_PAUSE_OFFERED &&
           lfi_core_phase(runtime->core) != CORE_ENDED) {
        lfi_runtime_await(runtime, NEVER);
    }
    runtime->forks_waiting--;
    const bool offered = runtime->fork_pause == FORK_PAUSE_OFFERED;
    if (offered) {
        runtime->fork_pause = FORK_PAUSE_TAKEN;
    }
    lfi_runtime_unlock(runtime);
    return offered;
}

int lfi_runtime_fork(struct runtime *runtime)
{
    if (!take_fork_pause(runtime)) {
        return FAIL(LF_ECANCELED, "the client is closed");
    }
    const pid_t pid = fork();
    if (pid == 0) {
        return 0;
    }
    const int result = pid > 0 ? pid : FAIL(LF_ENOMEM, "cannot fork: %s", strerror(errno));
    lfi_runtime_lock(runtime);
    runtime->fork_pause = FORK_PAUSE_NONE;
    lfi_runtime_broadcast(runtime);
    lfi_runtime_unlock(runtime);
    return result;
}

void lfi_runtime_close(struct runtime *runtime)
{
    lfi_runtime_lock(runtime);
    lfi_core_close(runtime->core);
    lfi_runtime_wake(runtime);
    lfi_runtime_unlock(runtime);
    pthread_join(runtime->thread, NULL);
}

void lfi_runtime_tell_time(struct runtime *runtime)
{
    if (runtime->core) {
        lfi_core_set_time(runtime->core, clock_now());
    }
}

void lfi_runtime_lock(struct runtime *runtime)
{
    pthread_mutex_lock(&runtime->mutex);
    lfi_runtime_tell_time(runtime);
}

/* Wakes others only after the unlock, or they would run straight into the mutex. */
void lfi_runtime_unlock(struct runtime *runtime)
{
    const bool wake_due = runtime->wake_due;
    runtime->wake_due = false;
    struct list finished;
    list_init(&finished);
    list_move_all(&finished, &runtime->finished);
    if (wake_due) {
        pthread_mutex_lock(&runtime->transport_mutex);
    }
    pthread_mutex_unlock(&runtime->mutex);

    if (wake_due) {
        const int cancellation = defer_cancellation();
        runtime->transport->wake(runtime->transport);
        pthread_mutex_unlock(&runtime->transport_mutex);
        restore_cancellation(cancellation);
    }
    for (struct list *link; (link = list_pop(&finished));) {
        sem_post(&CONTAINER_OF(link, struct completion, link)->woken);
    }
}

void lfi_runtime_wake(struct runtime *runtime)
{
    runtime->wake_due |= runtime->asleep;
    runtime->asleep = false;
}

bool lfi_runtime_await(struct runtime *runtime, int64_t deadline)
{
    if (runtime->wake_due || !list_empty(&runtime->finished)) {
        lfi_runtime_unlock(runtime);
        lfi_runtime_lock(runtime);
        return true;
    }
    const int64_t left = deadline - clock_now();
    if (left <= 0) {
        return false;
    }
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t due = now.tv_sec * SECOND + now.tv_nsec + min64(left, AWAIT_MAX);
    const struct timespec until = {.tv_sec = (time_t)(due / SECOND),
                                   .tv_nsec = (long)(due % SECOND)};
    const int cancellation = defer_cancellation();
    pthread_cond_timedwait(&runtime->changed, &runtime->mutex, &until);
    restore_cancellation(cancellation);
    lfi_runtime_tell_time(runtime);
    return true;
}

void lfi_runtime_broadcast(struct runtime *runtime)
{
    pthread_cond_broadcast(&runtime->changed);
}

void lfi_completion_init(struct completion *completion, struct runtime *runtime)
{
    completion->runtime = runtime;
    list_init(&completion->link);
    sem_init(&completion->woken, 0, 0);
}

int lfi_completion_wait(struct completion *completion)
{
    const int cancellation = defer_cancellation();
    lfi_runtime_unlock(completion->runtime);
    while (sem_wait(&completion->woken) != 0) {
        /* A signal handler has run. */
    }
    sem_destroy(&completion->woken);
    restore_cancellation(cancellation);
    return completion->code == 0 ? 0 : FAIL(completion->code, "%s", completion->error);
}

void lfi_completion_finish(struct completion *completion, int code, const char *error)
{
    completion->code = code;
    if (code != 0) {
        snprintf(completion->error, sizeof completion->error, "%s", error);
    }
    list_append(&completion->runtime->finished, &completion->link);
}
