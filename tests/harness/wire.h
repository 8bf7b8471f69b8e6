/* Inside the harness: as much of HTTP/1.1 and HTTP/2 as it takes to name requests and answer them.
 */
#ifndef HARNESS_WIRE_H
#define HARNESS_WIRE_H

#include "proxy.h"

#include <stdint.h>
#include <stdio.h>

#define WIRE_FRAME_HEADER 9

/* What a fake member says. */
struct wire_answer {
    enum {
        WIRE_NOTHING,
        WIRE_ERROR,
        WIRE_BODY,
        WIRE_GARBAGE
    } kind;
    int grpc_code;
    const char *bytes; /* for an error, its message */
    size_t size;
};

/* The HTTP/2 body that a fake member is sending, as fast as the client's windows allow. */
struct wire_body {
    size_t stream; /* 0 if there is none */
    size_t sent;
    int64_t stream_window;
    int64_t initial_window;
    int64_t connection_window;
};

/* Reads what the client of one connection sends. Starts zeroed. */
struct wire_reader {
    bool started;
    bool http2;
    size_t skip;                             /* bytes that are of no interest */
    uint8_t frame[WIRE_FRAME_HEADER + 4096]; /* the HTTP/2 frame that is arriving */
    size_t frame_size;
    struct nghttp2_hd_inflater *inflater; /* decodes HTTP/2 headers */
    struct wire_body body;
};

/* Takes the next bytes, and counts each request that starts in them in `requests`, by kind. Unless
 * `out` is NULL, it writes there what a member that gives that answer would send. */
void wire_read(struct wire_reader *reader, const uint8_t *bytes, size_t size, int *requests,
               const struct wire_answer *answer, FILE *out);

void wire_reader_free(struct wire_reader *reader);

#endif
