/* A real MinIO on loopback, which ends with the process that started it. It needs no Check. */
#ifndef STORES_S3_SERVER_H
#define STORES_S3_SERVER_H

#include <stdbool.h>

#define S3_KEY_ID "test-key-id"
#define S3_SECRET "test/secret+key"

struct s3_server {
    int port;
    const char *endpoint;
    const char *directory;
    const char *certificate; /* NULL without TLS */
};

/* Returns once it serves. If this machine lacks MinIO, it reports a skip and gives false. */
bool s3_server_start(bool tls, struct s3_server *out);

/* Kills the server, and returns once it serves again. */
void s3_server_crash(const struct s3_server *server);

/* Points this process's AWS_* variables at an endpoint, with the server's credentials. */
void s3_use_endpoint(const char *endpoint);

/* Sends a signed request with curl(1), and gives the reply's body. The path starts with the bucket.
 * `body` may be NULL. */
const char *s3_plain(const struct s3_server *server, const char *method, const char *path,
                     const char *body);

#endif
