/* Reading content and marks. */
#include "guard/guard.h"
#include "s3/listing.h"
#include "s3/mark.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How often the content may be replaced between the read of the head and that of the data. */
#define RESTARTS_MAX 100

struct download {
    body_sink sink;
    void *user;
    int64_t received;
};

static int pass_on(const char *data, size_t size, void *user)
{
    struct download *download = user;
    download->received += (int64_t)size;
    return download->sink(data, size, download->user);
}

/* LF_ENOTFOUND if the data object has gone, and the sink then has nothing. */
static int get_data(const struct claim *claim, body_sink sink, void *user)
{
    const struct address data = lfi_s3_data_address(&claim->address, claim->head.data);
    struct download download = {.sink = sink, .user = user};
    const struct s3_request request = {
        .method = "GET", .address = &data, .sink = pass_on, .user = &download};
    struct reply reply;
    const int status = lfi_s3_send(claim->s3, &request, &reply);
    if (status == 0 && download.received != claim->head.size) {
        return FAIL(LF_ECORRUPT,
                    "the content in " ADDRESS_FORMAT " is damaged: it has %" PRId64
                    " bytes instead of %" PRId64,
                    ADDRESS_PARTS(&data), download.received, claim->head.size);
    }
    return status == LF_EBUSY ? LF_EIO : status;
}

static int get_head(lf_s3 *s3, const char *url, const char *lock, int64_t token, struct claim *out)
{
    if (lock || token != 0) {
        return lfi_s3_claim(s3, url, lock, token, out);
    }
    out->s3 = s3;
    const int status = lfi_s3_parse_url(url, &out->address);
    return status == 0 ? lfi_s3_head_get(s3, &out->address, &out->head, NULL) : status;
}

static int read_content(lf_s3 *s3, const char *url, const char *lock, int64_t token, body_sink sink,
                        void *user)
{
    char missing[DATA_NAME_SIZE] = "";
    for (int restarts = 0; restarts < RESTARTS_MAX; restarts++) {
        struct claim claim;
        int status = get_head(s3, url, lock, token, &claim);
        if (status != 0) {
            return status;
        }
        if (!*claim.head.data) {
            return FAIL(LF_ENOTFOUND, "\"%s\" does not exist, or its content was deleted", url);
        }
        if (strcmp(claim.head.data, missing) == 0) {
            return FAIL(LF_ECORRUPT,
                        "\"%s\" is damaged: its content, \"%s" DATA_FOLDER "%s\", was removed "
                        "without the guard, perhaps by a lifecycle rule",
                        url, url, missing);
        }
        if ((status = get_data(&claim, sink, user)) != LF_ENOTFOUND) {
            return status;
        }
        memcpy(missing, claim.head.data, sizeof missing);
    }
    return FAIL(LF_EUNAVAILABLE, "\"%s\" is replaced faster than it can be read", url);
}

static int to_stream(const char *data, size_t size, void *stream)
{
    return fwrite(data, 1, size, stream) == size ? 0 : FAIL(LF_ENOMEM, "out of memory");
}

int lf_s3_read(lf_s3 *s3, const char *url, const char *lock, int64_t token, char **data,
               size_t *size)
{
    if (!data) {
        return FAIL(LF_EINVAL, "lf_s3_read needs a place for the content");
    }
    char *content = NULL;
    size_t content_size = 0;
    FILE *stream = open_memstream(&content, &content_size);
    if (!stream) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    int status = read_content(s3, url, lock, token, to_stream, stream);
    if ((fclose(stream) != 0 || !content) && status == 0) {
        status = FAIL(LF_ENOMEM, "out of memory");
    }
    if (status != 0) {
        free(content);
        return status;
    }
    *data = content;
    if (size) {
        *size = content_size;
    }
    return 0;
}

struct output {
    int fd;
    const char *url;
};

static int to_descriptor(const char *data, size_t size, void *user)
{
    const struct output *output = user;
    while (size > 0) {
        const ssize_t written = write(output->fd, data, size);
        if (written >= 0) {
            data += written;
            size -= (size_t)written;
        } else if (errno != EINTR) {
            return lfi_guard_fail_io(output->url, "write out the content of", errno);
        }
    }
    return 0;
}

int lf_s3_read_fd(lf_s3 *s3, const char *url, const char *lock, int64_t token, int output)
{
    return read_content(s3, url, lock, token, to_descriptor, &(struct output){output, url});
}

int lf_s3_mark(lf_s3 *s3, const char *url, int64_t *token, char **lock)
{
    struct claim claim;
    const int status = get_head(s3, url, NULL, 0, &claim);
    if (status != 0) {
        return status;
    }
    if (claim.head.token == 0) {
        return FAIL(LF_ENOTFOUND, "\"%s\" has no mark: nobody has claimed it", url);
    }
    if (lock) {
        char *copy = strdup(claim.head.lock);
        if (!copy) {
            return FAIL(LF_ENOMEM, "out of memory");
        }
        *lock = copy;
    }
    if (token) {
        *token = claim.head.token;
    }
    return 0;
}

static int raise_to_mark(lf_s3 *s3, const struct address *object, int64_t size, void *user)
{
    int64_t *highest = user;
    if (size == 0 || size > HEAD_MAX || strstr(object->key, DATA_FOLDER)) {
        return 0;
    }
    struct head head;
    enum head_condition condition = HEAD_SOUND;
    const int status = lfi_s3_head_get(s3, object, &head, &condition);
    if (status == 0 && head.token > *highest) {
        *highest = head.token;
    }
    return condition == HEAD_FOREIGN ? 0 : status;
}

int lf_s3_highest(lf_s3 *s3, const char *url, int64_t *token)
{
    struct address prefix;
    int64_t highest = 0;
    int status = token ? lfi_s3_parse_prefix(url, &prefix)
                       : FAIL(LF_EINVAL, "lf_s3_highest needs a place for the token");
    if (status == 0 && (status = lfi_s3_list(s3, &prefix, raise_to_mark, &highest)) == 0) {
        *token = highest;
    }
    return status;
}
