/* Inside the harness: one HTTP request to one member, with no code of the library under test. */
#ifndef HARNESS_HTTP_H
#define HARNESS_HTTP_H

#include "cluster.h"

#include <cjson/cJSON.h>

struct http_reply {
    long status;       /* 0 if no reply came */
    const char *text;  /* the body, or why no reply came */
    const cJSON *json; /* NULL unless the body is JSON */
};

/* GET, or POST if there is a body. The token may be NULL. */
struct http_reply http_request(const struct cluster *cluster, int member, const char *path,
                               const char *body, const char *token);

/* POST to the gateway, as root if auth is on. */
struct http_reply http_call(const struct cluster *cluster, int member, const char *path,
                            const char *body);

/* A string field, or "" if it is absent. */
const char *json_text(const cJSON *object, const char *field);

#endif
