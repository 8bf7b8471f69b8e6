/* How other threads meet the runtime's. */
#include "runtime/runtime.h"

#include "runtime/thread.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

/* The condition's clock stops in a suspend, so a long wait looks at ours this often. */
#define AWAIT_MAX SECOND

void lfi_runtime_init(struct runtime *runtime)
{
    *runtime = (struct runtime){0};
    list_init(&runtime->finished);
    pthread_mutex_init(&runtime->mutex, NULL);
    pthread_mutex_init(&runtime->transport_mutex, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&runtime->changed, &attributes);
    pthread_condattr_destroy(&attributes);
}

void lfi_runtime_clear(struct runtime *runtime)
{
    lfi_core_free(runtime->core);
    pthread_cond_destroy(&runtime->changed);
    pthread_mutex_destroy(&runtime->transport_mutex);
    pthread_mutex_destroy(&runtime->mutex);
    if (runtime->is_parent) {
        munmap(runtime->is_parent, sizeof(bool));
    }
}

/* Unlike a pid, the page costs no system call to check; unlike a fork handler, it is not global. */
int lfi_runtime_mark_parent(struct runtime *runtime)
{
    void *page =
        mmap(NULL, sizeof(bool), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    runtime->is_parent = page;
    *runtime->is_parent = true;
    if (madvise(page, sizeof(bool), MADV_WIPEONFORK) != 0) {
        return FAIL(LF_EINVAL, "leasefence needs Linux 4.14 or later: MADV_WIPEONFORK: %s",
                    strerror(errno));
    }
    return 0;
}

int lfi_runtime_open(struct runtime *runtime, const struct runtime_options *options)
{
    struct sleeper opener;
    lfi_sleeper_init(&opener);
    runtime->options = *options;
    runtime->opener = &opener;
    int code = lfi_thread_start(&runtime->thread, "leasefence", lfi_runtime_drive, runtime);
    if (code == 0) {
        lfi_runtime_lock(runtime);
        code = lfi_runtime_sleep(runtime, &opener);
        if (code != 0) {
            pthread_join(runtime->thread, NULL);
        }
    }
    runtime->opener = NULL;
    return code;
}

void lfi_runtime_close(struct runtime *runtime)
{
    lfi_runtime_lock(runtime);
    lfi_core_close(runtime->core);
    lfi_runtime_nudge(runtime);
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
    const bool nudged = runtime->nudged;
    runtime->nudged = false;
    struct list finished;
    list_init(&finished);
    for (struct list *link; (link = list_pop(&runtime->finished));) {
        list_append(&finished, link);
    }
    if (nudged) {
        pthread_mutex_lock(&runtime->transport_mutex);
    }
    pthread_mutex_unlock(&runtime->mutex);

    if (nudged) {
        const int cancellation = defer_cancellation();
        runtime->transport->wake(runtime->transport);
        pthread_mutex_unlock(&runtime->transport_mutex);
        restore_cancellation(cancellation);
    }
    for (struct list *link; (link = list_pop(&finished));) {
        sem_post(&CONTAINER_OF(link, struct sleeper, link)->woken);
    }
}

void lfi_runtime_nudge(struct runtime *runtime)
{
    runtime->nudged |= runtime->asleep;
    runtime->asleep = false;
}

bool lfi_runtime_await(struct runtime *runtime, int64_t deadline)
{
    if (runtime->nudged || !list_empty(&runtime->finished)) {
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

void lfi_runtime_announce(struct runtime *runtime)
{
    pthread_cond_broadcast(&runtime->changed);
}

void lfi_sleeper_init(struct sleeper *sleeper)
{
    list_init(&sleeper->link);
    sem_init(&sleeper->woken, 0, 0);
}

int lfi_runtime_sleep(struct runtime *runtime, struct sleeper *sleeper)
{
    const int cancellation = defer_cancellation();
    lfi_runtime_unlock(runtime);
    while (sem_wait(&sleeper->woken) != 0) {
        /* A signal handler has run. */
    }
    sem_destroy(&sleeper->woken);
    restore_cancellation(cancellation);
    return sleeper->code == 0 ? 0 : FAIL(sleeper->code, "%s", sleeper->error);
}

void lfi_runtime_finish(struct runtime *runtime, struct sleeper *sleeper, int code,
                        const char *error)
{
    sleeper->code = code;
    if (code != 0) {
        snprintf(sleeper->error, sizeof sleeper->error, "%s", error);
    }
    list_append(&runtime->finished, &sleeper->link);
}
