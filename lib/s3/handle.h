/* A handle: the settings, and a connection. */
#ifndef LF_S3_HANDLE_H
#define LF_S3_HANDLE_H

#include "leasefence-s3.h"
#include "s3/address.h"
#include "util/fork.h"

#include <curl/curl.h>

/* The multi handle keeps the sockets open between requests. */
struct s3_connection {
    CURL *curl;
    CURLM *multi;
};

struct lf_s3 {
    char *key_id; /* the strings are owned, and NULL if they are not set */
    char *secret;
    char *session_token;
    char *region;
    char *ca_bundle;
    char *endpoint; /* with a scheme, and without a slash at its end; NULL for AWS */
    struct s3_connection connection;
    struct fork_detector fork;
    char probed_bucket[BUCKET_MAX + 1]; /* the last that was seen to obey conditions */
    bool probed_overlap;                /* and to do so for writes that overlap */
};

/* A failure has its cause recorded, and leaves the connection closed. */
int lfi_s3_connection_open(struct s3_connection *out);
void lfi_s3_connection_close(struct s3_connection *connection);

/* 0 if this process may use the handle, or else a failure with its cause recorded. */
int lfi_s3_check_handle(const lf_s3 *s3);

#endif
