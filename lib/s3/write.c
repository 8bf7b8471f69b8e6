/* New content goes to a data object of its own, which nobody reads until the head names it. Content
 * of more than one part goes as a multipart upload, since a PUT must know its length. */
#include "guard/guard.h"
#include "s3/mark.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PART_SIZE ((size_t)8 << 20)
#define CONTENT_MAX_GIB 64 /* 8,192 parts, of the 10,000 that S3 allows */
#define CONTENT_MAX ((int64_t)CONTENT_MAX_GIB << 30)
#define UPLOAD_ID_SIZE 1024

struct lf_s3_draft {
    struct claim claim;
    char name[DATA_NAME_SIZE];
    struct address data;
    int64_t size;
    int failure;        /* the first, which spoils the draft */
    bool may_exist;     /* the data object may have been stored */
    char *upload_query; /* "uploadId=...", while a multipart upload is open */
    int parts;
    FILE *manifest; /* lists the parts, for the upload's completion */
    char *manifest_text;
    size_t manifest_size;
    size_t filled;
    char part[]; /* pages that stay untouched take no memory */
};

static int too_large(const char *url)
{
    return FAIL(LF_ELIMIT, "the content for \"%s\" is too large: the limit is %d GiB", url,
                CONTENT_MAX_GIB);
}

static int upload(lf_s3_draft *draft, const char *method, const char *query, const char *body,
                  size_t size, struct reply *reply)
{
    const struct s3_request request = {
        .method = method, .address = &draft->data, .query = query, .body = body, .body_size = size};
    const int status = lfi_s3_send(draft->claim.s3, &request, reply);
    return status == LF_EBUSY || status == LF_ENOTFOUND ? LF_EIO : status;
}

static int start_parts(lf_s3_draft *draft)
{
    struct reply reply;
    const int status = upload(draft, "POST", "uploads=", "", 0, &reply);
    if (status != 0) {
        return status;
    }
    char id[UPLOAD_ID_SIZE];
    if (!lfi_s3_element(reply.text, "UploadId", id, sizeof id)) {
        return FAIL(LF_EIO, "the store gave no id for the upload of " ADDRESS_FORMAT,
                    ADDRESS_PARTS(&draft->data));
    }
    char *encoded = curl_easy_escape(NULL, id, 0);
    if (!encoded || asprintf(&draft->upload_query, "uploadId=%s", encoded) < 0) {
        draft->upload_query = NULL;
    }
    curl_free(encoded);
    draft->manifest = open_memstream(&draft->manifest_text, &draft->manifest_size);
    return draft->upload_query && draft->manifest &&
                   fputs("<CompleteMultipartUpload>", draft->manifest) >= 0
               ? 0
               : FAIL(LF_ENOMEM, "out of memory");
}

static int send_part(lf_s3_draft *draft)
{
    int status = lfi_s3_claim_confirm(&draft->claim);
    if (status == 0 && draft->parts == 0) {
        status = start_parts(draft);
    }
    if (status != 0) {
        return status;
    }
    char query[3 * UPLOAD_ID_SIZE + 64];
    snprintf(query, sizeof query, "partNumber=%d&%s", ++draft->parts, draft->upload_query);
    struct reply reply;
    status = upload(draft, "PUT", query, draft->part, draft->filled, &reply);
    draft->filled = 0;
    if (status == 0 &&
        fprintf(draft->manifest, "<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>",
                draft->parts, reply.etag) < 0) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    return status;
}

static int complete_parts(lf_s3_draft *draft)
{
    int status = draft->filled > 0 ? send_part(draft) : 0;
    if (status != 0) {
        return status;
    }
    if (fputs("</CompleteMultipartUpload>", draft->manifest) < 0 || fflush(draft->manifest) != 0) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    struct reply reply;
    draft->may_exist = true;
    status = upload(draft, "POST", draft->upload_query, draft->manifest_text, draft->manifest_size,
                    &reply);
    if (status == 0 && !strstr(reply.text, "<CompleteMultipartUploadResult")) {
        return FAIL(LF_EIO, "the store did not confirm the upload of " ADDRESS_FORMAT,
                    ADDRESS_PARTS(&draft->data));
    }
    if (status == 0) {
        free(draft->upload_query);
        draft->upload_query = NULL;
    }
    return status;
}

static int store_data(lf_s3_draft *draft)
{
    if (draft->parts > 0) {
        return complete_parts(draft);
    }
    struct reply reply;
    const int status = upload(draft, "PUT", NULL, draft->part, draft->filled, &reply);
    draft->may_exist = reply.sent > 0;
    return status;
}

