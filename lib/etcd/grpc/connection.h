/* One connection to one member. libcurl makes it, with name lookup and TLS, and a session speaks
 * HTTP/2 on it. Every failure ends in the session, which passes it on to its streams. */
#ifndef LF_ETCD_GRPC_CONNECTION_H
#define LF_ETCD_GRPC_CONNECTION_H

#include "etcd/easy.h"
#include "etcd/grpc/session.h"

#include <poll.h>

/* OpenSSL's SSL_CTX_set_alpn_protos. */
typedef int alpn_setter(void *ssl_context, const unsigned char *protocols, unsigned size);

struct grpc_connection {
    struct list link;
    struct grpc_session session;
    struct easy_handle easy;
    CURLM *multi;
    alpn_setter *set_alpn; /* NULL without TLS, or if libcurl is not on OpenSSL */
    curl_socket_t fd;      /* CURL_SOCKET_BAD while libcurl drives the socket */

    bool probing;    /* the server hung up on HTTP/2, so this asks whether it speaks HTTP/1.1 */
    bool superseded; /* its handshake is overdue, so it serves only the calls that wait for it */
    bool has_unread_input; /* inside the TLS library, where poll does not see it */
    struct buffer output;
    size_t output_sent;

    /* On the poller's clock. 0 means none. */
    int64_t handshake_began_ms;
    int64_t heard_ms;  /* the last input */
    int64_t asked_ms;  /* the first request since then */
    int64_t pinged_ms; /* our ping since then */
    int64_t ping_ack_due_ms;
};

/* Begins to connect. NULL without memory. */
struct grpc_connection *lfi_connection_open(CURLM *multi, const struct transport_options *options,
                                            size_t member, struct dial_history *history,
                                            struct list *ready);

/* Its streams must have been released. It does not wait for the network. */
void lfi_connection_close(struct grpc_connection *connection);

/* Takes the result of libcurl's transfer, whose CURLINFO_PRIVATE is the connection. */
void lfi_connection_dialed(struct grpc_connection *connection, CURLcode result);

/* Acts on the timers that are due, and writes what the socket takes. Gives what to poll for, and
 * lowers `*next_ms` to when this should run again. */
struct pollfd lfi_connection_send(struct grpc_connection *connection, int64_t now_ms,
                                  int64_t *next_ms);

void lfi_connection_receive(struct grpc_connection *connection, int64_t now_ms);

#endif
