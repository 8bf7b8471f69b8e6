#include "s3/head.h"

#include "guard/guard.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "leasefence-s3 "
#define VERSION_WRITTEN 1
#define NONE "-"

struct head_text {
    char bytes[HEAD_MAX + 1];
    size_t size;
};

size_t lfi_s3_head_format(const struct head *head, char text[HEAD_MAX])
{
    char *lock = curl_easy_escape(NULL, head->lock, 0);
    if (!lock) {
        return 0;
    }
    const size_t size =
        (size_t)snprintf(text, HEAD_MAX,
                         MAGIC "%d\nlock %s\ntoken %" PRId64 "\nfirst-token %" PRId64
                               "\ndata %s\nsize %" PRId64 "\nchanges%s\n",
                         VERSION_WRITTEN, lock, head->token, head->first_token,
                         *head->data ? head->data : NONE, head->size, head->changes);
    curl_free(lock);
    return size + (size_t)snprintf(text + size, HEAD_MAX - size, "checksum %016" PRIx64 "\n",
                                   lfi_guard_checksum(text, size));
}

/* Copies the rest of the line that starts so. */
static bool copy_field(const char *text, const char *start, char *out, size_t room)
{
    const char *value = strstr(text, start);
    if (!value) {
        return false;
    }
    value += strlen(start);
    const size_t length = strcspn(value, "\r\n");
    return snprintf(out, room, "%.*s", (int)length, value) < (int)room;
}

/* -1 if it is missing or no such number. */
static int64_t number_field(const char *text, const char *start)
{
    char digits[20];
    if (!copy_field(text, start, digits, sizeof digits) || !*digits ||
        digits[strspn(digits, "0123456789")]) {
        return -1;
    }
    const unsigned long long number = strtoull(digits, NULL, 10);
    return number <= INT64_MAX ? (int64_t)number : -1;
}

static bool parse_content(const char *text, struct head *head)
{
    head->size = number_field(text, "\nsize ");
    if (head->size < 0 || !copy_field(text, "\ndata ", head->data, sizeof head->data)) {
        return false;
    }
    if (strcmp(head->data, NONE) == 0) {
        *head->data = '\0';
    }
    return !*head->data || lfi_s3_data_token(head->data) > 0;
}

/* A head is sound if writing what was understood of it gives the same bytes. */
static int parse_mark(const struct head_text *text, struct head *head, bool *sound)
{
    char scratch[HEAD_MAX];
    head->token = number_field(text->bytes, "\ntoken ");
    head->first_token = number_field(text->bytes, "\nfirst-token ");
    *sound = head->token >= 0 && head->first_token >= 0 &&
             copy_field(text->bytes, "\nchanges", head->changes, sizeof head->changes) &&
             head->changes[0] == ' ' && lfi_s3_is_id(head->changes + 1) &&
             copy_field(text->bytes, "\nlock ", scratch, sizeof scratch);
    if (!*sound) {
        return 0;
    }
    char *lock = curl_easy_unescape(NULL, scratch, 0, NULL);
    snprintf(head->lock, sizeof head->lock, "%s", lock ? lock : "");
    const size_t size = lock ? lfi_s3_head_format(head, scratch) : 0;
    curl_free(lock);
    *sound = size == text->size && memcmp(scratch, text->bytes, size) == 0;
    return size > 0 ? 0 : FAIL(LF_ENOMEM, "out of memory");
}

static int parse(const struct head_text *text, const struct address *address, struct head *head,
                 enum head_condition *condition)
{
    if (strncmp(text->bytes, MAGIC, strlen(MAGIC)) != 0) {
        *condition = HEAD_FOREIGN;
        return FAIL(LF_EINVAL,
                    ADDRESS_FORMAT " is an ordinary object, which the guard neither reads nor "
                                   "replaces. Choose another key, or move the object away and "
                                   "write its content through the guard",
                    ADDRESS_PARTS(address));
    }
    if (number_field(text->bytes, MAGIC) > VERSION_WRITTEN) {
        *condition = HEAD_NEWER;
        return FAIL(LF_ECORRUPT,
                    ADDRESS_FORMAT
                    " has a newer format than this release reads: upgrade leasefence",
                    ADDRESS_PARTS(address));
    }
    if (!parse_content(text->bytes, head)) {
        *condition = HEAD_BEYOND_REPAIR;
        return FAIL(LF_ECORRUPT,
                    ADDRESS_FORMAT " is damaged, and no longer names its content. Stop all "
                                   "holders, save the content from the folder KEY" DATA_FOLDER
                                   ", remove both, and write it again",
                    ADDRESS_PARTS(address));
    }
    bool sound = false;
    const int status = parse_mark(text, head, &sound);
    if (status != 0 || sound) {
        return status;
    }
    *condition = HEAD_DAMAGED;
    return FAIL(LF_ECORRUPT,
                "the mark of " ADDRESS_FORMAT " is damaged. Stop all holders and reset it with "
                "`leasefence s3 reset`",
                ADDRESS_PARTS(address));
}

/* Stops the download of an object that is too large for a head. */
static int collect(const char *data, size_t size, void *user)
{
    struct head_text *text = user;
    const size_t room = HEAD_MAX - text->size;
    const size_t taken = size < room ? size : room;
    memcpy(text->bytes + text->size, data, taken);
    text->size += taken;
    return taken == size ? 0 : LF_ELIMIT;
}

int lfi_s3_head_get(lf_s3 *s3, const struct address *address, struct head *out,
                    enum head_condition *condition)
{
    enum head_condition ignored = HEAD_SOUND;
    condition = condition ? condition : &ignored;
    *condition = HEAD_SOUND;
    *out = (struct head){0};
    struct head_text text = {0};
    const struct s3_request request = {
        .method = "GET", .address = address, .sink = collect, .user = &text};
    struct reply reply;
    int status = lfi_s3_send(s3, &request, &reply);
    if (status != 0 && status != LF_ELIMIT) {
        return status == LF_ENOTFOUND ? 0 : status == LF_EBUSY ? LF_EIO : status;
    }
    memcpy(out->etag, reply.etag, sizeof out->etag);
    status = parse(&text, address, out, condition);
    if (*condition == HEAD_DAMAGED && !*out->etag) {
        *condition = HEAD_BEYOND_REPAIR;
    }
    if (status == 0 && !*out->etag) {
        return FAIL(LF_EINVAL, "the store gives no ETag for " ADDRESS_FORMAT ", so it cannot fence",
                    ADDRESS_PARTS(address));
    }
    return status;
}
