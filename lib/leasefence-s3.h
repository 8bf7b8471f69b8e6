/*
 * leasefence-s3: fencing for objects in S3 and compatible stores. It never talks to etcd.
 *
 * A guarded object is named by a URL, s3://BUCKET/KEY, whose key is taken as it stands, without
 * percent-decoding. KEY holds a small head with the mark: the highest token that has claimed it.
 * The content is a second object under KEY.leasefence/, which the head names. A lower token is
 * refused, an equal one passes, and a higher one raises the mark. No call waits for another writer.
 *
 * Calls return 0 or a negative LF_E* code, and lf_s3_last_error() then has the whole story. Outputs
 * are untouched on failure. A handle and its drafts serve one thread at a time. Any call may give:
 *
 *   LF_EINVAL        a bad argument, URL or setting; a missing bucket; a key that holds an ordinary
 * object; a server that ignores the conditions of a write
 *   LF_EUNAVAILABLE  the store cannot be reached, or keeps failing; nothing was changed
 *   LF_EAUTH         the store refused the credentials, or they lack a permission
 *   LF_ECORRUPT      the head is damaged or of a newer format, or its content is missing
 *   LF_EIO           the store refused for another reason, or a descriptor failed
 *   LF_EFORKED       the handle belongs to the parent process
 *   LF_ENOMEM        out of memory
 */
#ifndef LEASEFENCE_S3_H
#define LEASEFENCE_S3_H

#include "leasefence-error.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lf_s3 lf_s3;
typedef struct lf_s3_draft lf_s3_draft;

/* This thread's last failure in this library. Valid until its next call. It holds no credential. It
 * quotes names and the server's words as they are, so escape it for a terminal. */
const char *lf_s3_last_error(void);

/* ---- A handle for an S3 store ---- */

/* Makes a handle, which connects at its first use. `settings` is a NULL-terminated list of
 * "NAME=value", which is copied, or NULL for the environment. These names count:
 * AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, which are required; AWS_SESSION_TOKEN; AWS_REGION or
 * AWS_DEFAULT_REGION; AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL; AWS_CA_BUNDLE. No file of profiles
 * is read, and no metadata service is asked. */
int lf_s3_open(const char *const *settings, lf_s3 **out);

/* End its drafts first. Accepts NULL. In a forked child it does nothing. */
void lf_s3_close(lf_s3 *s3);

/* ---- A guarded object in S3 ----
 *
 * Every call that takes a token claims first, and may also give:
 *
 *   LF_ESTALE     the mark is higher than the token; the content is unchanged
 *   LF_ECONFLICT  the mark belongs to a lock of another name
 *   LF_EUNKNOWN   a reply was lost, and the head does not show whether the change has happened. It
 * may still happen, but not after a later holder's claim
 */

/* Raises the mark. Once it returns, no write with a lower token can land. */
int lf_s3_claim(lf_s3 *s3, const char *url, const char *lock, int64_t token);

/* Claims, then reads the whole content. Free *data with free(); a NUL that *size does not count
 * ends it. `size` may be NULL. LF_ENOTFOUND if there is no content, and the claim then stands. With
 * a NULL lock and the token 0 it claims nothing, and needs only the right to read. */
int lf_s3_read(lf_s3 *s3, const char *url, const char *lock, int64_t token, char **data,
               size_t *size);

/* The same in constant memory: it writes the content to `output`, which it leaves open. After a
 * failure, part of it may have been written. */
int lf_s3_read_fd(lf_s3 *s3, const char *url, const char *lock, int64_t token, int output);

/* Claims, then replaces the content atomically. LF_ELIMIT past 64 GiB. After any failure but
 * LF_EUNKNOWN the old content stands. */
int lf_s3_write(lf_s3 *s3, const char *url, const char *lock, int64_t token, const void *data,
                size_t size);

/* The same with what `input` yields from its offset to its end, in constant memory. It leaves
 * `input` open. LF_EINVAL for a file that is not empty, but is already at its end. The end of a
 * pipe or socket does not show whether its producer succeeded: use a draft for those. */
int lf_s3_write_fd(lf_s3 *s3, const char *url, const char *lock, int64_t token, int input);

/* Claims, then starts an empty draft of the new content, which takes up to 9 MiB of memory. The
 * content is unchanged until the commit. End each draft with one commit or abort. */
int lf_s3_begin(lf_s3 *s3, const char *url, const char *lock, int64_t token, lf_s3_draft **out);

/* Adds to the draft. It uploads each 8 MiB, and then gives LF_ESTALE if a later holder has claimed.
 * After any failure the commit fails too, so a draft with a gap is never published. */
int lf_s3_append(lf_s3_draft *draft, const void *data, size_t size);

/* Replaces the content with the draft, as lf_s3_write does. Frees the draft, whatever the result.
 */
int lf_s3_commit(lf_s3_draft *draft);

/* Discards and frees the draft. The claim stands. In a forked child it only frees the child's copy.
 * Accepts NULL. */
void lf_s3_abort(lf_s3_draft *draft);

/* Claims, then deletes the content, if there is any. The head stays, with the mark. */
int lf_s3_delete(lf_s3 *s3, const char *url, const char *lock, int64_t token);

/* Reads the mark; LF_ENOTFOUND if there is none. Free *lock with free(). Either output may be NULL.
 */
int lf_s3_mark(lf_s3 *s3, const char *url, int64_t *token, char **lock);

/* Gives the highest mark of all keys that start with a prefix, or 0 if there is none. The URL is
 * s3://BUCKET/PREFIX, and the prefix may be empty. It reads each object there that is small enough
 * to be a head. A damaged head fails the call. */
int lf_s3_highest(lf_s3 *s3, const char *url, int64_t *token);

/* Forgets the mark, even a damaged one, so that any lock and token may claim next. Stop the writers
 * first. The content is unchanged. Without a mark there is nothing to do, and the result is 0. */
int lf_s3_reset(lf_s3 *s3, const char *url);

#ifdef __cplusplus
}
#endif

#endif
