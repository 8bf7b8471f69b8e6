#include "util/telemetry.h"

#include <stdarg.h>
#include <stdio.h>

#define MESSAGE_MAX 800

void lfi_log(const struct telemetry *telemetry, lf_log_level level, const char *name, int64_t token,
             const char *format, ...)
{
    if ((int)level > telemetry->log.level) {
        return;
    }
    char message[MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    telemetry->log.write(telemetry->log.context, level, name, token, message);
}

const char *lfi_loss_text(lf_loss loss)
{
    switch (loss) {
    case LF_LOSS_NONE:
        return "not lost";
    case LF_LOSS_DEADLINE:
        return "the deadline passed without a confirmed renewal";
    case LF_LOSS_LEASE_GONE:
        return "the lease is gone";
    case LF_LOSS_KEY_DELETED:
        return "the key was deleted, or the lock broken on purpose";
    case LF_LOSS_HOLD_LIMIT:
        return "the hold limit was reached";
    case LF_LOSS_CLUSTER_CHANGED:
        return "the cluster changed";
    case LF_LOSS_TRANSFERRED:
        return "the lead was transferred";
    }
    return "unrecognised reason";
}