int lf_s3_begin(lf_s3 *s3, const char *url, const char *lock, int64_t token, lf_s3_draft **out)
{
    if (!out) {
        return FAIL(LF_EINVAL, "lf_s3_begin needs a place for the draft");
    }
    lf_s3_draft *draft = malloc(sizeof *draft + PART_SIZE);
    if (!draft) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    memset(draft, 0, sizeof *draft);
    int status = lfi_s3_claim(s3, url, lock, token, &draft->claim);
    if (status != 0 || (status = lfi_s3_new_data_name(token, draft->name)) != 0) {
        free(draft);
        return status;
    }
    draft->data = lfi_s3_data_address(&draft->claim.address, draft->name);
    *out = draft;
    return 0;
}

static int check_draft(const lf_s3_draft *draft)
{
    if (!draft) {
        return FAIL(LF_EINVAL, "the draft is NULL");
    }
    return draft->failure == 0
               ? 0
               : FAIL(draft->failure, "the draft of " ADDRESS_FORMAT " has failed before",
                      ADDRESS_PARTS(&draft->claim.address));
}

static int append(lf_s3_draft *draft, const char *data, size_t size)
{
    if (!data && size > 0) {
        return FAIL(LF_EINVAL, "the data is NULL");
    }
    if (size > (uint64_t)(CONTENT_MAX - draft->size)) {
        return too_large(draft->claim.address.key);
    }
    draft->size += (int64_t)size;
    while (size > 0) {
        const int status = draft->filled == PART_SIZE ? send_part(draft) : 0;
        if (status != 0) {
            return status;
        }
        const size_t taken = size < PART_SIZE - draft->filled ? size : PART_SIZE - draft->filled;
        memcpy(draft->part + draft->filled, data, taken);
        draft->filled += taken;
        data += taken;
        size -= taken;
    }
    return 0;
}

int lf_s3_append(lf_s3_draft *draft, const void *data, size_t size)
{
    const int status = check_draft(draft);
    if (status != 0) {
        return status;
    }
    draft->failure = append(draft, data, size);
    return draft->failure;
}

void lf_s3_abort(lf_s3_draft *draft)
{
    if (!draft) {
        return;
    }
    if (draft->upload_query) {
        lfi_s3_discard(draft->claim.s3, &draft->data, draft->upload_query);
    }
    if (draft->may_exist) {
        lfi_s3_discard(draft->claim.s3, &draft->data, NULL);
    }
    if (draft->manifest) {
        fclose(draft->manifest);
    }
    free(draft->manifest_text);
    free(draft->upload_query);
    free(draft);
}

int lf_s3_commit(lf_s3_draft *draft)
{
    int status = check_draft(draft);
    if (status == 0 && (status = store_data(draft)) == 0) {
        status = lfi_s3_publish(&draft->claim, draft->name, draft->size);
        /* Data that the head names, or may come to name, must stay. */
        draft->may_exist = status != 0 && status != LF_EUNKNOWN;
    }
    lf_s3_abort(draft);
    return status;
}

static int commit_unless_failed(lf_s3_draft *draft, int status)
{
    if (status == 0) {
        return lf_s3_commit(draft);
    }
    lf_s3_abort(draft);
    return status;
}

int lf_s3_write(lf_s3 *s3, const char *url, const char *lock, int64_t token, const void *data,
                size_t size)
{
    lf_s3_draft *draft = NULL;
    const int status = lf_s3_begin(s3, url, lock, token, &draft);
    return status == 0 ? commit_unless_failed(draft, lf_s3_append(draft, data, size)) : status;
}

static int append_input(lf_s3_draft *draft, const char *url, int input)
{
    struct stat file;
    if (fstat(input, &file) == 0 && S_ISREG(file.st_mode) &&
        file.st_size - lseek(input, 0, SEEK_CUR) > CONTENT_MAX) {
        return too_large(url);
    }
    char chunk[16 * 1024];
    int status = 0;
    for (ssize_t size = 0; status == 0 && (size = read(input, chunk, sizeof chunk)) != 0;) {
        if (size > 0) {
            status = lf_s3_append(draft, chunk, (size_t)size);
        } else if (errno != EINTR) {
            status = lfi_guard_fail_io(url, "read the new content of", errno);
        }
    }
    return status;
}

int lf_s3_write_fd(lf_s3 *s3, const char *url, const char *lock, int64_t token, int input)
{
    lf_s3_draft *draft = NULL;
    int status = lfi_guard_check_input(input);
    status = status != 0 ? status : lf_s3_begin(s3, url, lock, token, &draft);
    return status == 0 ? commit_unless_failed(draft, append_input(draft, url, input)) : status;
}
