#include "etcd/gateway/http.h"

#include "etcd/gateway/json_encode.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

/* Each spare transfer keeps an easy handle and its buffers, 10 KiB or more. Without a limit, the
 * largest burst of calls and watches so far would set the size of the heap for good. */
#define SPARE_TRANSFERS_MAX 4

int lfi_http_open(struct http *http, const struct transport_options *options)
{
    http->options = options;
    list_init(&http->ready);
    list_init(&http->spare);
    const int code = lfi_poller_open(&http->poller);
    if (code == 0) {
        /* Calls and streams together stay within this, so libcurl finds an idle connection to
         * close whenever it needs room, and never queues a transfer. */
        const long limit = HTTP_CONNECTIONS_MAX;
        curl_multi_setopt(http->poller.multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, limit);
        curl_multi_setopt(http->poller.multi, CURLMOPT_MAXCONNECTS, limit);
    }
    return code;
}

static void free_transfer(struct http_transfer *transfer)
{
    lfi_easy_close(&transfer->easy);
    lfi_buffer_free(&transfer->request);
    lfi_buffer_free(&transfer->response);
    free(transfer);
}

void lfi_http_close(struct http *http)
{
    for (struct list *link; (link = list_pop(&http->spare));) {
        free_transfer(CONTAINER_OF(link, struct http_transfer, link));
    }
    lfi_poller_close(&http->poller);
}

static void mark_ready(struct http_transfer *transfer)
{
    if (list_empty(&transfer->link)) {
        list_append(&transfer->http->ready, &transfer->link);
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl fixes the signature */
static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    (void)one;
    struct http_transfer *transfer = context;
    if (size > TRANSPORT_REPLY_MAX - transfer->response.size) {
        transfer->oversized = true;
        return 0;
    }
    lfi_buffer_append(&transfer->response, (struct bytes){data, size});
    if (transfer->streaming) {
        mark_ready(transfer);
    }
    return transfer->response.failed ? 0 : size;
}

/* Once one address of a name has taken a connection, transfers need not wait for one that has
 * failed before and is silent again. libcurl takes the shutdown as a refusal, and dials the next.
 */
static void stop_dialing_failed_addresses(const struct http *http, const struct easy_handle *easy)
{
    if (!lfi_easy_is_rerouted(easy)) {
        return;
    }
    for (size_t i = 0; i < http->socket_count; i++) {
        const struct http_socket *open = &http->sockets[i];
        struct sockaddr peer;
        socklen_t size = sizeof peer;
        if (open->endpoint == easy->endpoint &&
            lfi_dial_history_has_failed(easy->history, &open->address) &&
            getpeername(open->fd, &peer, &size) != 0) {
            shutdown(open->fd, SHUT_RDWR);
        }
    }
}

/* Runs on a live connection just before the request goes out. It runs again when a reused
 * connection died without an answer and libcurl is about to repeat the request by itself. */
/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl fixes the signature */
static int before_sending(void *context, char *peer, char *local, int peer_port, int local_port)
{
    (void)local;
    (void)peer_port;
    (void)local_port;
    struct http_transfer *transfer = context;
    lfi_easy_set_address(&transfer->easy, peer);
    stop_dialing_failed_addresses(transfer->http, &transfer->easy);
    transfer->repeated = transfer->sent;
    transfer->sent = true;
    return transfer->repeated && transfer->send_once ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    struct http_transfer *transfer = context;
    transfer->repeated = transfer->sent;
    struct http *http = transfer->http;
    if (http->socket_count == POLLER_SOCKETS_MAX) {
        return CURL_SOCKET_BAD;
    }
    const int fd = lfi_easy_open_socket(&transfer->easy, purpose, address);
    if (fd == CURL_SOCKET_BAD) {
        return CURL_SOCKET_BAD;
    }
    http->sockets[http->socket_count++] =
        (struct http_socket){fd, transfer->easy.endpoint, transfer->easy.address};
    if (transfer->streaming) {
        /* Each hand-over closes a watch. A reset keeps those ports out of TIME_WAIT. */
        const struct linger reset = {.l_onoff = 1};
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    }
    return fd;
}

static int close_socket(void *context, curl_socket_t fd)
{
    struct http *http = context;
    for (size_t i = 0; i < http->socket_count; i++) {
        if (http->sockets[i].fd == fd) {
            http->sockets[i] = http->sockets[--http->socket_count];
            break;
        }
    }
    return close(fd);
}

/* What silenced one connection may have silenced the member's others, and each would cost a
 * timeout of its own. libcurl discards an idle connection that reads as closed. */
static void discard_idle_connections(const struct http *http, const struct endpoint *endpoint)
{
    for (size_t i = 0; i < http->socket_count; i++) {
        const struct http_socket *open = &http->sockets[i];
        if (open->endpoint == endpoint && !lfi_poller_has(&http->poller, open->fd)) {
            shutdown(open->fd, SHUT_RD);
        }
    }
}

static void set_callbacks(struct http_transfer *transfer)
{
    CURL *curl = transfer->easy.curl;
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, before_sending);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl_easy_setopt(curl, CURLOPT_CLOSESOCKETDATA, transfer->http);
}

struct http_transfer *lfi_http_prepare(struct http *http)
{
    struct list *spare = list_pop(&http->spare);
    if (spare) {
        http->spare_count--;
        return CONTAINER_OF(spare, struct http_transfer, link);
    }
    struct http_transfer *transfer = calloc(1, sizeof *transfer);
    if (!transfer) {
        return NULL;
    }
    transfer->http = http;
    list_init(&transfer->link);
    if (!lfi_easy_open(&transfer->easy, http->options, transfer)) {
        free_transfer(transfer);
        return NULL;
    }
    set_callbacks(transfer);
    return transfer;
}

