/* It compares contents, read by path. So it notices every way to replace a file, swapped links
 * included, also where times are coarse or inotify is silent. */
#include "api/reloader.h"

#include "api/pem.h"
#include "runtime/thread.h"
#include "util/error.h"

#include <stdatomic.h>
#include <stdio.h>

#define LOOK_PERIOD_MS 500

/* A change counts once it has lasted this long: a writer may be in the middle of it. */
#define SETTLE_MS 100

#define JOIN_PATIENCE_MS 250
#define TROUBLE_MAX 512

/* The settings in force, and their files. One thread at a time owns it. */
struct followed {
    struct conn_settings *settings;
    char *paths[CREDENTIAL_COUNT];
    char *seen[CREDENTIAL_COUNT]; /* at the last look; NULL if unreadable */
    char trouble[TROUBLE_MAX];    /* why some of that is not in force */
    bool unsettled;               /* the last look found a change that is not yet judged */
};

struct reloader {
    struct runtime *runtime;
    struct telemetry telemetry;
    atomic_int references; /* the client's and the thread's */
    pthread_t thread;

    pthread_mutex_t mutex; /* never held during a read; taken before the runtime's */
    pthread_cond_t wakeup;
    struct followed *next; /* replaces the thread's */
    bool has_thread;
    bool stopped;
};

static char **text_of(struct conn_settings *settings, enum credential kind)
{
    char **const texts[CREDENTIAL_COUNT] = {&settings->cacert, &settings->cert, &settings->key,
                                            &settings->password};
    return texts[kind];
}

static void free_followed(struct followed *followed)
{
    if (!followed) {
        return;
    }
    for (enum credential kind = 0; kind < CREDENTIAL_COUNT; kind++) {
        free(followed->paths[kind]);
        secret_free(followed->seen[kind]);
    }
    lfi_conn_settings_free(followed->settings);
    free(followed);
}

/* NULL without memory. */
static struct followed *new_followed(const struct conn_settings *settings,
                                     char *const paths[CREDENTIAL_COUNT])
{
    struct followed *followed = calloc(1, sizeof *followed);
    bool whole = followed && (followed->settings = lfi_conn_settings_copy(settings));
    for (enum credential kind = 0; kind < CREDENTIAL_COUNT && whole; kind++) {
        if (paths[kind]) {
            followed->paths[kind] = strdup(paths[kind]);
            followed->seen[kind] = strdup(*text_of(followed->settings, kind));
            whole = followed->paths[kind] && followed->seen[kind];
        }
    }
    if (!whole) {
        free_followed(followed);
        return NULL;
    }
    return followed;
}

/* Gives whether the files have changed, and have then stayed as they are for one look. */
static bool look(struct followed *followed)
{
    bool changed = false;
    *followed->trouble = '\0';
    for (enum credential kind = 0; kind < CREDENTIAL_COUNT; kind++) {
        char *text = NULL;
        if (followed->paths[kind] &&
            lfi_credential_read(kind, followed->paths[kind], &text, NULL) != 0) {
            snprintf(followed->trouble, TROUBLE_MAX, "%s", lfi_error_text());
        }
        changed |= !same_text(text, followed->seen[kind]);
        secret_free(followed->seen[kind]);
        followed->seen[kind] = text;
    }
    const bool settled = followed->unsettled && !changed;
    followed->unsettled = changed;
    return settled;
}

/* The settings with each new text that is fit for use. It borrows the strings. It calls OpenSSL, so
 * it runs while locked, which keeps a fork away. */
static struct conn_settings choose(struct followed *followed)
{
    struct conn_settings chosen = *followed->settings;
    for (enum credential kind = 0; kind < CREDENTIAL_COUNT; kind++) {
        char *text = followed->seen[kind];
        if (text && kind != CREDENTIAL_PASSWORD &&
            lfi_credential_check_pem(kind, followed->paths[kind], text) != 0) {
            snprintf(followed->trouble, TROUBLE_MAX, "%s", lfi_error_text());
        } else if (text) {
            *text_of(&chosen, kind) = text;
        }
    }
    if (chosen.cert && lfi_pem_check_pair(chosen.cert, chosen.key) != 0) {
        if (!*followed->trouble) {
            snprintf(followed->trouble, TROUBLE_MAX, "%s", lfi_error_text());
        }
        chosen.cert = followed->settings->cert;
        chosen.key = followed->settings->key;
    }
    return chosen;
}

