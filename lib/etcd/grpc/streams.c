#include "etcd/grpc/streams.h"

#include "etcd/grpc/proto_decode.h"
#include "etcd/grpc/proto_encode.h"

#include <search.h>

/* A watch passes through the stream's lists: outbox, unanswered, running; and once it is dropped,
 * the outbox again to carry its cancel. */
struct watch {
    struct exchange exchange;
    struct stream *stream;
    int64_t id;
    grpc_byte_buffer *create; /* until it is sent */
    bool running;
    bool dropped; /* by the caller, who hears no more of it */
};

struct stream {
    struct list link;
    struct rpc_call call;
    char *token;
    struct batch lifetime;
    struct batch send;
    struct batch receive;
    grpc_byte_buffer *outgoing;
    grpc_byte_buffer *incoming;

    struct list outbox;
    struct list unanswered; /* etcd answers creates in order, and a refusal names no watch */
    struct list running;
    void *by_id;   /* a search tree of the watches that are not dropped */
    bool outdated; /* new watches come with another token */
    bool ending;
    struct failure failure; /* if this side ended it, why */
};

static struct watch *watch_of(struct list *link)
{
    return CONTAINER_OF(link, struct watch, exchange.link);
}

static struct stream *stream_of(struct list *link)
{
    return CONTAINER_OF(link, struct stream, link);
}

static int compare_ids(const void *left, const void *right)
{
    const int64_t left_id = ((const struct watch *)left)->id;
    const int64_t right_id = ((const struct watch *)right)->id;
    return (left_id > right_id) - (left_id < right_id);
}

static void drop(struct watch *watch)
{
    if (!watch->dropped) {
        tdelete(watch, &watch->stream->by_id, compare_ids);
        watch->dropped = true;
    }
}

static void free_watch(struct watch *watch)
{
    drop(watch);
    list_remove(&watch->exchange.link);
    lfi_grpc.byte_buffer_destroy(watch->create);
    free(watch);
}

static void report(struct queue *queue, void *tag, const struct etcd_watch_reply *reply)
{
    const struct transport_receiver *receiver = &queue->channels.options->receiver;
    queue->delivered = true;
    receiver->watch_reply(receiver->context, tag, reply);
}

/* Ends the watch with the decoder's failure. */
static void fail_watch(struct queue *queue, struct watch *watch)
{
    void *tag = watch->exchange.tag;
    const bool wanted = !watch->dropped;
    free_watch(watch);
    if (wanted) {
        const struct etcd_watch_reply reply = failed_watch_reply(&queue->decoder.failure);
        report(queue, tag, &reply);
    }
}

static void end_stream(struct stream *stream)
{
    stream->ending = true;
    lfi_grpc.call_cancel(stream->call.handle, NULL);
}

/* Runs as each batch completes. The last of them ends the stream's watches and frees it. */
static void finish_if_over(struct stream *stream, struct queue *queue)
{
    if (stream->lifetime.pending || stream->send.pending || stream->receive.pending) {
        return;
    }
    list_remove(&stream->link);
    lfi_decoder_begin(&queue->decoder, stream->token);
    if (stream->failure.outcome != ETCD_OK) {
        queue->decoder.failure = stream->failure;
    } else if (stream->call.code != GRPC_STATUS_OK) {
        lfi_rpc_call_explain(&stream->call, queue);
    } else {
        lfi_failure_set(&queue->decoder.failure, ETCD_UNKNOWN, "etcd ended the watch stream");
    }
    for (struct list *link; (link = list_pop(&stream->running)) ||
                            (link = list_pop(&stream->unanswered)) ||
                            (link = list_pop(&stream->outbox));) {
        fail_watch(queue, watch_of(link));
    }
    lfi_rpc_call_close(&stream->call);
    free(stream->token);
    free(stream);
}

