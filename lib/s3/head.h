/* The stored form of a head: the small object at the guarded key. docs/fencing-s3.md describes it.
 * Failures have their cause recorded. */
#ifndef LF_S3_HEAD_H
#define LF_S3_HEAD_H

#include "s3/http.h"

enum {
    HEAD_MAX = 4096,
    CHANGES_MAX = 32,
    CHANGE_LENGTH = 1 + ID_LENGTH /* with the space before it */
};

struct head {
    char etag[ETAG_SIZE];       /* "" if there is no head */
    char lock[LF_NAME_MAX + 1]; /* "" with the token 0, which is no mark */
    int64_t token;
    int64_t first_token;       /* the first since the head was made or reset */
    char data[DATA_NAME_SIZE]; /* "" if there is no content */
    int64_t size;
    char changes[CHANGES_MAX * CHANGE_LENGTH + 1]; /* the ids of the latest, newest first */
};

enum head_condition {
    HEAD_SOUND,
    HEAD_FOREIGN, /* an ordinary object */
    HEAD_NEWER,
    HEAD_DAMAGED, /* its ETag, data and size are given all the same */
    HEAD_BEYOND_REPAIR
};

/* A missing head is sound and empty. Any other condition gives a failure, and so does the store,
 * which leaves it sound. `condition` may be NULL. */
int lfi_s3_head_get(lf_s3 *s3, const struct address *address, struct head *out,
                    enum head_condition *condition);

/* Gives the length of the text, or 0 if memory is short. */
size_t lfi_s3_head_format(const struct head *head, char text[HEAD_MAX]);

#endif
