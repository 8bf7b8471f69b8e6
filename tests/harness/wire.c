#include "wire.h"

#include "support.h"

#include <string.h>

#ifdef HAVE_GRPC
#include <nghttp2/nghttp2.h>
#endif

#define PREFACE_SIZE 24
#define FRAME_PAYLOAD_MAX 16384
#define DEFAULT_WINDOW 65535
#define MESSAGE_PREFIX 5
#define SETTING_SIZE 6
#define SETTING_INITIAL_WINDOW 4

enum frame_type {
    FRAME_DATA = 0,
    FRAME_HEADERS = 1,
    FRAME_SETTINGS = 4,
    FRAME_PING = 6,
    FRAME_WINDOW_UPDATE = 8
};

enum frame_flag {
    FLAG_ACK = 1,
    FLAG_END_STREAM = 1,
    FLAG_END_HEADERS = 4
};

/* PROXY_RPC_ANY if the text is no path of etcd's. */
static enum proxy_rpc rpc_of_path(const uint8_t *text, size_t size)
{
    static const struct {
        const char *gateway;
        const char *grpc;
        enum proxy_rpc rpc;
    } paths[] = {
        {"/v3/kv/range", "KV/Range", PROXY_RPC_RANGE},
        {"/v3/kv/txn", "KV/Txn", PROXY_RPC_TXN},
        {"/v3/lease/grant", "Lease/LeaseGrant", PROXY_RPC_GRANT},
        {"/v3/lease/revoke", "Lease/LeaseRevoke", PROXY_RPC_REVOKE},
        {"/v3/lease/keepalive", "Lease/LeaseKeepAlive", PROXY_RPC_KEEPALIVE},
        {"/v3/watch", "Watch/Watch", PROXY_RPC_WATCH},
        {"/v3/auth/authenticate", "Auth/Authenticate", PROXY_RPC_AUTHENTICATE},
        {"/v3/", "/etcdserverpb.", PROXY_RPC_OTHER},
    };
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        if (memmem(text, size, paths[i].gateway, strlen(paths[i].gateway)) ||
            memmem(text, size, paths[i].grpc, strlen(paths[i].grpc))) {
            return paths[i].rpc;
        }
    }
    return PROXY_RPC_ANY;
}

static void count(int *requests, enum proxy_rpc rpc)
{
    requests[rpc == PROXY_RPC_ANY ? PROXY_RPC_OTHER : rpc]++;
    requests[PROXY_RPC_ANY]++;
}

/* ---- Answers ---- */

static void answer_http1(const struct wire_answer *answer, FILE *out)
{
    static const int statuses[] = {200, 408, 500, 400, 504, 404, 409, 403, 429,
                                   400, 409, 400, 501, 500, 503, 500, 401};
    const size_t code = (size_t)answer->grpc_code;
    char error[1024];
    const char *body = answer->bytes;
    size_t size = answer->size;
    if (answer->kind == WIRE_ERROR) {
        snprintf(error, sizeof error, "{\"code\":%zu,\"message\":\"%.900s\"}", code, body);
        body = error;
        size = strlen(error);
    }
    fprintf(out, "HTTP/1.1 %d Fake\r\nContent-Type: application/json\r\n",
            code < sizeof statuses / sizeof *statuses ? statuses[code] : 500);
    fprintf(out, "Content-Length: %zu\r\n\r\n", size);
    fwrite(body, 1, size, out);
}

static void put_number(FILE *out, size_t number, int bytes)
{
    while (bytes-- > 0) {
        fputc((int)(number >> (8 * bytes) & 0xff), out);
    }
}

static void put_frame_header(FILE *out, size_t size, enum frame_type type, int flags, size_t stream)
{
    put_number(out, size, 3);
    fputc((int)type, out);
    fputc(flags, out);
    put_number(out, stream, 4);
}

