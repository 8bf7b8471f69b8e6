#include "etcd/grpc/queue.h"

#include "etcd/grpc/proto_encode.h"

static grpc_call *new_call(struct queue *queue, grpc_channel *channel, const char *path)
{
    /* The transport keeps deadlines itself: libgrpc's would wake its timer thread on each call. */
    return lfi_grpc.channel_create_call(channel, NULL, GRPC_PROPAGATE_DEFAULTS, queue->completions,
                                        lfi_grpc.slice_from_static_string(path), NULL,
                                        lfi_grpc.inf_future(GPR_CLOCK_MONOTONIC), NULL);
}

void lfi_queue_open(struct queue *queue, const struct transport_options *options)
{
    queue->channels.options = options;
    queue->completions = lfi_grpc.completion_queue_create_for_next(NULL);
    queue->wake_channel =
        lfi_grpc.lame_client_channel_create("wake", GRPC_STATUS_CANCELLED, "wake");
    queue->wake_call = new_call(queue, queue->wake_channel, "/wake");
    atomic_init(&queue->woken, false);
}

void lfi_queue_close(struct queue *queue)
{
    /* A cancelled batch completes without the network. */
    while (queue->pending_count || atomic_load(&queue->woken)) {
        lfi_queue_turn(queue, INT64_MAX);
    }
    lfi_channels_close(&queue->channels);
    lfi_grpc.call_unref(queue->wake_call);
    lfi_grpc.channel_destroy(queue->wake_channel);
    lfi_grpc.completion_queue_shutdown(queue->completions);
    lfi_grpc.completion_queue_destroy(queue->completions);
    lfi_arena_free(&queue->decoder.arena);
}

enum queue_event lfi_queue_turn(struct queue *queue, int64_t deadline_ms)
{
    /* libgrpc rounds a deadline up, which would make a sleep of one that has just passed. */
    const gpr_timespec deadline = deadline_ms <= lfi_grpc_now_ms()
                                      ? lfi_grpc.inf_past(GPR_CLOCK_MONOTONIC)
                                      : lfi_grpc.time_from_millis(deadline_ms, GPR_CLOCK_MONOTONIC);
    const grpc_event event = lfi_grpc.completion_queue_next(queue->completions, deadline, NULL);
    if (event.type != GRPC_OP_COMPLETE) {
        return QUEUE_TIMED_OUT;
    }
    if (event.tag == queue) {
        atomic_exchange(&queue->woken, false);
        return QUEUE_WOKEN;
    }
    struct batch *batch = event.tag;
    queue->pending_count--;
    batch->pending = false;
    batch->succeeded = event.success;
    batch->done(batch, queue);
    return QUEUE_BATCH_DONE;
}

void lfi_queue_wake(struct queue *queue)
{
    if (!atomic_exchange(&queue->woken, true)) {
        lfi_grpc.call_start_batch(queue->wake_call, NULL, 0, queue, NULL);
    }
}

static void add_header(struct rpc_call *call, const char *name, grpc_slice value)
{
    call->headers[call->header_count++] =
        (grpc_metadata){.key = lfi_grpc.slice_from_static_string(name), .value = value};
}

void lfi_rpc_call_open(struct rpc_call *call, struct queue *queue, struct channel *channel,
                       enum rpc rpc, const char *token, grpc_op ops[RPC_CALL_OPS])
{
    *call = (struct rpc_call){
        .handle = new_call(queue, channel->handle, lfi_proto_path(rpc)),
        .channel = channel,
        .message = lfi_grpc.empty_slice(),
    };
    lfi_grpc.metadata_array_init(&call->reply_headers);
    lfi_grpc.metadata_array_init(&call->trailers);
    add_header(call, "hasleader", lfi_grpc.slice_from_static_string("true"));
    if (token) {
        add_header(call, "token", lfi_grpc.slice_from_copied_string(token));
    }
    ops[0] = (grpc_op){
        .op = GRPC_OP_SEND_INITIAL_METADATA,
        .data.send_initial_metadata = {.count = call->header_count, .metadata = call->headers}};
    ops[1] = (grpc_op){.op = GRPC_OP_RECV_INITIAL_METADATA,
                       .data.recv_initial_metadata = {&call->reply_headers}};
    ops[2] = (grpc_op){.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
                       .data.recv_status_on_client = {.trailing_metadata = &call->trailers,
                                                      .status = &call->code,
                                                      .status_details = &call->message}};
}

void lfi_rpc_call_start(struct rpc_call *call, struct queue *queue, const grpc_op *ops,
                        size_t count, struct batch *batch)
{
    /* This fails only on misuse, such as a token that is not sound. */
    batch->pending =
        lfi_grpc.call_start_batch(call->handle, ops, count, batch, NULL) == GRPC_CALL_OK;
    queue->pending_count += batch->pending;
}

void lfi_rpc_call_heard(struct rpc_call *call)
{
    call->channel->was_connected = true;
    call->channel->awaits_answer = false;
    call->channel->quiet_since_ms = lfi_grpc_now_ms();
}

bool lfi_rpc_call_explain(struct rpc_call *call, struct queue *queue)
{
    const struct bytes message = {(const char *)GRPC_SLICE_START_PTR(call->message),
                                  GRPC_SLICE_LENGTH(call->message)};
    if (bytes_start_with(message, bytes_of("etcdserver: "))) {
        lfi_rpc_call_heard(call);
    } else if (call->code == GRPC_STATUS_UNAVAILABLE && !handshake_stalled(message)) {
        lfi_channel_retire(&queue->channels, call->channel);
    }
    return lfi_channel_explain(call->channel, (int)call->code, message, &queue->decoder.failure);
}

void lfi_rpc_call_close(struct rpc_call *call)
{
    lfi_grpc.metadata_array_destroy(&call->reply_headers);
    lfi_grpc.metadata_array_destroy(&call->trailers);
    lfi_grpc.slice_unref(call->message);
    lfi_grpc.call_unref(call->handle);
    for (size_t i = 0; i < call->header_count; i++) {
        lfi_grpc.slice_unref(call->headers[i].value);
    }
    lfi_channel_release(call->channel);
}

bool lfi_message_bytes(struct decoder *decoder, grpc_byte_buffer *message, struct bytes *bytes)
{
    if (!message || message->data.raw.compression != GRPC_COMPRESS_NONE) {
        return lfi_failure_malformed(&decoder->failure, "empty or compressed");
    }
    const grpc_slice_buffer *parts = &message->data.raw.slice_buffer;
    if (parts->count == 1) {
        *bytes =
            (struct bytes){(const char *)GRPC_SLICE_START_PTR(parts->slices[0]), parts->length};
        return true;
    }
    char *whole = lfi_decoder_take(decoder, parts->length, 1);
    *bytes = (struct bytes){whole, 0};
    for (size_t i = 0; whole && i < parts->count; i++) {
        const size_t size = GRPC_SLICE_LENGTH(parts->slices[i]);
        memcpy(whole + bytes->size, GRPC_SLICE_START_PTR(parts->slices[i]), size);
        bytes->size += size;
    }
    return whole;
}
