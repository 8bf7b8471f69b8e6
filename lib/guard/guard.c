#include "guard/guard.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

const char *lf_guard_strerror(int code)
{
    return lfi_error_summary(code);
}

const char *lf_guard_last_error(void)
{
    return lfi_error_text();
}

int lfi_guard_check(const char *lock, int64_t token)
{
    const int status = lfi_check_name(lock);
    if (status == 0 && token < 1) {
        return FAIL(LF_EINVAL,
                    "token %" PRId64 " of lock \"%s\" is no fencing token: tokens start at 1, and "
                    "only an exclusive hold has one",
                    token, lock);
    }
    return status;
}

void lfi_guard_set_stale(const char *path, const char *lock, int64_t token, int64_t mark,
                         const char *reset)
{
    lfi_error_set("stale token %" PRId64 " for lock \"%s\": " QUOTED_PATH " has seen token %" PRId64
                  ", so a later holder has taken over. If etcd was restored from a snapshot "
                  "instead, restore it with --bump-revision, or stop all holders and reset the "
                  "mark with %s",
                  token, lock, path, mark, reset);
}

int lfi_guard_fail_io(const char *path, const char *step, int cause)
{
    char text[128];
    const int code = cause == ENOMEM || cause == EMFILE || cause == ENFILE ? LF_ENOMEM : LF_EIO;
    return FAIL(code, "cannot %s " QUOTED_PATH ": %s", step, path,
                strerror_r(cause, text, sizeof text));
}

uint64_t lfi_guard_checksum(const void *data, size_t size)
{
    const unsigned char *bytes = data;
    uint64_t sum = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++) {
        sum = (sum ^ bytes[i]) * UINT64_C(0x100000001b3);
    }
    return sum;
}
