#include "etcd/grpc/session.h"

#include "etcd/grpc/proto_encode.h"

/* The server sends no more than this ahead of what was read here. That bounds how many bytes of
 * large replies can stand before the reply to a renewal. */
#define RECEIVE_WINDOW (256 << 10)

static struct grpc_stream *stream_of(struct list *link)
{
    return CONTAINER_OF(link, struct grpc_stream, link);
}

/* NULL once the stream has ended or was released. */
static struct grpc_stream *open_stream(nghttp2_session *nghttp2, int32_t id)
{
    struct grpc_stream *stream = nghttp2_session_get_stream_user_data(nghttp2, id);
    return stream && stream->end == STREAM_OPEN ? stream : NULL;
}

static void mark_ready(struct grpc_stream *stream)
{
    if (list_empty(&stream->ready_link)) {
        list_append(stream->session->ready, &stream->ready_link);
    }
}

static void end_stream(struct grpc_stream *stream, enum stream_end end)
{
    if (stream->end == STREAM_OPEN) {
        stream->end = end;
        mark_ready(stream);
    }
}

static void cut_off_streams(struct grpc_session *session)
{
    LIST_EACH (link, &session->started) {
        if (session->broken || stream_of(link)->rpc == RPC_WATCH) {
            end_stream(stream_of(link), STREAM_CUT_OFF);
        }
    }
    LIST_EACH (link, &session->unsent) {
        end_stream(stream_of(link), STREAM_CUT_OFF);
    }
}

void lfi_session_retire(struct grpc_session *session, const char *cause)
{
    if (!session->retired) {
        session->retired = true;
        lfi_failure_set(&session->failure, ETCD_UNKNOWN, "%s", cause);
        cut_off_streams(session);
    }
}

void lfi_session_drop_unsent_watches(struct grpc_session *session, const char *cause)
{
    lfi_failure_set(&session->failure, ETCD_UNKNOWN, "%s", cause);
    LIST_EACH (link, &session->unsent) {
        if (stream_of(link)->rpc == RPC_WATCH) {
            end_stream(stream_of(link), STREAM_CUT_OFF);
        }
    }
}

void lfi_session_break(struct grpc_session *session)
{
    session->retired = session->broken = true;
    cut_off_streams(session);
}

void lfi_session_break_without_memory(struct grpc_session *session)
{
    lfi_failure_no_memory(&session->failure);
    lfi_session_break(session);
}

static void break_on_bad_input(struct grpc_session *session)
{
    if (session->established) {
        lfi_failure_malformed(&session->failure, "it breaks the rules of HTTP/2");
    } else {
        lfi_failure_no_http2(&session->failure, session->endpoint->tls);
    }
    lfi_session_break(session);
}

/* Takes the result of a call of nghttp2. After a fatal error, no further call is allowed. */
static void check(struct grpc_session *session, ssize_t result)
{
    if (result == NGHTTP2_ERR_NOMEM) {
        lfi_session_break_without_memory(session);
    } else if (result < 0 && nghttp2_is_fatal((int)result)) {
        break_on_bad_input(session);
    }
}

/* ---- What nghttp2 calls ---- */

static int on_header(nghttp2_session *nghttp2, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *context)
{
    (void)flags;
    (void)context;
    struct grpc_stream *stream = open_stream(nghttp2, frame->hd.stream_id);
    if (stream) {
        lfi_stream_take_header(stream, (struct bytes){(const char *)name, name_size},
                               (struct bytes){(const char *)value, value_size});
    }
    return 0;
}

static int on_data(nghttp2_session *nghttp2, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *context)
{
    (void)flags;
    (void)context;
    struct grpc_stream *stream = open_stream(nghttp2, id);
    if (stream && stream_carries_messages(stream)) {
        lfi_buffer_append(&stream->reply, (struct bytes){(const char *)data, size});
        mark_ready(stream);
    } else if (stream) {
        end_stream(stream, STREAM_FINISHED); /* an error page, of which the status says enough */
    }
    return 0;
}

