/* The transport over gRPC. It runs on the caller's thread alone. */
#include "etcd/grpc/proto_decode.h"
#include "etcd/grpc/proto_encode.h"
#include "etcd/grpc/watches.h"
#include "etcd/options.h"
#include "util/error.h"

struct grpc_transport {
    struct transport transport;
    struct transport_options options;
    struct grpc_pool pool;
    struct grpc_watches watches;
    struct decoder decoder;
    struct arena scratch; /* for encoding, which a receiver may do while it borrows a reply */
    struct list calls;    /* by deadline */
};

struct grpc_call {
    struct exchange exchange;
    struct grpc_stream stream;
    struct request_shape shape;
    int64_t deadline_ms;
    char secret[]; /* the password of a login, or else the auth token; empty if there is none */
};

static struct grpc_transport *grpc_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct grpc_transport, transport);
}

static struct grpc_call *call_of(struct list *link)
{
    return CONTAINER_OF(link, struct grpc_call, exchange.link);
}

static void free_call(struct grpc_call *call, bool answered)
{
    list_remove(&call->exchange.link);
    lfi_session_release(&call->stream, answered);
    free(call);
}

static void insert_by_deadline(struct list *calls, struct grpc_call *call)
{
    struct list *later = calls;
    while (later->previous != calls && call_of(later->previous)->deadline_ms > call->deadline_ms) {
        later = later->previous;
    }
    list_append(later, &call->exchange.link);
}

static bool can_send_auth_token(const struct route *route)
{
    return !route->auth_token || lfi_auth_token_is_sound(route->auth_token);
}

static struct exchange *grpc_call(struct transport *self, const struct route *route,
                                  const struct etcd_request *request)
{
    struct grpc_transport *grpc = grpc_of(self);
    const char *given_secret = lfi_request_secret(request, route->auth_token);
    const struct bytes secret = bytes_of(given_secret ? given_secret : "");
    struct grpc_call *call =
        can_send_auth_token(route) ? malloc(sizeof *call + secret.size + 1) : NULL;
    if (!call) {
        return NULL;
    }
    call->exchange = (struct exchange){.tag = route->tag};
    list_init(&call->exchange.link);
    lfi_request_shape(request, &call->shape);
    bytes_store(call->secret, secret);

    struct grpc_stream *stream = &call->stream;
    lfi_stream_init(stream, call->shape.rpc);
    stream->auth_token = route->auth_token && stream->rpc != RPC_AUTHENTICATE ? call->secret : NULL;
    stream->timeout_ms = route->timeout_ms > 0 ? route->timeout_ms : 1;
    lfi_proto_encode_request(&stream->request, &grpc->scratch, stream->rpc, request);
    if (stream->request.failed ||
        !lfi_pool_start(&grpc->pool, stream, route->member, call->shape.writes)) {
        free_call(call, false);
        return NULL;
    }
    /* The clock rounds down, and a call must get all of its time. */
    call->deadline_ms = lfi_poller_now_ms() + stream->timeout_ms + 1;
    insert_by_deadline(&grpc->calls, call);
    return &call->exchange;
}

static struct exchange *grpc_watch(struct transport *self, const struct route *route,
                                   const struct etcd_watch_request *request)
{
    return can_send_auth_token(route)
               ? lfi_grpc_watches_add(&grpc_of(self)->watches, route, request)
               : NULL;
}

static void grpc_cancel(struct transport *self, struct exchange *exchange)
{
    if (exchange->is_watch) {
        lfi_grpc_watches_cancel(exchange);
    } else {
        struct grpc_call *call = call_of(&exchange->link);
        lfi_pool_note_unanswered(&grpc_of(self)->pool, &call->stream);
        free_call(call, false);
    }
}

static void finish_call(struct grpc_transport *grpc, struct grpc_call *call,
                        const struct etcd_reply *reply)
{
    void *tag = call->exchange.tag;
    free_call(call, reply->outcome == ETCD_OK);
    grpc->options.receiver.reply(grpc->options.receiver.context, tag, reply);
}

/* False if the reply is not whole yet. The first message is the answer: etcd sends one only on
 * success, so there is no need to wait for the status that follows it. */
