/*
 * leasefence-guard: the storage side of fencing. It needs libc alone, and never talks to etcd.
 *
 * A guard keeps a mark: the highest token that it has seen for a lock. A lower token is refused, an
 * equal one passes, and a higher one raises the mark. A new holder claims before its first read.
 *
 * Calls return 0 or a negative LF_E* code, and lf_guard_last_error() then has the whole story.
 * Every call is thread-safe. Outputs are untouched on failure. Any call may give:
 *
 *   LF_EINVAL    a token below 1, an empty or over-long lock name, a missing argument
 *   LF_ECORRUPT  the mark is damaged, or was written by a newer release
 *   LF_EIO       the file system failed or refused
 *   LF_ENOMEM    out of memory
 */
#ifndef LEASEFENCE_GUARD_H
#define LEASEFENCE_GUARD_H

#include "leasefence-error.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lf_gate lf_gate;
typedef struct lf_gate_pass lf_gate_pass;

const char *lf_guard_strerror(int code);

/* This thread's last failure in this library: what, where, and what to do. Valid until its next
 * failure. It quotes lock names and paths as they are, so escape it for a terminal. */
const char *lf_guard_last_error(void);

/* ---- A file ----
 *
 * For a regular file on a local file system, shared by any number of processes. The file need not
 * exist, but its directory must; symbolic links are followed. The mark lies beside the file and
 * outlives it. No call waits for another writer. Claims and writes also give:
 *
 *   LF_ESTALE     the mark is higher than the token; the file is unchanged
 *   LF_ECONFLICT  the mark belongs to a lock of another name
 */

/* Raises the mark, durably. Once it returns, no write with a lower token can land. */
int lf_file_claim(const char *path, const char *lock, int64_t token);

/* Claims, then replaces the file's content atomically and durably. It keeps the file's mode and,
 * where permitted, its owner. LF_EUNKNOWN: the new content is in place, but a crash may undo it.
 * After any other failure the old content stands. */
int lf_file_write(const char *path, const char *lock, int64_t token, const void *data, size_t size);

/* The same with what `input` yields up to its end, in constant memory. It leaves `input` open. */
int lf_file_write_fd(const char *path, const char *lock, int64_t token, int input);

/* Reads the mark; LF_ENOTFOUND if there is none. Free *lock with free(). Either output may be NULL.
 */
int lf_file_mark(const char *path, int64_t *token, char **lock);

/* Removes the mark, even a damaged one, so that any lock and token may claim next. Stop the writers
 * first. The file is unchanged. Without a mark there is nothing to do, and the result is 0. */
int lf_file_reset(const char *path);

/* ---- Any operation, inside a storage server ----
 *
 * A gate keeps the marks of many locks for the threads of one process. A timeout of 0 tries once,
 * and -1 waits for ever. In a forked child an inherited gate gives LF_EFORKED, and closing it does
 * nothing.
 */

/* Loads the marks kept in `directory`, which is created if its parent exists. LF_EBUSY while
 * another gate, of any process, has that directory open. */
int lf_gate_open(const char *directory, lf_gate **out);

/* Accepts NULL. No other call on the gate may be running, and its passes become invalid. */
void lf_gate_close(lf_gate *gate);

/* Admits one operation, a read or a write; hand *pass to lf_gate_leave when it is done. Holders of
 * the same token run side by side, and a lower token gives LF_ESTALE. A higher one raises the mark,
 * durably, and waits for earlier holders to leave. LF_ETIMEDOUT, or LF_EBUSY for a timeout of 0, if
 * one is still inside; the mark stays raised. The timeout does not cut short a wait for the disk.
 */
int lf_gate_enter(lf_gate *gate, const char *lock, int64_t token, int timeout_ms,
                  lf_gate_pass **pass);

/* Once for each successful enter, from any thread. Accepts NULL. */
void lf_gate_leave(lf_gate_pass *pass);

/* Reads a lock's mark; LF_ENOTFOUND if it has none. */
int lf_gate_mark(lf_gate *gate, const char *lock, int64_t *token);

/* Durably removes the lock's mark, if it has one, and waits as a higher token would for those
 * inside to leave. The mark is gone even if that wait runs out. */
int lf_gate_reset(lf_gate *gate, const char *lock, int timeout_ms);

#ifdef __cplusplus
}
#endif

#endif