static void send_next(struct stream *stream, struct queue *queue)
{
    if (stream->ending || stream->send.pending || list_empty(&stream->outbox)) {
        return;
    }
    struct watch *watch = watch_of(list_pop(&stream->outbox));
    if (watch->dropped) {
        stream->outgoing = lfi_proto_encode_cancel(watch->id);
        free_watch(watch);
    } else {
        stream->outgoing = watch->create;
        watch->create = NULL;
        list_append(&stream->unanswered, &watch->exchange.link);
    }
    const grpc_op op = {.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {stream->outgoing}};
    lfi_rpc_call_start(&stream->call, queue, &op, 1, &stream->send);
}

static void receive_next(struct stream *stream, struct queue *queue)
{
    const grpc_op op = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&stream->incoming}};
    lfi_rpc_call_start(&stream->call, queue, &op, 1, &stream->receive);
}

/* Gives the watch that a `created` message answers, or NULL with the failure recorded. */
static struct watch *take_answered(struct stream *stream, const struct watch_message *message,
                                   struct failure *failure)
{
    struct watch *watch =
        list_empty(&stream->unanswered) ? NULL : watch_of(stream->unanswered.next);
    if (!watch || (!message->canceled && message->watch_id != watch->id)) {
        lfi_failure_malformed(failure, "a watch was created out of turn");
        return NULL;
    }
    watch->running = true;
    list_append(watch->dropped ? &stream->outbox : &stream->running, &watch->exchange.link);
    return watch;
}

/* False if the message breaks the stream. */
static bool deliver(struct stream *stream, struct queue *queue)
{
    struct decoder *decoder = &queue->decoder;
    struct bytes encoded;
    struct watch_message message;
    lfi_decoder_begin(decoder, stream->token);
    if (!lfi_message_bytes(decoder, stream->incoming, &encoded) ||
        !lfi_proto_decode_watch(decoder, encoded, &message)) {
        return false;
    }
    struct watch *watch;
    if (message.reply.created) {
        watch = take_answered(stream, &message, &decoder->failure);
        if (!watch) {
            return false;
        }
    } else {
        struct watch *const *found =
            tfind(&(struct watch){.id = message.watch_id}, &stream->by_id, compare_ids);
        if (!found) {
            return true; /* dropped, with its cancel on the way or just answered */
        }
        watch = *found;
        if (!watch->running) {
            return lfi_failure_malformed(&decoder->failure, "news of a watch that was not created");
        }
    }
    if (message.canceled) {
        lfi_explain_cancel(&decoder->failure, &message);
        fail_watch(queue, watch);
    } else if (!watch->dropped && (message.reply.created || message.reply.event_count)) {
        report(queue, watch->exchange.tag, &message.reply);
    }
    return true;
}

static void on_received(struct batch *batch, struct queue *queue)
{
    struct stream *stream = CONTAINER_OF(batch, struct stream, receive);
    bool goes_on = stream->incoming && stream->failure.outcome == ETCD_OK;
    if (goes_on) {
        lfi_rpc_call_heard(&stream->call);
        goes_on = deliver(stream, queue);
        if (!goes_on) {
            stream->failure = queue->decoder.failure;
            end_stream(stream);
        }
    }
    lfi_grpc.byte_buffer_destroy(stream->incoming);
    stream->incoming = NULL;
    if (goes_on) {
        receive_next(stream, queue);
        if (!queue->delivered) {
            send_next(stream, queue); /* the wait goes on, so no flush is near */
        }
    } else {
        stream->ending = true;
        finish_if_over(stream, queue);
    }
}

static void on_sent(struct batch *batch, struct queue *queue)
{
    struct stream *stream = CONTAINER_OF(batch, struct stream, send);
    lfi_grpc.byte_buffer_destroy(stream->outgoing);
    stream->outgoing = NULL;
    stream->ending |= !batch->succeeded;
    send_next(stream, queue);
    finish_if_over(stream, queue);
}

static void on_status(struct batch *batch, struct queue *queue)
{
    struct stream *stream = CONTAINER_OF(batch, struct stream, lifetime);
    stream->ending = true;
    finish_if_over(stream, queue);
}

