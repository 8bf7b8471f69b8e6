#include "s3/handle.h"

#include "util/error.h"
#include "util/multi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r\n"
#define REGION_MAX 64
#define REGION_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

const char *lf_s3_last_error(void)
{
    return lfi_error_text();
}

static const char *look_up(const char *const *settings, const char *name)
{
    if (!settings) {
        return secure_getenv(name);
    }
    const size_t length = strlen(name);
    for (; *settings; settings++) {
        if (strncmp(*settings, name, length) == 0 && (*settings)[length] == '=') {
            return *settings + length + 1;
        }
    }
    return NULL;
}

/* Copies a value without the blanks around it, unless it is empty or *out is set already. */
static int copy_setting(const char *const *settings, const char *name, char **out)
{
    const char *value = look_up(settings, name);
    if (*out || !value) {
        return 0;
    }
    value += strspn(value, BLANKS);
    size_t length = strlen(value);
    while (length > 0 && strchr(BLANKS, value[length - 1])) {
        length--;
    }
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)value[i] < ' ') {
            return FAIL(LF_EINVAL, "%s holds a line break or another control character", name);
        }
    }
    if (length == 0) {
        return 0;
    }
    *out = strndup(value, length);
    return *out ? 0 : FAIL(LF_ENOMEM, "out of memory");
}

/* An endpoint without a scheme gets TLS. A bad one is not quoted, as it may hold a password. */
static int normalize_endpoint(lf_s3 *s3)
{
    const char *given = s3->endpoint;
    const bool plain = strncasecmp(given, "http://", strlen("http://")) == 0;
    const bool has_scheme = plain || strncasecmp(given, "https://", strlen("https://")) == 0;
    const char *rest = has_scheme ? strstr(given, "//") + 2 : given;
    size_t length = strlen(rest);
    while (length > 0 && rest[length - 1] == '/') {
        length--;
    }
    if (length == 0 || *rest == '/' || strstr(rest, "://") || strpbrk(rest, "@?#\\\"' ")) {
        return FAIL(LF_EINVAL, "AWS_ENDPOINT_URL must be https://HOST[:PORT] or "
                               "http://HOST[:PORT], without credentials or quotes");
    }
    char *endpoint = NULL;
    if (asprintf(&endpoint, "%s://%.*s", plain ? "http" : "https", (int)length, rest) < 0) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    free(s3->endpoint);
    s3->endpoint = endpoint;
    return 0;
}

static int configure(lf_s3 *s3, const char *const *settings)
{
    const struct {
        const char *name;
        char **value;
    } names[] = {{"AWS_ACCESS_KEY_ID", &s3->key_id},        {"AWS_SECRET_ACCESS_KEY", &s3->secret},
                 {"AWS_SESSION_TOKEN", &s3->session_token}, {"AWS_REGION", &s3->region},
                 {"AWS_DEFAULT_REGION", &s3->region},       {"AWS_ENDPOINT_URL_S3", &s3->endpoint},
                 {"AWS_ENDPOINT_URL", &s3->endpoint},       {"AWS_CA_BUNDLE", &s3->ca_bundle}};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const int status = copy_setting(settings, names[i].name, names[i].value);
        if (status != 0) {
            return status;
        }
    }
    if (!s3->key_id || !s3->secret) {
        return FAIL(LF_EINVAL,
                    "%s is not set. Profiles and instance roles are not read: `aws configure "
                    "export-credentials --format env` prints their variables",
                    s3->key_id ? "AWS_SECRET_ACCESS_KEY" : "AWS_ACCESS_KEY_ID");
    }
    if (!s3->region && !(s3->region = strdup("us-east-1"))) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    /* The region becomes part of a host's name. */
    if (strlen(s3->region) > REGION_MAX || s3->region[strspn(s3->region, REGION_CHARACTERS)]) {
        return FAIL(LF_EINVAL, "AWS_REGION must be the name of a region, such as eu-west-1");
    }
    return s3->endpoint ? normalize_endpoint(s3) : 0;
}

int lfi_s3_connection_open(struct s3_connection *out)
{
    *out = (struct s3_connection){curl_easy_init(), new_multi_closed_on_exec()};
    if (!out->curl || !out->multi) {
        lfi_s3_connection_close(out);
        return FAIL(LF_ENOMEM, "out of memory or file descriptors");
    }
    return 0;
}

void lfi_s3_connection_close(struct s3_connection *connection)
{
    curl_easy_cleanup(connection->curl);
    curl_multi_cleanup(connection->multi);
    *connection = (struct s3_connection){0};
}

static void free_secret(char *secret)
{
    if (secret) {
        explicit_bzero(secret, strlen(secret));
    }
    free(secret);
}

static void free_handle(lf_s3 *s3)
{
    lfi_s3_connection_close(&s3->connection);
    curl_global_cleanup();
    lfi_fork_detector_clear(&s3->fork);
    free(s3->key_id);
    free_secret(s3->secret);
    free_secret(s3->session_token);
    free(s3->region);
    free(s3->ca_bundle);
    free(s3->endpoint);
    free(s3);
}

int lf_s3_open(const char *const *settings, lf_s3 **out)
{
    if (!out) {
        return FAIL(LF_EINVAL, "lf_s3_open needs a place for the handle");
    }
    lf_s3 *s3 = calloc(1, sizeof *s3);
    if (!s3 || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        free(s3);
        return FAIL(LF_ENOMEM, "out of memory");
    }
    int status = lfi_s3_connection_open(&s3->connection);
    if (status == 0) {
        status = lfi_fork_detector_init(&s3->fork);
    }
    if (status == 0) {
        status = configure(s3, settings);
    }
    if (status == 0) {
        *out = s3;
    } else {
        free_handle(s3);
    }
    return status;
}

void lf_s3_close(lf_s3 *s3)
{
    if (s3 && !has_forked(&s3->fork)) {
        free_handle(s3);
    }
}

int lfi_s3_check_handle(const lf_s3 *s3)
{
    if (!s3) {
        return FAIL(LF_EINVAL, "the S3 handle is NULL");
    }
    return has_forked(&s3->fork) ? FAIL(LF_EFORKED, "the S3 handle belongs to the parent process")
                                 : 0;
}
