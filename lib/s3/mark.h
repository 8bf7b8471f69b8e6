/* Changes to a head. Each reads it, checks the token, and writes it back on condition that it has
 * not changed meanwhile. Failures have their cause recorded. */
#ifndef LF_S3_MARK_H
#define LF_S3_MARK_H

#include "s3/head.h"

/* A holder's hold on one guarded object. */
struct claim {
    lf_s3 *s3;
    struct address address;
    char lock[LF_NAME_MAX + 1];
    int64_t token;
    struct head head; /* as it was last seen */
};

/* Checks the arguments, and raises the mark. */
int lfi_s3_claim(lf_s3 *s3, const char *url, const char *lock, int64_t token, struct claim *out);

/* Reads the head again, and refuses if the mark is no longer the claim's. */
int lfi_s3_claim_confirm(struct claim *claim);

/* Makes that data object the content, or with "" none, and deletes the one that it displaces. After
 * any failure but LF_EUNKNOWN, the head does not name the data and never will. */
int lfi_s3_publish(struct claim *claim, const char *data, int64_t size);

#endif
