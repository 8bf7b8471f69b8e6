/* The transport over gRPC, on libgrpc's C core. */
#include "etcd/grpc/proto_decode.h"
#include "etcd/grpc/proto_encode.h"
#include "etcd/grpc/streams.h"
#include "etcd/options.h"
#include "util/error.h"

/* A flood of events must not keep the caller from its timers. */
#define EVENTS_AT_HAND_MAX 256

struct native {
    struct transport transport;
    struct transport_options options;
    struct queue queue;
    struct streams streams;
    struct arena scratch;
    struct list calls; /* those whose reply the caller awaits */
};

struct call {
    struct exchange exchange; /* unlinked once abandoned */
    struct rpc_call rpc;
    struct batch batch;
    struct request_shape shape;
    grpc_byte_buffer *request;
    grpc_byte_buffer *response;
    char *secret;
    int timeout_ms;
    int64_t deadline_ms;
};

static struct native *native_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct native, transport);
}

static struct call *call_of(struct list *link)
{
    return CONTAINER_OF(link, struct call, exchange.link);
}

static void report(struct queue *queue, void *tag, const struct etcd_reply *reply)
{
    const struct transport_receiver *receiver = &queue->channels.options->receiver;
    queue->delivered = true;
    receiver->reply(receiver->context, tag, reply);
}

static bool decode(struct call *call, struct queue *queue, struct etcd_reply *reply)
{
    lfi_decoder_begin(&queue->decoder, call->secret);
    if (call->rpc.code != GRPC_STATUS_OK) {
        return lfi_rpc_call_explain(&call->rpc, queue);
    }
    lfi_rpc_call_heard(&call->rpc);
    struct bytes encoded;
    return lfi_message_bytes(&queue->decoder, call->response, &encoded) &&
           lfi_proto_decode_reply(&queue->decoder, &call->shape, encoded, reply);
}

static void free_call(struct call *call)
{
    if (call->rpc.handle) {
        lfi_rpc_call_close(&call->rpc);
    }
    lfi_grpc.byte_buffer_destroy(call->request);
    lfi_grpc.byte_buffer_destroy(call->response);
    free(call->secret);
    free(call);
}

static void on_done(struct batch *batch, struct queue *queue)
{
    struct call *call = CONTAINER_OF(batch, struct call, batch);
    if (!list_empty(&call->exchange.link)) {
        list_remove(&call->exchange.link);
        struct etcd_reply reply;
        if (!decode(call, queue, &reply)) {
            reply = failed_reply(&queue->decoder.failure);
        }
        report(queue, call->exchange.tag, &reply);
    }
    free_call(call);
}

static bool start_call(struct queue *queue, struct call *call, const struct route *route)
{
    struct channel *channel = lfi_channel_acquire(&queue->channels, route->member);
    if (!channel) {
        return false;
    }
    const int64_t now_ms = lfi_grpc_now_ms();
    call->timeout_ms = route->timeout_ms;
    call->deadline_ms = now_ms + route->timeout_ms + 1;
    if (!channel->awaits_answer) {
        channel->awaits_answer = true;
        channel->quiet_since_ms = now_ms;
    }
    /* A keepalive is a stream, but one request and a half-close make a call of it. */
    grpc_op ops[] = {
        [RPC_CALL_OPS] = {.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {call->request}},
        {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
        {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&call->response}},
    };
    call->batch.done = on_done;
    lfi_rpc_call_open(&call->rpc, queue, channel, call->shape.rpc, route->token, ops);
    lfi_rpc_call_start(&call->rpc, queue, ops, sizeof ops / sizeof *ops, &call->batch);
    return call->batch.pending;
}

static struct exchange *native_call(struct transport *self, const struct route *route,
                                    const struct etcd_request *request)
{
    struct native *native = native_of(self);
    struct call *call = calloc(1, sizeof *call);
    if (!call) {
        return NULL;
    }
    lfi_request_shape(request, &call->shape);
    call->request = lfi_proto_encode_request(&native->scratch, call->shape.rpc, request);
    if (!call->request || (route->token && !lfi_token_is_sound(route->token)) ||
        !copy_optional(&call->secret, lfi_request_secret(request, route->token)) ||
        !start_call(&native->queue, call, route)) {
        free_call(call);
        return NULL;
    }
    call->exchange.tag = route->tag;
    list_init(&call->exchange.link);
    list_append(&native->calls, &call->exchange.link);
    return &call->exchange;
}

