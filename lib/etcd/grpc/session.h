/* The HTTP/2 side of one connection, on libnghttp2: bytes in and bytes out, with no I/O or clock.
 * It never calls the owners of streams. A stream with news joins the `ready` list instead. */
#ifndef LF_ETCD_GRPC_SESSION_H
#define LF_ETCD_GRPC_SESSION_H

#include "etcd/grpc/stream.h"
#include "etcd/transport.h"

#include <nghttp2/nghttp2.h>

#define CAUSE_SILENCE "the connection went silent"

#define SESSION_LINGERING_MAX 32
#define PING_DATA_SIZE 8

struct grpc_session {
    nghttp2_session *nghttp2;
    const struct endpoint *endpoint;
    struct list *ready;
    struct list unsent;  /* streams that nghttp2 does not have yet */
    struct list started; /* the others, until their owners release them */

    bool established; /* the server's SETTINGS came, so requests may leave */
    bool retired;     /* it takes no new stream, and `failure` says why */
    bool broken;      /* it is retired, and does no more I/O */
    struct failure failure;

    bool owes_ping_ack;
    uint8_t ping_data[PING_DATA_SIZE];

    /* The latest streams that were answered and released before the server closed them. */
    int32_t lingering[SESSION_LINGERING_MAX];
    size_t lingering_count;
};

/* False without memory; close it even then. */
bool lfi_session_open(struct grpc_session *session, const struct endpoint *endpoint,
                      struct list *ready);

/* Every stream must have been released. */
void lfi_session_close(struct grpc_session *session);

/* Queues the request. The session must not be retired. */
void lfi_session_start(struct grpc_session *session, struct grpc_stream *stream);

/* Call it after appending to the request of a started stream. */
void lfi_session_resume(struct grpc_stream *stream);

/* Takes the stream out of its session, if it has one, and frees its buffers. The server sees a
 * normal end if the request was `answered`, and a cancel otherwise. */
void lfi_session_release(struct grpc_stream *stream, bool answered);

void lfi_session_receive(struct grpc_session *session, struct bytes input);

/* Appends what there is to send, and stops once `output` holds at least `enough` bytes. */
void lfi_session_produce(struct grpc_session *session, struct buffer *output, size_t enough);

void lfi_session_ping(struct grpc_session *session);
void lfi_session_ack_ping(struct grpc_session *session);

/* Ends the watches and the unsent calls with this cause. Calls in flight may still be answered. */
void lfi_session_retire(struct grpc_session *session, const char *cause);

/* Ends the watches that wait for the handshake, with this cause. Calls go on waiting. */
void lfi_session_drop_unsent_watches(struct grpc_session *session, const char *cause);

/* Ends every stream with the failure that the caller has put in `session->failure`. */
void lfi_session_break(struct grpc_session *session);
void lfi_session_break_without_memory(struct grpc_session *session);

#endif
