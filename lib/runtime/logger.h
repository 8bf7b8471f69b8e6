/* Carries log records to the caller's hook on a thread of its own, so the hook delays nothing. */
#ifndef LF_RUNTIME_LOGGER_H
#define LF_RUNTIME_LOGGER_H

#include "leasefence.h"
#include "util/list.h"

#define LOG_HOLDER_MAX 400

struct lf_log_record {
    struct list link;
    lf_log_level level;
    int64_t token;
    const char *name;
    const char *message;
    const char *holder;
    char text[];
};

struct logger;

/* 0, or LF_ENOMEM with the cause recorded. */
int lfi_logger_start(lf_log_fn hook, void *user, struct logger **out);

/* Who the client is, for the records from now on. */
void lfi_logger_set_holder(struct logger *logger, const char *holder);

/* A log sink whose context is the logger. It never waits for the hook: it drops the record if too
 * many are waiting. `name` may be NULL. */
void lfi_logger_post(void *context, lf_log_level level, const char *name, int64_t token,
                     const char *message);

/* Delivers what is waiting for up to a second, unless the hook itself is the caller, and frees the
 * logger. */
void lfi_logger_stop(struct logger *logger);

#endif
