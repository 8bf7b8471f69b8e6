/* One RPC: its request bytes, its reply bytes cut into messages, and how it ended. No I/O. */
#ifndef LF_ETCD_GRPC_STREAM_H
#define LF_ETCD_GRPC_STREAM_H

#include "etcd/buffer.h"
#include "etcd/rpc.h"
#include "util/list.h"

/* Before each message stand a byte that says whether it is compressed, and four with its size. */
#define GRPC_PREFIX_SIZE 5

enum stream_end {
    STREAM_OPEN,
    STREAM_FINISHED, /* the server has said all that it will */
    STREAM_REFUSED,  /* the server says that it did not begin the request */
    STREAM_RESET,
    STREAM_CUT_OFF, /* the session broke or was retired, and its failure says why */
};

struct grpc_stream {
    /* The owner sets these before the start. It may append to the request of a watch later. */
    enum rpc rpc;
    int timeout_ms;         /* 0 for a watch */
    const char *auth_token; /* borrowed; NULL without a login */
    struct buffer request;

    struct grpc_session *session; /* NULL before the start */
    struct list link;             /* in one of the session's lists */
    struct list ready_link;       /* linked while there is news for the owner */
    int32_t id;                   /* 0 for as long as nothing can have been sent */
    size_t request_sent;

    struct buffer reply;
    size_t reply_read;
    int http_status; /* 0 before the headers */
    bool has_grpc_content;
    int grpc_status; /* -1 before it came */
    enum stream_end end;
    struct buffer grpc_message;
    const char *reset_code; /* HTTP/2's name for it, after STREAM_RESET */
};

void lfi_stream_init(struct grpc_stream *stream, enum rpc rpc);
void lfi_stream_free(struct grpc_stream *stream);

/* Takes a header or a trailer of the reply. */
void lfi_stream_take_header(struct grpc_stream *stream, struct bytes name, struct bytes value);

/* Whether the reply's headers announced gRPC messages. */
static inline bool stream_carries_messages(const struct grpc_stream *stream)
{
    return stream->http_status == 200 && stream->has_grpc_content;
}

/* Gives the next whole message, which is valid until the next call or the next input. False if
 * there is none. Then `failure` is set if none can come any more, and is untouched otherwise. */
bool lfi_stream_next_message(struct grpc_stream *stream, const struct failure *session_failure,
                             struct bytes *message, struct failure *failure);

#endif
