#include "etcd/grpc/connection.h"

#include <dlfcn.h>
#include <sys/socket.h>

/* A handshake gets this long, or as long as a call that waits for it. */
#define HANDSHAKE_LEAST_MS 3000

/* etcd hangs up on pings that are under 5 s apart, or that come while no stream is open. */
#define PING_AFTER_MS 10000
#define PING_TIMEOUT_MS 5000

/* etcd pings to measure bandwidth, on each request that comes while no such ping is open. A prompt
 * answer would therefore cost both sides another write and another wake-up for every call. */
#define PING_ACK_DELAY_MS 50

#define WRITE_SIZE ((size_t)16 << 10)
#define READ_SIZE ((size_t)16 << 10) /* the most that libcurl reads at once */

/* A flood of input must not keep the thread from its timers. */
#define READS_IN_A_ROW_MAX 32

/* SSL_CTX_set_alpn_protos of the OpenSSL that libcurl uses, or NULL if it uses something else. The
 * search starts at libcurl, because the host may have loaded another version of OpenSSL too. */
static alpn_setter *find_alpn_setter(void)
{
    const curl_version_info_data *version = curl_version_info(CURLVERSION_NOW);
    Dl_info libcurl;
    /* A libcurl with several TLS libraries puts those that it does not use in parentheses. */
    if (!version->ssl_version || !strstr(version->ssl_version, "OpenSSL/") ||
        strstr(version->ssl_version, "(OpenSSL/") || !dladdr(version, &libcurl)) {
        return NULL;
    }
    void *handle = dlopen(libcurl.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    const union {
        void *symbol;
        alpn_setter *function;
    } found = {dlsym(handle ? handle : RTLD_DEFAULT, "SSL_CTX_set_alpn_protos")};
    if (handle) {
        dlclose(handle);
    }
    return found.function;
}

/* etcd refuses gRPC unless ALPN names h2, and if libcurl named it, libcurl would speak it too. */
static CURLcode offer_http2(CURL *curl, void *ssl_context, void *context)
{
    (void)curl;
    const struct grpc_connection *connection = context;
    static const unsigned char protocols[] = {2, 'h', '2'};
    return connection->set_alpn(ssl_context, protocols, sizeof protocols) == 0
               ? CURLE_OK
               : CURLE_OUT_OF_MEMORY;
}

static bool can_offer_http2(const struct grpc_connection *connection)
{
    return !connection->session.endpoint->tls || connection->set_alpn;
}

/* Starts a transfer that only connects or, for the probe, one that asks for a page's headers. */
static bool dial(struct grpc_connection *connection, const struct transport_options *options,
                 struct dial_history *history)
{
    struct easy_handle *easy = &connection->easy;
    if (!lfi_easy_open(easy, options, connection) ||
        !lfi_easy_set_target(easy, connection->session.endpoint, history, "/version")) {
        return false;
    }
    if (connection->probing) {
        curl_easy_setopt(easy->curl, CURLOPT_NOBODY, 1L);
        curl_easy_setopt(easy->curl, CURLOPT_FORBID_REUSE, 1L);
    } else {
        curl_easy_setopt(easy->curl, CURLOPT_CONNECT_ONLY, 1L);
        curl_easy_setopt(easy->curl, CURLOPT_SSL_ENABLE_ALPN, 0L);
        curl_easy_setopt(easy->curl, CURLOPT_SSL_CTX_FUNCTION, offer_http2);
        curl_easy_setopt(easy->curl, CURLOPT_SSL_CTX_DATA, connection);
    }
    return curl_multi_add_handle(connection->multi, easy->curl) == CURLM_OK;
}

static void hang_up(struct grpc_connection *connection)
{
    if (connection->fd != CURL_SOCKET_BAD) {
        /* A forked child may hold a copy of the socket, which would keep our watches alive. */
        shutdown(connection->fd, SHUT_RDWR);
        connection->fd = CURL_SOCKET_BAD;
    }
    if (connection->easy.curl) {
        curl_multi_remove_handle(connection->multi, connection->easy.curl);
        lfi_easy_close(&connection->easy);
    }
}

struct grpc_connection *lfi_connection_open(CURLM *multi, const struct transport_options *options,
                                            size_t member, struct dial_history *history,
                                            struct list *ready)
{
    const struct endpoint *endpoint = &options->endpoints[member];
    struct grpc_connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        return NULL;
    }
    list_init(&connection->link);
    connection->multi = multi;
    connection->fd = CURL_SOCKET_BAD;
    connection->set_alpn = endpoint->tls ? find_alpn_setter() : NULL;
    if (!lfi_session_open(&connection->session, endpoint, ready) ||
        (can_offer_http2(connection) && !dial(connection, options, history))) {
        lfi_connection_close(connection);
        return NULL;
    }
    return connection;
}