/* While locked. */
static void put_in_force(struct reloader *reloader, struct followed *followed,
                         const struct conn_settings *chosen)
{
    if (*followed->trouble) {
        lfi_log(&reloader->telemetry, LF_LOG_WARNING, NULL, 0, "keeping the old credentials: %s",
                followed->trouble);
    }
    if (lfi_conn_settings_equal(chosen, followed->settings)) {
        return;
    }
    struct conn_settings *copy = lfi_conn_settings_copy(chosen);
    if (!copy || lfi_runtime_reconfigure(reloader->runtime, copy) != 0) {
        lfi_conn_settings_free(copy);
        followed->unsettled = true; /* the next look may find memory */
        return;
    }
    lfi_conn_settings_free(followed->settings);
    followed->settings = copy;
    lfi_log(&reloader->telemetry, LF_LOG_INFO, NULL, 0, "took new credentials from their files");
}

static struct timespec after_ms(clockid_t clock, int64_t span_ms)
{
    struct timespec now;
    clock_gettime(clock, &now);
    const int64_t ns = now.tv_nsec + span_ms * MILLISECOND;
    return (struct timespec){now.tv_sec + ns / SECOND, ns % SECOND};
}

static void *follow(void *argument)
{
    struct reloader *reloader = argument;
    struct followed *followed = NULL;
    pthread_mutex_lock(&reloader->mutex);
    while (!reloader->stopped) {
        const struct timespec due =
            after_ms(CLOCK_MONOTONIC, followed && followed->unsettled ? SETTLE_MS : LOOK_PERIOD_MS);
        pthread_cond_timedwait(&reloader->wakeup, &reloader->mutex, &due);
        if (reloader->next) {
            free_followed(followed);
            followed = reloader->next;
            reloader->next = NULL;
        }
        if (reloader->stopped || !followed) {
            continue;
        }
        pthread_mutex_unlock(&reloader->mutex);
        const bool settled = look(followed);
        pthread_mutex_lock(&reloader->mutex);
        if (settled && !reloader->stopped && !reloader->next) {
            const struct conn_settings chosen = choose(followed);
            put_in_force(reloader, followed, &chosen);
        }
    }
    pthread_mutex_unlock(&reloader->mutex);
    free_followed(followed);
    lfi_reloader_drop(reloader);
    return NULL;
}

int lfi_reloader_new(struct runtime *runtime, struct log_sink log, struct reloader **out)
{
    struct reloader *reloader = calloc(1, sizeof *reloader);
    if (!reloader) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    reloader->runtime = runtime;
    reloader->telemetry.log = log;
    atomic_init(&reloader->references, 1);
    pthread_mutex_init(&reloader->mutex, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&reloader->wakeup, &attributes);
    pthread_condattr_destroy(&attributes);
    *out = reloader;
    return 0;
}

/* While locked. */
static int start_thread_for(struct reloader *reloader, char *const paths[CREDENTIAL_COUNT])
{
    for (enum credential kind = 0; kind < CREDENTIAL_COUNT && !reloader->has_thread; kind++) {
        if (paths[kind]) {
            const int code =
                lfi_thread_start(&reloader->thread, "leasefence-cred", follow, reloader);
            if (code != 0) {
                return code;
            }
            atomic_fetch_add(&reloader->references, 1);
            reloader->has_thread = true;
        }
    }
    return 0;
}

int lfi_reloader_apply(struct reloader *reloader, const struct conn_settings *settings,
                       char *const paths[CREDENTIAL_COUNT])
{
    struct followed *followed = new_followed(settings, paths);
    if (!followed) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    pthread_mutex_lock(&reloader->mutex);
    int code = reloader->stopped ? FAIL(LF_ECANCELED, "the client is closed")
                                 : start_thread_for(reloader, paths);
    code = code != 0 ? code : lfi_runtime_reconfigure(reloader->runtime, settings);
    if (code == 0 && reloader->has_thread) {
        free_followed(reloader->next);
        reloader->next = followed;
    } else {
        free_followed(followed);
    }
    pthread_mutex_unlock(&reloader->mutex);
    return code;
}

int lfi_reloader_fork(struct reloader *reloader)
{
    pthread_mutex_lock(&reloader->mutex);
    const int result = lfi_runtime_fork(reloader->runtime);
    pthread_mutex_unlock(&reloader->mutex);
    return result;
}

void lfi_reloader_stop(struct reloader *reloader)
{
    pthread_mutex_lock(&reloader->mutex);
    reloader->stopped = true;
    pthread_cond_signal(&reloader->wakeup);
    pthread_mutex_unlock(&reloader->mutex);
    const struct timespec limit = after_ms(CLOCK_REALTIME, JOIN_PATIENCE_MS);
    if (reloader->has_thread && pthread_timedjoin_np(reloader->thread, NULL, &limit) != 0) {
        pthread_detach(reloader->thread);
    }
}

void lfi_reloader_drop(struct reloader *reloader)
{
    if (reloader && atomic_fetch_sub(&reloader->references, 1) == 1) {
        free_followed(reloader->next);
        pthread_cond_destroy(&reloader->wakeup);
        pthread_mutex_destroy(&reloader->mutex);
        free(reloader);
    }
}
