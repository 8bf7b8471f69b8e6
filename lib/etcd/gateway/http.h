/* HTTP/1.1 transfers on libcurl. Its callbacks only collect bytes; owners collect the transfers. */
#ifndef LF_ETCD_GATEWAY_HTTP_H
#define LF_ETCD_GATEWAY_HTTP_H

#include "etcd/buffer.h"
#include "etcd/easy.h"
#include "etcd/poller.h"
#include "etcd/rpc.h"
#include "etcd/transport.h"
#include "util/list.h"

#define HTTP_CONNECTIONS_MAX 64

struct http_request {
    const struct endpoint *endpoint;
    enum rpc rpc;
    const char *auth_token;
    int timeout_ms;
    bool send_once;
    void *owner;
};

struct http_transfer {
    struct buffer request; /* the owner fills it before the start */
    struct buffer response;
    void *owner;
    bool streaming; /* a watch: it is ready whenever bytes came, not only when done */
    bool done;
    CURLcode result;

    struct http *http;
    struct list link; /* in the ready or the spare list */
    struct easy_handle easy;
    struct curl_slist *headers;
    int timeout_ms;
    bool send_once;
    bool sent;     /* bytes of the request may have left */
    bool repeated; /* after that, libcurl began to try another connection */
    bool oversized;
};

struct http_socket {
    int fd;
    const struct endpoint *endpoint;
    struct ip_address address;
};

struct http {
    struct poller poller;
    const struct transport_options *options;
    struct list ready;
    struct list spare;
    size_t spare_count;
    size_t socket_count;
    struct http_socket sockets[POLLER_SOCKETS_MAX]; /* all that are open, idle ones too */
    struct dial_history histories[TRANSPORT_MEMBERS_MAX];
};

int lfi_http_open(struct http *http, const struct transport_options *options);

/* Every transfer must have been released. */
void lfi_http_close(struct http *http);

/* NULL, or false, without memory. */
struct http_transfer *lfi_http_prepare(struct http *http);
bool lfi_http_start(struct http_transfer *transfer, const struct http_request *request);

/* In any state. An unfinished transfer loses its connection. Accepts NULL. */
void lfi_http_release(struct http_transfer *transfer);

/* Returns when a transfer is ready, on a wake, or after the timeout (-1: none). */
void lfi_http_wait(struct http *http, int timeout_ms);
struct http_transfer *lfi_http_next_ready(struct http *http);

/* For a transfer that is done, and whose server cannot serve: later ones get new connections. */
void lfi_http_leave_server(struct http_transfer *transfer);

/* 0 before the status line. */
long lfi_http_status(const struct http_transfer *transfer);

/* Classes a transfer that is done with a result other than CURLE_OK. Always false. */
bool lfi_http_explain(const struct http_transfer *transfer, struct failure *failure);

#endif