/* Takes names and values in turn, and cuts each to what a one-byte length can say. */
static void put_headers(FILE *out, size_t stream, int flags, const char *const *words,
                        size_t length)
{
    size_t size = length / 2;
    for (size_t i = 0; i < length; i++) {
        size += 1 + strnlen(words[i], 126);
    }
    put_frame_header(out, size, FRAME_HEADERS, flags | FLAG_END_HEADERS, stream);
    for (size_t i = 0; i < length; i++) {
        if (i % 2 == 0) {
            fputc(0, out);
        }
        fprintf(out, "%c%.126s", (int)strnlen(words[i], 126), words[i]);
    }
}

static void answer_http2(const struct wire_answer *answer, size_t stream, struct wire_body *body,
                         FILE *out)
{
    char code[16];
    snprintf(code, sizeof code, "%d", answer->grpc_code);
    const char *const words[] = {":status",     "200", "content-type", "application/grpc",
                                 "grpc-status", code,  "grpc-message", answer->bytes};
    if (answer->kind == WIRE_ERROR) {
        put_headers(out, stream, FLAG_END_STREAM, words, 8);
        return;
    }
    put_headers(out, stream, 0, words, 4);
    put_frame_header(out, MESSAGE_PREFIX, FRAME_DATA, 0, stream);
    put_number(out, answer->size, MESSAGE_PREFIX);
    body->stream = stream;
    body->sent = 0;
    body->stream_window = body->initial_window - MESSAGE_PREFIX;
    body->connection_window -= MESSAGE_PREFIX;
}

static int64_t least(int64_t one, int64_t other)
{
    return one < other ? one : other;
}

/* It leaves room in the connection's window for the prefix of the next body. */
static void continue_body(const struct wire_answer *answer, struct wire_body *body, FILE *out)
{
    while (body->sent < answer->size) {
        const int64_t size =
            least(least((int64_t)(answer->size - body->sent), FRAME_PAYLOAD_MAX),
                  least(body->stream_window, body->connection_window - MESSAGE_PREFIX));
        if (size <= 0) {
            return;
        }
        put_frame_header(out, (size_t)size, FRAME_DATA, 0, body->stream);
        body->sent += fwrite(answer->bytes + body->sent, 1, (size_t)size, out);
        body->stream_window -= size;
        body->connection_window -= size;
    }
    const char *const success[] = {"grpc-status", "0"};
    put_headers(out, body->stream, FLAG_END_STREAM, success, 2);
    body->stream = 0;
}

/* ---- HTTP/2 requests ---- */

struct hpack_cursor {
    const uint8_t *at;
    const uint8_t *end;
};

#ifdef HAVE_GRPC
static enum proxy_rpc rpc_of_headers(struct wire_reader *reader, struct hpack_cursor block)
{
    if (!reader->inflater && nghttp2_hd_inflate_new(&reader->inflater) != 0) {
        harness_fail("out of memory");
    }
    enum proxy_rpc found = PROXY_RPC_ANY;
    for (int flags = 0; !(flags & NGHTTP2_HD_INFLATE_FINAL);) {
        nghttp2_nv header;
        const ssize_t used = nghttp2_hd_inflate_hd2(reader->inflater, &header, &flags, block.at,
                                                    (size_t)(block.end - block.at), true);
        if (used < 0) {
            return found;
        }
        block.at += used;
        if (flags & NGHTTP2_HD_INFLATE_EMIT && strcmp((const char *)header.name, ":path") == 0) {
            found = rpc_of_path(header.value, header.valuelen);
        }
    }
    nghttp2_hd_inflate_end_headers(reader->inflater);
    return found;
}

void wire_reader_free(struct wire_reader *reader)
{
    if (reader->inflater) {
        nghttp2_hd_inflate_del(reader->inflater);
        reader->inflater = NULL;
    }
}
#else
static enum proxy_rpc rpc_of_headers(struct wire_reader *reader, struct hpack_cursor block)
{
    (void)reader;
    (void)block;
    return PROXY_RPC_ANY;
}

void wire_reader_free(struct wire_reader *reader)
{
    (void)reader;
}
#endif

