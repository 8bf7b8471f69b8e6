/* An HTTP/2 server that the test plays by hand, frame by frame, on the thread that drives the
 * transport. It keeps no rule of the protocol by itself. */
#ifndef TRANSPORT_MOCK_HTTP2_H
#define TRANSPORT_MOCK_HTTP2_H

#include "driver.h"

#include <nghttp2/nghttp2.h>

#define LITERAL(text) ((struct bytes){text, sizeof(text) - 1})

/* Header fields in HPACK, each spelt out. The lengths are in octal. */
#define HTTP_STATUS(digits) "\0\007:status\003" digits
#define GRPC_HEADERS HTTP_STATUS("200") "\0\014content-type\020application/grpc"
#define GRPC_STATUS(digit) "\0\013grpc-status\001" digit

/* A message, with its prefix, that answers a put or a range: a header with revision 5. */
#define SOUND_REPLY "\0\0\0\0\004\x0a\x02\x18\x05"

struct mock_server {
    int listener;
    struct transport_driver *driver; /* its one endpoint is this server */
};

struct mock_connection {
    struct transport_driver *driver;
    int fd;
};

struct mock_frame {
    uint8_t type;
    uint8_t flags;
    uint32_t stream;
    struct bytes payload;
};

struct mock_server mock_start(void);

/* Each of these drives the transport while it waits. */

/* The client's first bytes are left unread. */
struct mock_connection mock_accept(struct mock_server server);

/* Also reads the client's preface, and sends SETTINGS with this payload. */
struct mock_connection mock_accept_http2(struct mock_server server, struct bytes settings);

struct bytes mock_read(struct mock_connection connection, size_t size);
void mock_write(struct mock_connection connection, struct bytes bytes);

/* Passes over frames of other types. */
struct mock_frame mock_await(struct mock_connection connection, uint8_t type);
struct mock_frame mock_next_frame(struct mock_connection connection);
void mock_send(struct mock_connection connection, struct mock_frame frame);

/* Sends headers, SOUND_REPLY and trailers. */
void mock_answer(struct mock_connection connection, uint32_t stream);

/* Returns once the client has closed the connection. */
void mock_await_close(struct mock_connection connection);

#endif
