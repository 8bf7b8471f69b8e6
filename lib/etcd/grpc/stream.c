#include "etcd/grpc/stream.h"

#include "etcd/transport.h"

#include <arpa/inet.h>
#include <curl/curl.h>

void lfi_stream_init(struct grpc_stream *stream, enum rpc rpc)
{
    *stream = (struct grpc_stream){.rpc = rpc, .grpc_status = -1};
    list_init(&stream->link);
    list_init(&stream->ready_link);
}

void lfi_stream_free(struct grpc_stream *stream)
{
    lfi_buffer_free(&stream->request);
    lfi_buffer_free(&stream->reply);
    lfi_buffer_free(&stream->grpc_message);
}

/* Gives -1 for anything but one to three digits. */
static int parse_status(struct bytes text)
{
    char digits[4];
    const bool sound = text.size > 0 && text.size < sizeof digits &&
                       strspn(bytes_store(digits, text).data, "0123456789") == text.size;
    return sound ? (int)strtol(digits, NULL, 10) : -1;
}

void lfi_stream_take_header(struct grpc_stream *stream, struct bytes name, struct bytes value)
{
    if (bytes_equal(name, bytes_of(":status"))) {
        /* Only an interim status gives way to another. */
        if (stream->http_status < 200) {
            stream->http_status = parse_status(value);
        }
    } else if (bytes_equal(name, bytes_of("content-type"))) {
        stream->has_grpc_content |= bytes_start_with(value, bytes_of("application/grpc"));
    } else if (bytes_equal(name, bytes_of("grpc-status"))) {
        stream->grpc_status = parse_status(value);
    } else if (bytes_equal(name, bytes_of("grpc-message"))) {
        lfi_buffer_clear(&stream->grpc_message);
        lfi_buffer_append(&stream->grpc_message, value);
    }
}

static bool explain_grpc_status(const struct grpc_stream *stream, struct failure *failure)
{
    const struct bytes escaped = buffer_bytes(&stream->grpc_message);
    int size = 0;
    char *text =
        curl_easy_unescape(NULL, escaped.size ? escaped.data : "", (int)escaped.size, &size);
    if (!text || stream->grpc_message.failed) {
        lfi_failure_no_memory(failure);
    } else {
        lfi_failure_from_status(failure, stream->grpc_status, (struct bytes){text, (size_t)size});
    }
    curl_free(text);
    return false;
}

/* For a reply that is HTTP but not gRPC, so from a proxy or from some other server. */
static bool explain_http_status(int status, struct failure *failure)
{
    /* 408 and 499 report a request that was given up on, and 429 a passing overload. */
    const bool refused =
        (status >= 300 && status < 500 && status != 408 && status != 429 && status != 499) ||
        status == 501 || status == 505;
    if (refused) {
        return lfi_failure_set(failure, ETCD_NO_GRPC, "HTTP %d in place of a gRPC reply; %s",
                               status, CURE_NO_GRPC);
    }
    return status >= 400
               ? lfi_failure_set(failure, ETCD_UNKNOWN, "HTTP %d in place of a gRPC reply", status)
               : lfi_failure_malformed(failure, "not gRPC");
}

static bool explain_end(const struct grpc_stream *stream, const struct failure *session_failure,
                        struct failure *failure)
{
    const enum etcd_outcome outcome = session_failure->outcome;
    /* nghttp2 also closes a stream as refused when it has no memory to send it. */
    if (stream->end == STREAM_CUT_OFF ||
        (stream->end == STREAM_REFUSED && outcome == ETCD_NO_RESOURCES)) {
        const bool in_doubt = outcome == ETCD_UNKNOWN || outcome == ETCD_BAD_REPLY;
        return lfi_failure_set(failure, in_doubt && !stream->id ? ETCD_UNREACHED : outcome, "%s",
                               session_failure->text);
    }
    if (stream->end == STREAM_REFUSED) {
        return lfi_failure_set(failure, ETCD_UNREACHED, "the server is not taking requests");
    }
    if (stream->end == STREAM_RESET) {
        return lfi_failure_set(failure, ETCD_UNKNOWN, "the server reset the request (%s)",
                               stream->reset_code);
    }
    if (stream->grpc_status > 0) {
        return explain_grpc_status(stream, failure);
    }
    if (!stream_carries_messages(stream)) {
        return explain_http_status(stream->http_status, failure);
    }
    if (stream->reply.size) {
        return lfi_failure_set(failure, ETCD_BAD_REPLY, "the reply was cut short");
    }
    if (stream->rpc == RPC_WATCH) {
        return lfi_failure_set(failure, ETCD_UNKNOWN, "etcd ended the watch stream");
    }
    return stream->grpc_status == 0
               ? lfi_failure_malformed(failure, "it is empty")
               : lfi_failure_set(failure, ETCD_UNKNOWN, "the reply ended without a status");
}

bool lfi_stream_next_message(struct grpc_stream *stream, const struct failure *session_failure,
                             struct bytes *message, struct failure *failure)
{
    struct buffer *reply = &stream->reply;
    if (reply->failed || stream->request.failed) {
        return lfi_failure_no_memory(failure);
    }
    const size_t unread = reply->size - stream->reply_read;
    if (unread >= GRPC_PREFIX_SIZE) {
        const char *prefix = reply->data + stream->reply_read;
        uint32_t size;
        memcpy(&size, prefix + 1, sizeof size);
        size = ntohl(size);
        if (prefix[0] != 0) {
            return lfi_failure_malformed(failure, "a compressed message");
        }
        if (size > TRANSPORT_REPLY_MAX) {
            return lfi_failure_oversized(failure);
        }
        if (size <= unread - GRPC_PREFIX_SIZE) {
            *message = (struct bytes){prefix + GRPC_PREFIX_SIZE, size};
            stream->reply_read += GRPC_PREFIX_SIZE + size;
            return true;
        }
    }
    lfi_buffer_drop_front(reply, stream->reply_read);
    stream->reply_read = 0;
    return stream->end != STREAM_OPEN && explain_end(stream, session_failure, failure);
}