static bool deliver_reply(struct grpc_transport *grpc, struct grpc_call *call)
{
    struct grpc_stream *stream = &call->stream;
    struct decoder *decoder = &grpc->decoder;
    struct bytes encoded;
    struct etcd_reply reply;
    lfi_decoder_begin(decoder, call->secret);
    if (!lfi_stream_next_message(stream, &stream->session->failure, &encoded, &decoder->failure) ||
        !lfi_proto_decode_reply(decoder, &call->shape, encoded, &reply)) {
        if (decoder_intact(decoder)) {
            return false;
        }
        reply = failed_reply(&decoder->failure, call->shape.writes && stream->id);
        if (lfi_failure_is_of_unfit_member(&decoder->failure)) {
            lfi_pool_leave_server(&grpc->pool, stream);
        }
    }
    reply.rerouted =
        lfi_easy_is_rerouted(&CONTAINER_OF(stream->session, struct grpc_connection, session)->easy);
    finish_call(grpc, call, &reply);
    return true;
}

/* True if the receiver was called. */
static bool deliver_ready(struct grpc_transport *grpc)
{
    bool delivered = false;
    grpc->watches.delivered = false;
    for (struct grpc_stream *stream; (stream = lfi_pool_next_ready(&grpc->pool));) {
        if (stream->rpc == RPC_WATCH) {
            lfi_grpc_watches_deliver(&grpc->watches, stream);
        } else {
            delivered |= deliver_reply(grpc, CONTAINER_OF(stream, struct grpc_call, stream));
        }
    }
    return delivered || grpc->watches.delivered;
}

static int64_t first_deadline_ms(const struct grpc_transport *grpc)
{
    return list_empty(&grpc->calls) ? INT64_MAX : call_of(grpc->calls.next)->deadline_ms;
}

/* True if the receiver was called. */
static bool expire_calls(struct grpc_transport *grpc, int64_t now_ms)
{
    const bool any = first_deadline_ms(grpc) <= now_ms;
    while (first_deadline_ms(grpc) <= now_ms) {
        struct grpc_call *call = call_of(list_pop(&grpc->calls));
        lfi_pool_note_unanswered(&grpc->pool, &call->stream);
        lfi_pool_leave_server(&grpc->pool, &call->stream);
        lfi_failure_timed_out(&grpc->decoder.failure, call->stream.id, call->stream.timeout_ms);
        const struct etcd_reply reply = failed_reply(&grpc->decoder.failure, call->stream.id);
        finish_call(grpc, call, &reply);
    }
    return any;
}

static void grpc_wait(struct transport *self, int timeout_ms)
{
    struct grpc_transport *grpc = grpc_of(self);
    const int64_t deadline_ms = timeout_ms < 0 ? INT64_MAX : lfi_poller_now_ms() + timeout_ms;
    lfi_grpc_watches_prune(&grpc->watches);
    for (bool done = false; !done;) {
        const int64_t first_ms = first_deadline_ms(grpc);
        done = lfi_pool_turn(&grpc->pool, first_ms < deadline_ms ? first_ms : deadline_ms);
        /* Taken before the receiver runs, so that its time is not held against unread replies. */
        const int64_t now_ms = lfi_poller_now_ms();
        done |= deliver_ready(grpc);
        done |= expire_calls(grpc, now_ms) || now_ms >= deadline_ms;
    }
    lfi_decoder_begin(&grpc->decoder, NULL);
}

static void grpc_wake(struct transport *self)
{
    lfi_poller_wake(&grpc_of(self)->pool.poller);
}

static void grpc_destroy(struct transport *self)
{
    struct grpc_transport *grpc = grpc_of(self);
    LIST_EACH (link, &grpc->calls) {
        free_call(call_of(link), false);
    }
    lfi_grpc_watches_close(&grpc->watches);
    lfi_pool_close(&grpc->pool);
    lfi_arena_free(&grpc->decoder.arena);
    lfi_arena_free(&grpc->scratch);
    free(grpc);
}

int lfi_grpc_open(const struct transport_options *options, struct transport **out)
{
    int code = lfi_transport_check_options(options);
    if (code) {
        return code;
    }
    struct grpc_transport *grpc = calloc(1, sizeof *grpc);
    if (!grpc) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    grpc->options = *options;
    code = lfi_pool_open(&grpc->pool, &grpc->options);
    if (code) {
        free(grpc);
        return code;
    }
    list_init(&grpc->calls);
    lfi_grpc_watches_open(&grpc->watches, &grpc->pool, &grpc->decoder);
    grpc->transport = (struct transport){
        .name = "grpc",
        .call = grpc_call,
        .watch = grpc_watch,
        .cancel = grpc_cancel,
        .wait = grpc_wait,
        .wake = grpc_wake,
        .destroy = grpc_destroy,
    };
    *out = &grpc->transport;
    return 0;
}
