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
 *
 * Claims and gates are refused with LF_EINVAL on NFS, SMB, 9p, FUSE and the like, where a host can
 * miss another's mark. If all holders use one mount on one host, say so in their environment, with
 * LEASEFENCE_SINGLE_HOST=true.
 */
#ifndef LEASEFENCE_GUARD_H
#define LEASEFENCE_GUARD_H

#include "leasefence-error.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lf_file_draft lf_file_draft;
typedef struct lf_gate lf_gate;
typedef struct lf_gate_pass lf_gate_pass;

const char *lf_guard_strerror(int code);

/* This thread's last failure in this library: what, where, and what to do. Valid until its next
 * failure. It quotes lock names and paths as they are, so escape it for a terminal. */
const char *lf_guard_last_error(void);

/* ---- A file ----
 *
 * For a regular file that any number of processes share. The file need not exist, but its directory
 * must; symbolic links are followed. The mark lies beside the file and outlives it. No call waits
 * for another writer. Every call that takes a token claims first, and may also give:
 *
 *   LF_ESTALE     the mark is higher than the token; the file is unchanged
 *   LF_ECONFLICT  the mark belongs to a lock of another name
 *   LF_EINVAL     the path is no regular file, or is a mount point
 */

/* Raises the mark, durably. Once it returns, no write with a lower token can land. Call it before
 * other code reads the file. */
int lf_file_claim(const char *path, const char *lock, int64_t token);

/* Claims, then reads the whole file. Free *data with free(); a NUL that *size does not count ends
 * it. `size` may be NULL. LF_ENOTFOUND only if the file does not exist, and the claim then stands.
 */
int lf_file_read(const char *path, const char *lock, int64_t token, char **data, size_t *size);

/* The same for a large file: it gives a descriptor for reading, which the caller closes. */
int lf_file_open(const char *path, const char *lock, int64_t token, int *fd);

/* Claims, then replaces the file's content atomically and durably. It keeps the file's readers and
 * attributes, or gives LF_EIO. LF_EUNKNOWN: the new content is in place, but a crash may undo it.
 * After any other failure the old content stands. */
int lf_file_write(const char *path, const char *lock, int64_t token, const void *data, size_t size);

/* The same with what `input` yields from its offset to its end, in constant memory. It leaves
 * `input` open. LF_EINVAL for a file that is not empty, but is already at its end. The end of a
 * pipe or socket does not show whether its producer succeeded: use a draft for those. */
int lf_file_write_fd(const char *path, const char *lock, int64_t token, int input);

/* Claims, then starts an empty draft of the new content. The file is unchanged until the commit.
 * End each draft with one commit or abort. A draft serves one thread at a time. */
int lf_file_begin(const char *path, const char *lock, int64_t token, lf_file_draft **out);

/* Adds to the draft, without buffering. LF_ESTALE once a later holder has claimed. After any
 * failure the commit fails too, so a draft with a gap is never published. */
int lf_file_append(lf_file_draft *draft, const void *data, size_t size);

/* Replaces the file with the draft, as lf_file_write does. Frees the draft, whatever the result. */
int lf_file_commit(lf_file_draft *draft);

/* Discards and frees the draft. The claim stands. In a forked child it only frees the child's copy.
 * Accepts NULL. */
void lf_file_abort(lf_file_draft *draft);

/* Reads the mark; LF_ENOTFOUND if there is none. Free *lock with free(). Either output may be NULL.
 */
int lf_file_mark(const char *path, int64_t *token, char **lock);

/* Gives the highest mark of all files under a directory, or 0 if there is none. It follows no
 * symbolic link below it. A mark or directory that it cannot read fails the call, and more than 100
 * levels give LF_ELIMIT. */
int lf_file_highest(const char *directory, int64_t *token);

/* Removes the mark, even a damaged one, so that any lock and token may claim next. Stop the writers
 * first. The file is unchanged. Without a mark there is nothing to do, and the result is 0. */
int lf_file_reset(const char *path);

/* ---- Any operation, inside a storage server ----
 *
 * A gate keeps the marks of many locks for the threads of one process. A timeout of 0 tries once,
 * and -1 waits for ever. In a forked child an inherited gate gives LF_EFORKED, and closing it does
 * nothing. No call is a point at which a thread is cancelled.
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

/* Gives the highest mark of all locks, or 0 if there is none. */
int lf_gate_highest(lf_gate *gate, int64_t *token);

/* Durably removes the lock's mark, if it has one, and waits as a higher token would for those
 * inside to leave. The mark is gone even if that wait runs out. */
int lf_gate_reset(lf_gate *gate, const char *lock, int timeout_ms);

#ifdef __cplusplus
}
#endif

#endif
