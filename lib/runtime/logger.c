#include "runtime/logger.h"

#include "runtime/clock.h"
#include "runtime/thread.h"
#include "util/bytes.h"
#include "util/error.h"
#include "util/list.h"

#include <stdio.h>

#define BACKLOG_MAX 1024

/* A slow hook must not stretch a close by its whole backlog. */
#define STOP_PATIENCE SECOND

struct logger {
    lf_log_fn hook;
    void *user;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t posted;
    struct list records;
    size_t backlog;
    size_t dropped;
    bool stopping;
    int64_t stop_by;
    bool stopped_by_hook; /* then the thread frees the logger */
    char holder[LOG_HOLDER_MAX];
};

static void drop_backlog(struct logger *logger)
{
    for (struct list *link; (link = list_pop(&logger->records));) {
        free(CONTAINER_OF(link, lf_log_record, link));
    }
    logger->dropped += logger->backlog;
    logger->backlog = 0;
}

static void destroy(struct logger *logger)
{
    drop_backlog(logger);
    pthread_cond_destroy(&logger->posted);
    pthread_mutex_destroy(&logger->mutex);
    free(logger);
}

static void report_dropped(struct logger *logger, size_t count)
{
    char holder[LOG_HOLDER_MAX];
    pthread_mutex_lock(&logger->mutex);
    memcpy(holder, logger->holder, sizeof holder);
    pthread_mutex_unlock(&logger->mutex);
    char message[80];
    snprintf(message, sizeof message, "%zu log records were dropped", count);
    const lf_log_record record = {.level = LF_LOG_ERROR, .message = message, .holder = holder};
    logger->hook(&record, logger->user);
}

/* False once the logger is stopping and nothing is left. */
static bool deliver_next(struct logger *logger)
{
    pthread_mutex_lock(&logger->mutex);
    while (list_empty(&logger->records) && logger->dropped == 0 && !logger->stopping) {
        pthread_cond_wait(&logger->posted, &logger->mutex);
    }
    if (logger->stopping && clock_now() >= logger->stop_by) {
        drop_backlog(logger);
    }
    struct list *link = list_pop(&logger->records);
    const size_t dropped = link ? 0 : logger->dropped;
    logger->backlog -= link ? 1 : 0;
    logger->dropped -= dropped;
    pthread_mutex_unlock(&logger->mutex);

    if (link) {
        lf_log_record *record = CONTAINER_OF(link, lf_log_record, link);
        logger->hook(record, logger->user);
        free(record);
    } else if (dropped > 0) {
        report_dropped(logger, dropped);
    }
    return link || dropped > 0;
}

static void *deliver(void *argument)
{
    struct logger *logger = argument;
    while (deliver_next(logger)) {
        if (logger->stopped_by_hook) {
            destroy(logger);
            break;
        }
    }
    return NULL;
}

int lfi_logger_start(lf_log_fn hook, void *user, struct logger **out)
{
    struct logger *logger = calloc(1, sizeof *logger);
    if (!logger) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    logger->hook = hook;
    logger->user = user;
    list_init(&logger->records);
    pthread_mutex_init(&logger->mutex, NULL);
    pthread_cond_init(&logger->posted, NULL);
    const int code = lfi_thread_start(&logger->thread, "leasefence-log", deliver, logger);
    if (code != 0) {
        destroy(logger);
        return code;
    }
    *out = logger;
    return 0;
}

void lfi_logger_set_holder(struct logger *logger, const char *holder)
{
    pthread_mutex_lock(&logger->mutex);
    snprintf(logger->holder, sizeof logger->holder, "%s", holder);
    pthread_mutex_unlock(&logger->mutex);
}

void lfi_logger_post(void *context, lf_log_level level, const char *name, int64_t token,
                     const char *message)
{
    struct logger *logger = context;
    const struct bytes text = bytes_of(message);
    pthread_mutex_lock(&logger->mutex);
    lf_log_record *record = logger->backlog < BACKLOG_MAX
                                ? malloc(sizeof *record + strlen(logger->holder) + 1 + text.size +
                                         1 + (name ? strlen(name) + 1 : 0))
                                : NULL;
    if (record) {
        record->level = level;
        record->token = token;
        char *message_at =
            record->text + bytes_store(record->text, bytes_of(logger->holder)).size + 1;
        record->holder = record->text;
        record->message = bytes_store(message_at, text).data;
        record->name = name ? bytes_store(message_at + text.size + 1, bytes_of(name)).data : NULL;
        list_init(&record->link);
        list_append(&logger->records, &record->link);
        logger->backlog++;
    } else {
        logger->dropped++;
    }
    pthread_cond_signal(&logger->posted);
    pthread_mutex_unlock(&logger->mutex);
}

void lfi_logger_stop(struct logger *logger)
{
    if (!logger) {
        return;
    }
    if (pthread_equal(pthread_self(), logger->thread)) {
        logger->stopped_by_hook = true;
        pthread_detach(logger->thread);
        return;
    }
    pthread_mutex_lock(&logger->mutex);
    logger->stopping = true;
    logger->stop_by = clock_after(STOP_PATIENCE);
    pthread_cond_signal(&logger->posted);
    pthread_mutex_unlock(&logger->mutex);
    pthread_join(logger->thread, NULL);
    destroy(logger);
}