void lfi_connection_close(struct grpc_connection *connection)
{
    list_remove(&connection->link);
    hang_up(connection);
    lfi_session_close(&connection->session);
    lfi_buffer_free(&connection->output);
    free(connection);
}

static void explain_early_hang_up(struct grpc_connection *connection, CURLcode result)
{
    struct failure *failure = &connection->session.failure;
    const char *first_advice = connection->session.endpoint->tls
                                   ? "if etcd asks for one, " CURE_CLIENT_CERTIFICATE
                                   : HINT_DOWN_BEHIND_PROXY "; " CURE_TLS_PORT;
    if (!lfi_easy_tls_refused(&connection->easy, result, failure)) {
        lfi_failure_set(failure, ETCD_UNREACHED, "hung up without an HTTP/2 reply; %s",
                        connection->easy.history->has_answered ? HINT_DOWN_BEHIND_PROXY
                                                               : first_advice);
    }
}

/* `result` is CURLE_OK for an orderly close by the server. */
static void lose(struct grpc_connection *connection, CURLcode result)
{
    struct grpc_session *session = &connection->session;
    if (result == CURLE_OUT_OF_MEMORY) {
        lfi_failure_no_memory(&session->failure);
    } else if (!session->established) {
        explain_early_hang_up(connection, result);
        /* A proxy that knows only HTTP/1.1 may do this, but so does a balancer whose etcd is down.
         */
        struct dial_history *history = connection->easy.history;
        if (!history->has_answered && session->failure.outcome == ETCD_UNREACHED) {
            const struct transport_options *options = connection->easy.options;
            hang_up(connection);
            connection->probing = true;
            if (dial(connection, options, history)) {
                return;
            }
            lfi_failure_no_memory(&session->failure);
        }
    } else if (result == CURLE_OK) {
        lfi_failure_set(&session->failure, ETCD_UNKNOWN, "the connection closed");
    } else {
        lfi_failure_quote(&session->failure, ETCD_UNKNOWN, "the connection broke",
                          lfi_easy_detail(&connection->easy, result), NULL);
    }
    lfi_session_break(session);
}

void lfi_connection_dialed(struct grpc_connection *connection, CURLcode result)
{
    struct grpc_session *session = &connection->session;
    struct easy_handle *easy = &connection->easy;
    if (lfi_easy_needs_redial(easy, result) && lfi_easy_redial(easy, connection->multi)) {
        return;
    }
    if (result == CURLE_OK && !connection->probing) {
        char *address = NULL;
        curl_easy_getinfo(easy->curl, CURLINFO_PRIMARY_IP, &address);
        lfi_easy_set_address(easy, address);
        curl_easy_getinfo(easy->curl, CURLINFO_ACTIVESOCKET, &connection->fd);
        return;
    }
    if (result == CURLE_OK || strstr(easy->error, "no application protocol")) {
        lfi_failure_no_http2(&session->failure, session->endpoint->tls);
    } else if (connection->probing) {
        explain_early_hang_up(connection, result);
    } else {
        lfi_easy_explain_connect(easy, result, &session->failure);
    }
    lfi_session_break(session);
}

/* True if the time has come. Otherwise it lowers `*next_ms` to that time. */
static bool is_due(int64_t due_ms, int64_t now_ms, int64_t *next_ms)
{
    if (due_ms > now_ms && due_ms < *next_ms) {
        *next_ms = due_ms;
    }
    return due_ms <= now_ms;
}

/* The longest timeout among the streams, which is 0 if they are all watches. */
static int longest_timeout_ms(const struct list *streams)
{
    int longest = 0;
    LIST_EACH (link, streams) {
        const int timeout_ms = CONTAINER_OF(link, struct grpc_stream, link)->timeout_ms;
        longest = timeout_ms > longest ? timeout_ms : longest;
    }
    return longest;
}