static int on_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    struct grpc_session *session = context;
    const uint8_t type = frame->hd.type;
    if (type == NGHTTP2_SETTINGS) {
        session->established = true;
    } else if (type == NGHTTP2_GOAWAY) {
        lfi_session_retire(session, "the server is closing the connection");
    } else if (type == NGHTTP2_PING && !(frame->hd.flags & NGHTTP2_FLAG_ACK)) {
        lfi_session_ack_ping(session); /* the one before, if that is still owed */
        session->owes_ping_ack = true;
        memcpy(session->ping_data, frame->ping.opaque_data, PING_DATA_SIZE);
    } else if ((type == NGHTTP2_HEADERS || type == NGHTTP2_DATA) &&
               (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)) {
        struct grpc_stream *stream = open_stream(nghttp2, frame->hd.stream_id);
        if (stream) {
            end_stream(stream, STREAM_FINISHED);
        }
    }
    return 0;
}

/* nghttp2 reports most faults of the server only by sending it a GOAWAY. */
static int on_frame_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    (void)nghttp2;
    struct grpc_session *session = context;
    if (frame->hd.type == NGHTTP2_GOAWAY && !session->broken) {
        break_on_bad_input(session);
    }
    return 0;
}

/* Our headers are few and short, so only a lack of memory keeps nghttp2 from encoding them. */
static int on_frame_not_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, int error,
                             void *context)
{
    (void)nghttp2;
    (void)frame;
    if (error == NGHTTP2_ERR_HEADER_COMP) {
        lfi_session_break_without_memory(context);
    }
    return 0;
}

static int on_stream_closed(nghttp2_session *nghttp2, int32_t id, uint32_t code, void *context)
{
    (void)context;
    struct grpc_stream *stream = open_stream(nghttp2, id);
    if (stream) {
        /* nghttp2 gives this code also to the streams that a GOAWAY leaves out. */
        const bool refused = code == NGHTTP2_REFUSED_STREAM && stream->http_status == 0;
        stream->reset_code = nghttp2_http2_strerror(code);
        end_stream(stream, refused ? STREAM_REFUSED : STREAM_RESET);
    }
    return 0;
}

static ssize_t read_request(nghttp2_session *nghttp2, int32_t id, uint8_t *out, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)source;
    (void)context;
    struct grpc_stream *stream = nghttp2_session_get_stream_user_data(nghttp2, id);
    if (!stream) {
        *flags = NGHTTP2_DATA_FLAG_EOF;
        return 0;
    }
    const size_t left = stream->request.size - stream->request_sent;
    const size_t size = left < room ? left : room;
    if (size == 0) {
        return NGHTTP2_ERR_DEFERRED;
    }
    memcpy(out, stream->request.data + stream->request_sent, size);
    stream->request_sent += size;
    /* A keepalive stays open until its reply, because grpc-proxy does not answer a closed one. */
    if (size == left && stream->rpc != RPC_WATCH && stream->rpc != RPC_KEEPALIVE) {
        *flags = NGHTTP2_DATA_FLAG_EOF;
    }
    return (ssize_t)size;
}

/* ---- What the connection and the owners of streams call ---- */

static void create_nghttp2(struct grpc_session *session)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
        nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
        nghttp2_option_set_no_auto_ping_ack(options, 1);
        /* stream.c checks the few headers that count, and keeps an error whose text is unclean. */
        nghttp2_option_set_no_http_messaging(options, 1);
        nghttp2_session *created;
        if (nghttp2_session_client_new2(&created, callbacks, session, options) == 0) {
            session->nghttp2 = created;
        }
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
}

bool lfi_session_open(struct grpc_session *session, const struct endpoint *endpoint,
                      struct list *ready)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, RECEIVE_WINDOW},
    };
    *session = (struct grpc_session){.endpoint = endpoint, .ready = ready};
    list_init(&session->unsent);
    list_init(&session->started);
    create_nghttp2(session);
    return session->nghttp2 &&
           nghttp2_submit_settings(session->nghttp2, 0, settings,
                                   sizeof settings / sizeof *settings) == 0 &&
           nghttp2_session_set_local_window_size(session->nghttp2, 0, 0, RECEIVE_WINDOW) == 0;
}

void lfi_session_close(struct grpc_session *session)
{
    nghttp2_session_del(session->nghttp2);
}

void lfi_session_start(struct grpc_session *session, struct grpc_stream *stream)
{
    stream->session = session;
    list_append(&session->unsent, &stream->link);
}

