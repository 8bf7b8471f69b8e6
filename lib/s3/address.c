#include "s3/address.h"

#include "util/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define SCHEME "s3://"
#define BUCKET_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789.-"

int lfi_s3_parse_prefix(const char *url, struct address *out)
{
    /* Text that is no such URL is not quoted, as it may hold a password. */
    if (!url || strncmp(url, SCHEME, strlen(SCHEME)) != 0) {
        return FAIL(LF_EINVAL, "an object is named as s3://BUCKET/KEY");
    }
    const char *bucket = url + strlen(SCHEME);
    const size_t length = strcspn(bucket, "/");
    if (length < 3 || length > BUCKET_MAX || strspn(bucket, BUCKET_CHARACTERS) != length) {
        return FAIL(LF_EINVAL, "the bucket in s3://BUCKET/KEY must have 3 to 63 small letters, "
                               "digits, dots or hyphens. A server goes in AWS_ENDPOINT_URL");
    }
    const char *key = bucket + length + (bucket[length] == '/');
    if (strlen(key) > GUARDED_KEY_MAX) {
        return FAIL(LF_EINVAL, "the key is too long: the limit is %d bytes", GUARDED_KEY_MAX);
    }
    snprintf(out->bucket, sizeof out->bucket, "%.*s", (int)length, bucket);
    snprintf(out->key, sizeof out->key, "%s", key);
    return 0;
}

/* Servers and proxies disagree on whether such keys are others in disguise. */
static bool has_odd_segment(const char *key)
{
    for (;;) {
        const size_t length = strcspn(key, "/");
        if (length <= 2 && strspn(key, ".") == length) {
            return true;
        }
        if (!key[length]) {
            return false;
        }
        key += length + 1;
    }
}

int lfi_s3_parse_url(const char *url, struct address *out)
{
    const int status = lfi_s3_parse_prefix(url, out);
    if (status != 0) {
        return status;
    }
    if (has_odd_segment(out->key)) {
        return FAIL(LF_EINVAL,
                    ADDRESS_FORMAT " names no object: neither the key nor a part of it between "
                                   "slashes may be empty, \".\" or \"..\"",
                    ADDRESS_PARTS(out));
    }
    if (strstr(out->key, DATA_FOLDER)) {
        return FAIL(LF_EINVAL, ADDRESS_FORMAT " is in a folder that holds the guard's own data",
                    ADDRESS_PARTS(out));
    }
    return 0;
}

struct address lfi_s3_data_address(const struct address *guarded, const char *name)
{
    struct address data = *guarded;
    const size_t length = strlen(data.key);
    snprintf(data.key + length, sizeof data.key - length, DATA_FOLDER "%s", name);
    return data;
}

int lfi_s3_new_id(char id[ID_LENGTH + 1])
{
    uint64_t random = 0;
    if (getentropy(&random, sizeof random) != 0) {
        return FAIL(LF_EIO, "the kernel gives no random numbers");
    }
    snprintf(id, ID_LENGTH + 1, "%016" PRIx64, random);
    return 0;
}

bool lfi_s3_is_id(const char *text)
{
    return strspn(text, "0123456789abcdef") == ID_LENGTH;
}

int lfi_s3_new_data_name(int64_t token, char name[DATA_NAME_SIZE])
{
    return lfi_s3_new_id(name + snprintf(name, DATA_NAME_SIZE, "%" PRId64 "-", token));
}

int64_t lfi_s3_data_token(const char *name)
{
    const size_t digits = strspn(name, "0123456789");
    if (name[digits] != '-' || name[0] == '0' || !lfi_s3_is_id(name + digits + 1) ||
        name[digits + 1 + ID_LENGTH]) {
        return 0;
    }
    errno = 0;
    const int64_t token = strtoll(name, NULL, 10);
    return errno == 0 ? token : 0;
}