static size_t big_endian(const uint8_t *bytes, size_t size)
{
    size_t number = 0;
    for (size_t i = 0; i < size; i++) {
        number = number << 8 | bytes[i];
    }
    return number;
}

static void follow_windows(struct wire_body *body, uint8_t type, size_t stream,
                           struct hpack_cursor payload)
{
    if (type == FRAME_WINDOW_UPDATE && stream == 0) {
        body->connection_window += (int64_t)big_endian(payload.at, 4);
    } else if (type == FRAME_WINDOW_UPDATE && stream == body->stream) {
        body->stream_window += (int64_t)big_endian(payload.at, 4);
    }
    for (; type == FRAME_SETTINGS && payload.end - payload.at >= SETTING_SIZE;
         payload.at += SETTING_SIZE) {
        if (big_endian(payload.at, 2) == SETTING_INITIAL_WINDOW) {
            const int64_t window = (int64_t)big_endian(payload.at + 2, 4);
            body->stream_window += window - body->initial_window;
            body->initial_window = window;
        }
    }
}

static void take_frame(struct wire_reader *reader, int *requests, const struct wire_answer *answer,
                       FILE *out)
{
    const struct hpack_cursor payload = {reader->frame + WIRE_FRAME_HEADER,
                                         reader->frame + reader->frame_size};
    const uint8_t type = reader->frame[3];
    const size_t stream = big_endian(reader->frame + 5, 4);
    follow_windows(&reader->body, type, stream, payload);
    if (type == FRAME_HEADERS) {
        count(requests, rpc_of_headers(reader, payload));
        if (out) {
            answer_http2(answer, stream, &reader->body, out);
        }
    } else if (out && (type == FRAME_SETTINGS || type == FRAME_PING) &&
               !(reader->frame[4] & FLAG_ACK)) {
        const size_t echoed = type == FRAME_PING ? 8 : 0;
        put_frame_header(out, echoed, type, FLAG_ACK, 0);
        fwrite(payload.at, 1, echoed, out);
    }
    if (out && reader->body.stream) {
        continue_body(answer, &reader->body, out);
    }
}

static void read_http2(struct wire_reader *reader, const uint8_t *bytes, size_t size, int *requests,
                       const struct wire_answer *answer, FILE *out)
{
    for (size_t i = 0; i < size; i++) {
        if (reader->skip > 0) {
            reader->skip--;
            continue;
        }
        reader->frame[reader->frame_size++] = bytes[i];
        if (reader->frame_size < WIRE_FRAME_HEADER) {
            continue;
        }
        const size_t whole = WIRE_FRAME_HEADER + big_endian(reader->frame, 3);
        if (reader->frame_size == whole || reader->frame_size == sizeof reader->frame) {
            take_frame(reader, requests, answer, out);
            reader->skip = whole - reader->frame_size;
            reader->frame_size = 0;
        }
    }
}

void wire_read(struct wire_reader *reader, const uint8_t *bytes, size_t size, int *requests,
               const struct wire_answer *answer, FILE *out)
{
    if (out && answer->kind == WIRE_GARBAGE) {
        fwrite(answer->bytes, 1, answer->size, out);
        out = NULL;
    }
    if (!reader->started && size >= 4 && memcmp(bytes, "PRI ", 4) == 0) {
        reader->http2 = true;
        reader->skip = PREFACE_SIZE;
        reader->body.initial_window = reader->body.connection_window = DEFAULT_WINDOW;
        if (out) {
            put_frame_header(out, 0, FRAME_SETTINGS, 0, 0);
        }
    }
    reader->started = true;
    if (reader->http2) {
        read_http2(reader, bytes, size, requests, answer, out);
    } else if (size >= 5 && memcmp(bytes, "POST ", 5) == 0) {
        /* Without pipelining, a request starts a read. */
        count(requests, rpc_of_path(bytes, size < 40 ? size : 40));
        if (out) {
            answer_http1(answer, out);
        }
    }
}
