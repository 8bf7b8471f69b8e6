#include "util/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[ERROR_TEXT_MAX];

void lfi_error_set(const char *format, ...)
{
    const int saved_errno = errno;
    char text[ERROR_TEXT_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, strlen(text) + 1);
    errno = saved_errno;
}

const char *lfi_error_text(void)
{
    return last_error;
}

const char *lfi_error_summary(int code)
{
    static const char *const summaries[] = {
        [0] = "success",
        [-LF_EINVAL] = "invalid argument",
        [-LF_ENOMEM] = "out of memory",
        [-LF_EBUSY] = "the lock is held",
        [-LF_ETIMEDOUT] = "timed out",
        [-LF_ECANCELED] = "cancelled",
        [-LF_ELOST] = "the lock was lost",
        [-LF_ESTALE] = "stale token",
        [-LF_EUNAVAILABLE] = "etcd is unavailable",
        [-LF_EAUTH] = "etcd refused the credentials",
        [-LF_EUNKNOWN] = "the outcome is unknown",
        [-LF_EFORKED] = "the handle belongs to the parent process",
        [-LF_EIO] = "input/output error",
        [-LF_ENOTFOUND] = "not found",
        [-LF_ECONFLICT] = "conflicting use",
        [-LF_EDEADLOCK] = "the thread would wait for itself",
        [-LF_ENOSPACE] = "etcd's database is full",
        [-LF_ECORRUPT] = "the mark is damaged",
        [-LF_ELIMIT] = "past a limit",
    };
    const int count = (int)(sizeof summaries / sizeof *summaries);
    return code <= 0 && code > -count ? summaries[-code] : "unrecognised error code";
}

int lfi_check_name(const char *name)
{
    if (!name || !*name) {
        return FAIL(LF_EINVAL, "the lock name is empty");
    }
    if (strnlen(name, LF_NAME_MAX + 1) > LF_NAME_MAX) {
        return FAIL(LF_EINVAL, "the lock name is too long: the limit is %d bytes", LF_NAME_MAX);
    }
    return 0;
}

int lfi_check_token(const char *name, int64_t token)
{
    const int code = lfi_check_name(name);
    if (code == 0 && token < 1) {
        return FAIL(LF_EINVAL,
                    "%" PRId64 " is not a token of lock \"%s\": tokens start at 1, and only an "
                    "exclusive hold has one",
                    token, name);
    }
    return code;
}
