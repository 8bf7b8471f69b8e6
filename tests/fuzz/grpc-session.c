/* The input is all that a server sends on an HTTP/2 connection that carries three requests. */
#include "etcd/grpc/session.h"
#include "replies.h"

#define STREAM_COUNT 3

/* Gives the number of streams that it has ended. A call ends with its first message. */
static size_t read_ready(struct list *ready)
{
    size_t ended = 0;
    for (struct list *link; (link = list_pop(ready));) {
        struct grpc_stream *stream = CONTAINER_OF(link, struct grpc_stream, ready_link);
        struct failure failure = {.secret = SECRET};
        struct bytes message;
        bool answered = false;
        while (!answered &&
               lfi_stream_next_message(stream, &stream->session->failure, &message, &failure)) {
            REQUIRE(stream->id > 0 && stream_carries_messages(stream));
            free(text_of(message));
            answered = stream->rpc != RPC_WATCH;
        }
        if (failure.outcome != ETCD_OK) {
            check_failure(&failure);
            /* A request that has left counts as not applied only on the server's word. */
            REQUIRE(!stream->id || stream->end != STREAM_CUT_OFF ||
                    failure.outcome == ETCD_UNKNOWN || failure.outcome == ETCD_BAD_REPLY);
        }
        if (answered || failure.outcome != ETCD_OK) {
            lfi_session_release(stream, answered);
            ended++;
        }
    }
    return ended;
}

static void play_in_chunks(struct bytes input, size_t chunk_max)
{
    static const enum rpc rpcs[STREAM_COUNT] = {RPC_TXN, RPC_KEEPALIVE, RPC_WATCH};
    char address[] = "etcd:2379";
    const struct endpoint endpoint = {.address = address};
    struct list ready;
    struct grpc_session session;
    struct grpc_stream streams[STREAM_COUNT];
    list_init(&ready);
    REQUIRE(lfi_session_open(&session, &endpoint, &ready));
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        lfi_stream_init(&streams[i], rpcs[i]);
        streams[i].auth_token = SECRET;
        lfi_buffer_append(&streams[i].request, bytes_of("a request"));
        lfi_session_start(&session, &streams[i]);
    }
    size_t ended = 0;
    struct buffer output = {0};
    /* The first chunk is an empty SETTINGS frame at most, after which the requests leave. */
    for (size_t size = 9; input.size && !session.broken; size = chunk_max) {
        size = size < input.size ? size : input.size;
        lfi_session_receive(&session, (struct bytes){input.data, size});
        input = (struct bytes){input.data + size, input.size - size};
        ended += read_ready(&ready);
        lfi_buffer_clear(&output);
        lfi_session_produce(&session, &output, SIZE_MAX);
    }
    if (!session.broken) {
        lfi_failure_set(&session.failure, ETCD_UNKNOWN, "the connection closed");
        lfi_session_break(&session);
    }
    REQUIRE(ended + read_ready(&ready) == STREAM_COUNT);
    lfi_session_close(&session);
    lfi_buffer_free(&output);
}

void fuzz(struct bytes input)
{
    play_in_chunks(input, 1);
    play_in_chunks(input, 23);
    play_in_chunks(input, SIZE_MAX);
}
