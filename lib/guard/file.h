/*
 * The file guard's parts. Beside the file NAME lie:
 *
 *   .NAME.leasefence/            the home
 *       v1/                      the mark
 *           lock                 the lock's name
 *           TOKEN/               a staging directory; the highest is the mark's token
 *               claimed
 *       tmp-TOKEN-RANDOM/        a draft of a mark or of a staging directory
 *
 * Content is created in a staging directory and renamed out of it, both through a descriptor. The
 * kernel refuses either once the directory is removed, which is how a claim cuts off a frozen
 * writer without waiting for it.
 *
 * Functions return 0 or an LF_E* code. LF_EIO has no text yet, because a step that loses a race is
 * tried again: lfi_site_close words it.
 */
#ifndef LF_GUARD_FILE_H
#define LF_GUARD_FILE_H

#include "guard/fs.h"
#include "guard/guard.h"

#include <errno.h>
#include <limits.h>

#define MARK_NAME "v1"
#define RECORD_NAME "lock"
#define DRAFT_PREFIX "tmp-"

enum {
    SHORT_NAME_SIZE = 48 /* holds the name of a draft or of a staging directory */
};

/* Where a guarded file is, and what one call has open there. */
struct site {
    const char *path; /* as the caller gave it */
    char name[NAME_MAX + 1];
    char home_name[NAME_MAX + 1];
    int parent; /* each is -1 until it is open */
    int home;
    int mark;
    int staging;
    const char *failed_step;
    int cause;
};

/* `step` completes "cannot ... PATH". */
static inline int site_failed(struct site *site, const char *step)
{
    site->failed_step = step;
    site->cause = errno;
    return LF_EIO;
}

/* Follows symbolic links, dangling ones too. Close the site whatever the result. */
int lfi_site_open(struct site *site, const char *path);

/* Closes all but the parent. */
void lfi_site_rewind(struct site *site);

/* Returns the call's result: `status`, with an I/O failure put into words. */
int lfi_site_close(struct site *site, int status);

struct mark {
    int64_t token;
    char lock[LF_NAME_MAX + 1];
};

struct token_range {
    int64_t lowest; /* both are 0 if there is no staging directory */
    int64_t highest;
};

/* Opens the home and the mark, and reads it. LF_ENOTFOUND, without a text, if there is none. */
int lfi_mark_read(struct site *site, struct mark *out);

/* Lists the open mark's staging directories. It may miss those that come or go meanwhile. */
int lfi_mark_tokens(struct site *site, struct token_range *out);

/* These fail with -1 and errno. */
int lfi_mark_write_record(int directory, const char *lock);
int lfi_draft_name(int64_t token, char name[SHORT_NAME_SIZE]);

void lfi_staging_name(int64_t token, char name[SHORT_NAME_SIZE]);

/* The token in a draft's name, or -1 for any other name. */
int64_t lfi_draft_token(const char *name);

/* Leaves site->staging open. */
int lfi_claim(struct site *site, const char *lock, int64_t token);

/* Finds out why the staging directory of a claim has gone, and returns that refusal. */
int lfi_claim_explain_loss(struct site *site, const char *lock, int64_t token);

#endif
