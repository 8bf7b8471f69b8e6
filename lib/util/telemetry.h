/* A client's statistics, and the way to its log. */
#ifndef LF_UTIL_TELEMETRY_H
#define LF_UTIL_TELEMETRY_H

#include "leasefence.h"

#define STAT_COUNT (LF_STAT_FAILURES_OTHER + 1)

struct log_sink {
    int level; /* 0 for silence */
    void (*write)(void *context, lf_log_level level, const char *name, int64_t token,
                  const char *message);
    void *context;
};

struct telemetry {
    struct log_sink log;
    int64_t stats[STAT_COUNT];
};

/* `name` is that of a lock, or NULL. */
void lfi_log(const struct telemetry *telemetry, lf_log_level level, const char *name, int64_t token,
             const char *format, ...) __attribute__((format(printf, 5, 6)));

const char *lfi_loss_text(lf_loss loss);

#endif