static bool add_header(struct http_transfer *transfer, const char *line)
{
    struct curl_slist *headers = curl_slist_append(transfer->headers, line);
    if (headers) {
        transfer->headers = headers;
    }
    return headers;
}

static bool add_auth_token(struct http_transfer *transfer, const char *auth_token)
{
    char *line;
    if (!lfi_auth_token_is_sound(auth_token) ||
        asprintf(&line, "Authorization: %s", auth_token) < 0) {
        return false;
    }
    const bool added = add_header(transfer, line);
    free(line);
    return added;
}

static bool set_headers(struct http_transfer *transfer, const char *auth_token)
{
    /* Without "Connection: close" etcd drops the rest of a body once it begins to answer. */
    return add_header(transfer, "Content-Type: application/json") &&
           add_header(transfer, "Grpc-Metadata-hasleader: true") &&
           add_header(transfer, "Accept:") && add_header(transfer, "Expect:") &&
           (!transfer->streaming || add_header(transfer, "Connection: close")) &&
           (!auth_token || add_auth_token(transfer, auth_token)) &&
           curl_easy_setopt(transfer->easy.curl, CURLOPT_HTTPHEADER, transfer->headers) == CURLE_OK;
}

bool lfi_http_start(struct http_transfer *transfer, const struct http_request *request)
{
    const bool streaming = request->rpc == RPC_WATCH;
    transfer->owner = request->owner;
    transfer->streaming = streaming;
    transfer->timeout_ms = request->timeout_ms > 0 ? request->timeout_ms : 1;
    transfer->send_once = request->send_once;
    transfer->done = transfer->sent = transfer->repeated = transfer->oversized = false;

    CURL *curl = transfer->easy.curl;
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, streaming ? 0L : (long)transfer->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_MAXFILESIZE, streaming ? 0L : (long)TRANSPORT_REPLY_MAX);
    /* A watch closes its connection when it ends, so it leaves the open ones to the calls. */
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)streaming);
    curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, (long)streaming);
    if (request->rpc == RPC_STATUS) {
        curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    } else {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)transfer->request.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, transfer->request.data);
    }
    struct http *http = transfer->http;
    struct dial_history *history = &http->histories[request->endpoint - http->options->endpoints];
    return !transfer->request.failed &&
           lfi_easy_set_target(&transfer->easy, request->endpoint, history,
                               lfi_json_path(request->rpc)) &&
           set_headers(transfer, request->auth_token) &&
           curl_multi_add_handle(http->poller.multi, curl) == CURLM_OK;
}

void lfi_http_release(struct http_transfer *transfer)
{
    if (!transfer) {
        return;
    }
    struct http *http = transfer->http;
    curl_multi_remove_handle(http->poller.multi, transfer->easy.curl);
    curl_slist_free_all(transfer->headers);
    transfer->headers = NULL;
    if (http->spare_count == SPARE_TRANSFERS_MAX) {
        list_remove(&transfer->link);
        free_transfer(transfer);
        return;
    }
    http->spare_count++;
    lfi_buffer_clear(&transfer->request);
    lfi_buffer_clear(&transfer->response);
    list_append(&http->spare, &transfer->link);
}

void lfi_http_leave_server(struct http_transfer *transfer)
{
    if (lfi_dial_history_may_leave(transfer->easy.history, lfi_poller_now_ms())) {
        lfi_easy_blame_address(&transfer->easy);
        discard_idle_connections(transfer->http, transfer->easy.endpoint);
    }
}

/* True if the transfer has started again, with what is left of its time. */
static bool redial(struct http_transfer *transfer)
{
    CURL *curl = transfer->easy.curl;
    if (!transfer->streaming) {
        curl_off_t spent_us = 0;
        curl_easy_getinfo(curl, CURLINFO_TOTAL_TIME_T, &spent_us);
        const long left_ms = transfer->timeout_ms - (long)(spent_us / 1000);
        curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, left_ms > 0 ? left_ms : 1L);
    }
    return lfi_easy_redial(&transfer->easy, transfer->http->poller.multi);
}

static void collect_finished(struct http *http)
{
    CURLcode result;
    for (struct http_transfer *transfer;
         (transfer = lfi_poller_next_finished(&http->poller, &result));) {
        if (lfi_easy_needs_redial(&transfer->easy, result) && redial(transfer)) {
            continue;
        }
        if (result == CURLE_OK) {
            transfer->easy.history->has_answered = true;
        } else {
            lfi_easy_blame_address(&transfer->easy);
        }
        transfer->done = true;
        transfer->result = result;
        if (transfer->result == CURLE_OPERATION_TIMEDOUT) {
            discard_idle_connections(http, transfer->easy.endpoint);
        }
        mark_ready(transfer);
    }
}

void lfi_http_wait(struct http *http, int timeout_ms)
{
    const int64_t deadline_ms = timeout_ms < 0 ? INT64_MAX : lfi_poller_now_ms() + timeout_ms;
    bool woken;
    do {
        woken = lfi_poller_turn(&http->poller, deadline_ms, NULL, 0);
        collect_finished(http);
    } while (!woken && list_empty(&http->ready) && lfi_poller_now_ms() < deadline_ms);
}

struct http_transfer *lfi_http_next_ready(struct http *http)
{
    struct list *link = list_pop(&http->ready);
    return link ? CONTAINER_OF(link, struct http_transfer, link) : NULL;
}

long lfi_http_status(const struct http_transfer *transfer)
{
    long status = 0;
    curl_easy_getinfo(transfer->easy.curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}