/* A name lookup is left to the resolver's own limits. Starting anew would only pile up threads. */
static void limit_handshake(struct grpc_connection *connection, int64_t now_ms, int64_t *next_ms)
{
    struct grpc_session *session = &connection->session;
    if (!can_offer_http2(connection)) {
        lfi_failure_set(&session->failure, ETCD_NO_GRPC,
                        "gRPC over TLS needs a libcurl that is built on OpenSSL; " CURE_NO_GRPC);
        lfi_session_break(session);
        return;
    }
    if (!connection->handshake_began_ms && connection->easy.past_lookup) {
        connection->handshake_began_ms = now_ms;
    }
    const int longest_ms = longest_timeout_ms(&session->unsent);
    const int limit_ms = longest_ms > HANDSHAKE_LEAST_MS ? longest_ms : HANDSHAKE_LEAST_MS;
    if (connection->handshake_began_ms &&
        is_due(connection->handshake_began_ms + limit_ms, now_ms, next_ms)) {
        lfi_failure_timed_out(&session->failure, false, limit_ms);
        lfi_session_break(session);
    }
}

/* Only a connection with nothing but watches needs our pings: a call has a timeout of its own. */
static void keep_alive(struct grpc_connection *connection, int64_t now_ms, int64_t *next_ms)
{
    struct grpc_session *session = &connection->session;
    if (list_empty(&session->started) ||
        !is_due(connection->heard_ms + PING_AFTER_MS, now_ms, next_ms) ||
        longest_timeout_ms(&session->started) > 0) {
        return;
    }
    if (!connection->pinged_ms) {
        connection->pinged_ms = now_ms;
        lfi_session_ping(session);
    }
    if (is_due(connection->pinged_ms + PING_TIMEOUT_MS, now_ms, next_ms)) {
        lfi_session_retire(session, CAUSE_SILENCE);
    }
}

/* After CURLE_AGAIN, TLS wants the same bytes at the same address, so `output` is refilled only
 * when all of it has left. */
static void write_output(struct grpc_connection *connection)
{
    struct buffer *output = &connection->output;
    for (;;) {
        if (connection->output_sent == output->size) {
            output->size = connection->output_sent = 0;
            lfi_session_produce(&connection->session, output, WRITE_SIZE);
        }
        if (output->size == 0 || connection->session.broken) {
            return;
        }
        size_t size = 0;
        const CURLcode result =
            curl_easy_send(connection->easy.curl, output->data + connection->output_sent,
                           output->size - connection->output_sent, &size);
        if (result != CURLE_OK) {
            if (result != CURLE_AGAIN) {
                lose(connection, result);
            }
            return;
        }
        connection->output_sent += size;
    }
}

static bool can_do_io(const struct grpc_connection *connection)
{
    return connection->fd != CURL_SOCKET_BAD && !connection->session.broken;
}

struct pollfd lfi_connection_send(struct grpc_connection *connection, int64_t now_ms,
                                  int64_t *next_ms)
{
    struct grpc_session *session = &connection->session;
    if (session->owes_ping_ack && is_due(connection->ping_ack_due_ms, now_ms, next_ms)) {
        lfi_session_ack_ping(session);
    }
    if (can_do_io(connection)) {
        write_output(connection);
    }
    /* This comes after the write, which may have started the first stream. */
    if (!session->retired) {
        (session->established ? keep_alive : limit_handshake)(connection, now_ms, next_ms);
    }
    if (!can_do_io(connection)) {
        return (struct pollfd){.fd = -1};
    }
    if (connection->has_unread_input) {
        *next_ms = now_ms;
    }
    const bool has_output = connection->output_sent < connection->output.size ||
                            nghttp2_session_want_write(session->nghttp2);
    return (struct pollfd){.fd = connection->fd, .events = has_output ? POLLIN | POLLOUT : POLLIN};
}

void lfi_connection_receive(struct grpc_connection *connection, int64_t now_ms)
{
    struct grpc_session *session = &connection->session;
    if (!session->owes_ping_ack) {
        connection->ping_ack_due_ms = now_ms + PING_ACK_DELAY_MS;
    }
    bool more = true;
    for (int reads = 0; more && reads < READS_IN_A_ROW_MAX && can_do_io(connection); reads++) {
        char input[READ_SIZE];
        size_t size = 0;
        const CURLcode result = curl_easy_recv(connection->easy.curl, input, sizeof input, &size);
        if (result == CURLE_OK && size > 0) {
            connection->heard_ms = now_ms;
            connection->asked_ms = connection->pinged_ms = 0;
            lfi_session_receive(session, (struct bytes){input, size});
            connection->easy.history->has_answered |= session->established;
        } else if (result != CURLE_AGAIN) {
            lose(connection, result);
        }
        /* Without TLS, a short read has emptied the socket, and poll reports whatever follows. */
        more = result == CURLE_OK && (session->endpoint->tls || size == sizeof input);
    }
    connection->has_unread_input = more;
}