void lfi_session_resume(struct grpc_stream *stream)
{
    if (stream->request.failed) {
        mark_ready(stream);
    } else if (stream->id && !stream->session->broken) {
        /* Dropping what has left only once it is the larger part keeps the copying linear. */
        if (stream->request_sent > stream->request.size / 2) {
            lfi_buffer_drop_front(&stream->request, stream->request_sent);
            stream->request_sent = 0;
        }
        check(stream->session, nghttp2_session_resume_data(stream->session->nghttp2, stream->id));
    }
}

static void cancel_stream(struct grpc_session *session, int32_t id)
{
    if (!session->broken) {
        check(session, nghttp2_submit_rst_stream(session->nghttp2, 0, id, NGHTTP2_CANCEL));
    }
}

/* etcd counts a cancelled stream as a failed request, so an answered one is left to end normally.
 * If a server never ends them, each is cancelled when its place in the ring is needed. */
static void let_linger(struct grpc_session *session, int32_t id)
{
    int32_t *place = &session->lingering[session->lingering_count++ % SESSION_LINGERING_MAX];
    check(session, nghttp2_session_resume_data(session->nghttp2, id));
    if (*place && !session->broken && nghttp2_session_find_stream(session->nghttp2, *place)) {
        cancel_stream(session, *place);
    }
    *place = id;
}

void lfi_session_release(struct grpc_stream *stream, bool answered)
{
    struct grpc_session *session = stream->session;
    list_remove(&stream->link);
    list_remove(&stream->ready_link);
    /* Clearing the pointer fails for a stream that nghttp2 has closed already. */
    if (stream->id && !session->broken &&
        nghttp2_session_set_stream_user_data(session->nghttp2, stream->id, NULL) == 0) {
        if (answered) {
            let_linger(session, stream->id);
        } else {
            cancel_stream(session, stream->id);
        }
    }
    lfi_stream_free(stream);
}

void lfi_session_receive(struct grpc_session *session, struct bytes input)
{
    check(session,
          nghttp2_session_mem_recv(session->nghttp2, (const uint8_t *)input.data, input.size));
}

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){without_const(name), without_const(value), strlen(name), strlen(value),
                        NGHTTP2_NV_FLAG_NO_COPY_NAME};
}

static void submit(struct grpc_session *session, struct grpc_stream *stream)
{
    const nghttp2_nv headers[] = {
        header(":method", "POST"),
        header(":scheme", session->endpoint->tls ? "https" : "http"),
        header(":path", lfi_proto_path(stream->rpc)),
        header(":authority",
               endpoint_is_socket(session->endpoint) ? "localhost" : session->endpoint->address),
        header("content-type", "application/grpc"),
        header("te", "trailers"),
        header("hasleader", "true"),
        header("token", stream->auth_token ? stream->auth_token : ""),
    };
    const size_t count = sizeof headers / sizeof *headers - !stream->auth_token;
    const nghttp2_data_provider body = {.read_callback = read_request};
    const int32_t id =
        nghttp2_submit_request(session->nghttp2, NULL, headers, count, &body, stream);
    if (id > 0) {
        stream->id = id;
        list_append(&session->started, &stream->link);
    } else if (id == NGHTTP2_ERR_NOMEM) {
        lfi_session_break_without_memory(session);
    } else {
        lfi_session_retire(session, "the connection has used up its stream ids");
    }
}

void lfi_session_produce(struct grpc_session *session, struct buffer *output, size_t enough)
{
    while (session->established && !session->retired && !list_empty(&session->unsent)) {
        submit(session, stream_of(session->unsent.next));
    }
    while (!session->broken && output->size < enough) {
        const uint8_t *data;
        const ssize_t size = nghttp2_session_mem_send(session->nghttp2, &data);
        if (size <= 0) {
            check(session, size);
            return;
        }
        lfi_buffer_append(output, (struct bytes){(const char *)data, (size_t)size});
        if (output->failed) {
            lfi_session_break_without_memory(session);
        }
    }
}

void lfi_session_ping(struct grpc_session *session)
{
    check(session, nghttp2_submit_ping(session->nghttp2, NGHTTP2_FLAG_NONE, NULL));
}

void lfi_session_ack_ping(struct grpc_session *session)
{
    if (session->owes_ping_ack && !session->broken) {
        session->owes_ping_ack = false;
        check(session, nghttp2_submit_ping(session->nghttp2, NGHTTP2_FLAG_ACK, session->ping_data));
    }
}
