/*
 * The file guard's parts. Beside the file NAME lie:
 *
 *   .NAME.leasefence/            the sidecar directory
 *       v1/                      the mark
 *           lock                 the lock's name
 *           TOKEN/               a staging directory; the highest is the mark's token
 *               claimed
 *               tmp-TOKEN-RANDOM a draft of new content
 *       tmp-TOKEN-RANDOM/        a draft of a mark or of a staging directory
 *
 * Content is written in a staging directory and renamed out of it through a descriptor. The kernel
 * refuses that once the directory is removed, which is how a claim cuts off a frozen writer
 * without waiting for it.
 *
 * Functions return 0 or an LF_E* code. The LF_EIO of step_failed has no text yet, because a step
 * that loses a race is tried again: lfi_file_close words it.
 */
#ifndef LF_GUARD_FILE_H
#define LF_GUARD_FILE_H

#include "guard/fs.h"
#include "guard/guard.h"

#include <errno.h>
#include <limits.h>

#define MARK_NAME "v1"
#define RECORD_NAME "lock"
#define TEMPORARY_PREFIX "tmp-"

enum {
    SHORT_NAME_SIZE = 48 /* holds a temporary name, or that of a staging directory */
};

/* Where a guarded file is, and the directories that one call has open there. */
struct guarded_file {
    const char *path; /* as the caller gave it */
    char name[NAME_MAX + 1];
    char sidecar_name[NAME_MAX + 1];
    int parent; /* each is -1 until it is open */
    int sidecar;
    int mark;
    int staging;
    const char *failed_step; /* NULL unless a failure waits to be put into words */
    int cause;
};

/* Records errno. `step` completes "cannot ... PATH". */
static inline int step_failed(struct guarded_file *file, const char *step)
{
    file->failed_step = step;
    file->cause = errno;
    return LF_EIO;
}

/* Follows symbolic links, dangling ones too. Close the file whatever the result. */
int lfi_file_locate(struct guarded_file *file, const char *path);

/* The same before a claim: it also refuses bad arguments, and a place where no claim is safe. */
int lfi_file_locate_for_claim(struct guarded_file *file, const char *path, const char *lock,
                              int64_t token);

/* Closes all but the parent. */
void lfi_file_close_mark(struct guarded_file *file);

/* Both return the call's result: `status`, with a failed step put into words. */
int lfi_file_word_failure(struct guarded_file *file, int status);
int lfi_file_close(struct guarded_file *file, int status);

int lfi_file_refuse_mount_point(const struct guarded_file *file);

struct mark {
    int64_t token;
    char lock[LF_NAME_MAX + 1];
};

struct token_range {
    int64_t lowest; /* both are 0 if there is no staging directory */
    int64_t highest;
};

/* Opens the sidecar and the mark, and reads it. LF_ENOTFOUND, without a text, if there is none. */
int lfi_mark_read(struct guarded_file *file, struct mark *out);

/* Lists the open mark's staging directories. It may miss those that come or go meanwhile. */
int lfi_mark_tokens(struct guarded_file *file, struct token_range *out);

/* These fail with -1 and errno. */
int lfi_mark_write_record(int directory, const char *lock);
int lfi_temporary_name(int64_t token, char name[SHORT_NAME_SIZE]);

void lfi_staging_name(int64_t token, char name[SHORT_NAME_SIZE]);

/* The token in a temporary name, or -1 for any other name. */
int64_t lfi_temporary_token(const char *name);

/* Leaves file->staging open. */
int lfi_claim(struct guarded_file *file, const char *lock, int64_t token);

/* Finds out why the staging directory of a claim has gone, and returns that refusal. */
int lfi_claim_explain_loss(struct guarded_file *file, const char *lock, int64_t token);

#endif
