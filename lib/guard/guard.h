/* What the file guard and the gate have in common. */
#ifndef LF_GUARD_GUARD_H
#define LF_GUARD_GUARD_H

#include "leasefence-guard.h"
#include "util/error.h"

/* Quotes a path in a message, and leaves room for the rest of it. */
#define QUOTED_PATH "\"%.1024s\""

/* 0, or LF_EINVAL with the cause recorded. */
int lfi_guard_check(const char *lock, int64_t token);

/* LF_EINVAL for a file that is at its end, as after a write or an earlier attempt. */
int lfi_guard_check_input(int input);

/* These give 0, or an LF_E* code with the cause recorded. `path` is for the message. */
int lfi_guard_check_regular(int fd, const char *path);
int lfi_guard_check_file_system(int directory, const char *path);

/* These record the failure. `reset` names the way to reset this kind of mark. */
void lfi_guard_set_stale(const char *path, const char *lock, int64_t token, int64_t mark,
                         const char *reset);
int lfi_guard_fail_io(const char *path, const char *step, int cause);

/* 64-bit FNV-1a. Both stored forms depend on it. */
uint64_t lfi_guard_checksum(const void *data, size_t size);

#endif