/* Takes over the reference to the channel, unless it fails. */
static struct stream *open_stream(struct streams *streams, struct channel *channel,
                                  const char *token)
{
    struct stream *stream = calloc(1, sizeof *stream);
    if (!stream || !copy_optional(&stream->token, token)) {
        free(stream);
        return NULL;
    }
    list_init(&stream->link);
    list_init(&stream->outbox);
    list_init(&stream->unanswered);
    list_init(&stream->running);
    list_append(&streams->all, &stream->link);
    stream->lifetime.done = on_status;
    stream->send.done = on_sent;
    stream->receive.done = on_received;

    grpc_op ops[RPC_CALL_OPS];
    lfi_rpc_call_open(&stream->call, streams->queue, channel, RPC_WATCH, token, ops);
    lfi_rpc_call_start(&stream->call, streams->queue, ops, RPC_CALL_OPS, &stream->lifetime);
    receive_next(stream, streams->queue);
    return stream;
}

/* etcd checks each create against the token that its stream was opened with. */
static struct stream *stream_for(struct streams *streams, const struct route *route)
{
    struct channel *channel = lfi_channel_acquire(&streams->queue->channels, route->member);
    if (!channel) {
        return NULL;
    }
    struct stream *found = NULL;
    LIST_EACH (link, &streams->all) {
        struct stream *stream = stream_of(link);
        if (stream->call.channel == channel && !stream->ending) {
            stream->outdated = !same_token(stream->token, route->token);
            found = stream->outdated ? found : stream;
        }
    }
    struct stream *opened = found ? NULL : open_stream(streams, channel, route->token);
    if (!opened) {
        lfi_channel_release(channel);
    }
    return found ? found : opened;
}

struct exchange *lfi_streams_add(struct streams *streams, const struct route *route,
                                 const struct etcd_watch_request *request)
{
    struct stream *stream = stream_for(streams, route);
    struct watch *watch = stream ? malloc(sizeof *watch) : NULL;
    if (!watch) {
        return NULL;
    }
    *watch = (struct watch){
        .exchange = {.tag = route->tag, .is_watch = true},
        .stream = stream,
        .id = ++streams->last_id,
    };
    if (!tsearch(watch, &stream->by_id, compare_ids)) {
        free(watch);
        return NULL;
    }
    watch->create = lfi_proto_encode_watch(request, watch->id);
    list_init(&watch->exchange.link);
    list_append(&stream->outbox, &watch->exchange.link);
    return &watch->exchange;
}

void lfi_streams_cancel(struct exchange *exchange)
{
    struct watch *watch = CONTAINER_OF(exchange, struct watch, exchange);
    drop(watch);
    if (watch->create) {
        free_watch(watch);
    } else if (watch->running) {
        list_append(&watch->stream->outbox, &exchange->link);
    }
}

void lfi_streams_flush(struct streams *streams)
{
    LIST_EACH (link, &streams->all) {
        struct stream *stream = stream_of(link);
        const struct channel *channel = stream->call.channel;
        const bool replaced =
            stream->outdated || streams->queue->channels.current[channel->member] != channel;
        if (replaced && !stream->by_id && !stream->ending) {
            end_stream(stream);
        }
        send_next(stream, streams->queue);
    }
}

void lfi_streams_break(struct streams *streams, const struct channel *channel)
{
    LIST_EACH (link, &streams->all) {
        struct stream *stream = stream_of(link);
        if (stream->call.channel == channel && !stream->ending) {
            lfi_failure_set(&stream->failure, ETCD_UNKNOWN, "the connection went silent");
            end_stream(stream);
        }
    }
}

void lfi_streams_open(struct streams *streams, struct queue *queue)
{
    *streams = (struct streams){.queue = queue};
    list_init(&streams->all);
}

void lfi_streams_abandon(struct streams *streams)
{
    LIST_EACH (link, &streams->all) {
        struct stream *stream = stream_of(link);
        while (stream->by_id) {
            drop(*(struct watch **)stream->by_id); /* a node starts with its item */
        }
        end_stream(stream);
    }
}