static struct exchange *native_watch(struct transport *self, const struct route *route,
                                     const struct etcd_watch_request *request)
{
    if (route->token && !lfi_token_is_sound(route->token)) {
        return NULL;
    }
    return lfi_streams_add(&native_of(self)->streams, route, request);
}

/* The call is freed when its batch completes. A connection that has said nothing for most of the
 * call's time may be a black hole, which would swallow every later request and event. */
static void abandon_call(struct native *native, struct call *call)
{
    list_remove(&call->exchange.link);
    lfi_grpc.call_cancel(call->rpc.handle, NULL);
    struct channel *channel = call->rpc.channel;
    if (lfi_grpc_now_ms() - channel->quiet_since_ms > call->timeout_ms / 2) {
        lfi_streams_break(&native->streams, channel);
        if (!lfi_channel_never_connected(channel)) {
            lfi_channel_retire(&native->queue.channels, channel);
        }
    }
}

static void native_cancel(struct transport *self, struct exchange *exchange)
{
    if (exchange->is_watch) {
        lfi_streams_cancel(exchange);
    } else {
        abandon_call(native_of(self), call_of(&exchange->link));
    }
}

static struct call *most_urgent_call(struct native *native)
{
    struct call *urgent = NULL;
    LIST_EACH (link, &native->calls) {
        if (!urgent || call_of(link)->deadline_ms < urgent->deadline_ms) {
            urgent = call_of(link);
        }
    }
    return urgent;
}

static void expire_calls(struct native *native)
{
    const int64_t now_ms = lfi_grpc_now_ms();
    struct failure *failure = &native->queue.decoder.failure;
    for (struct call *call; (call = most_urgent_call(native)) && call->deadline_ms <= now_ms;) {
        abandon_call(native, call);
        /* Asked after the cancel, when the request can no longer leave. */
        lfi_failure_timed_out(failure, !lfi_channel_never_connected(call->rpc.channel),
                              call->timeout_ms);
        const struct etcd_reply reply = failed_reply(failure);
        report(&native->queue, call->exchange.tag, &reply);
    }
}

static void native_wait(struct transport *self, int timeout_ms)
{
    struct native *native = native_of(self);
    struct queue *queue = &native->queue;
    const int64_t deadline_ms = timeout_ms < 0 ? INT64_MAX : lfi_grpc_now_ms() + timeout_ms;
    const struct call *urgent = most_urgent_call(native);
    const int64_t until_ms =
        urgent && urgent->deadline_ms < deadline_ms ? urgent->deadline_ms : deadline_ms;
    lfi_streams_flush(&native->streams);

    enum queue_event event;
    queue->delivered = false;
    do {
        event = lfi_queue_turn(queue, until_ms);
    } while (event == QUEUE_BATCH_DONE && !queue->delivered && lfi_grpc_now_ms() < until_ms);
    for (int i = 0; i < EVENTS_AT_HAND_MAX && event != QUEUE_TIMED_OUT; i++) {
        event = lfi_queue_turn(queue, 0);
    }
    expire_calls(native);
    lfi_decoder_begin(&queue->decoder, NULL);
}

static void native_wake(struct transport *self)
{
    lfi_queue_wake(&native_of(self)->queue);
}

static bool uses_tls(const struct transport_options *options)
{
    bool tls = false;
    for (size_t i = 0; i < options->endpoint_count; i++) {
        tls |= options->endpoints[i].tls;
    }
    return tls;
}

static void native_destroy(struct transport *self)
{
    struct native *native = native_of(self);
    while (!list_empty(&native->calls)) {
        abandon_call(native, call_of(native->calls.next));
    }
    lfi_streams_abandon(&native->streams);
    lfi_queue_close(&native->queue);
    lfi_arena_free(&native->scratch);
    lfi_libgrpc_stop(uses_tls(&native->options));
    free(native);
}

int lfi_grpc_open(const struct transport_options *options, struct transport **out)
{
    int code = lfi_transport_check_options(options);
    if (code) {
        return code;
    }
    struct native *native = calloc(1, sizeof *native);
    if (!native) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    code = lfi_libgrpc_start();
    if (code) {
        free(native);
        return code;
    }
    native->options = *options;
    list_init(&native->calls);
    lfi_queue_open(&native->queue, &native->options);
    lfi_streams_open(&native->streams, &native->queue);
    native->transport = (struct transport){
        .name = "grpc",
        .call = native_call,
        .watch = native_watch,
        .cancel = native_cancel,
        .wait = native_wait,
        .wake = native_wake,
        .destroy = native_destroy,
    };
    *out = &native->transport;
    return 0;
}
