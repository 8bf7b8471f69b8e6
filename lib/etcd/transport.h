/* How typed messages travel to etcd. A transport decides nothing: no retry, no choice of member. */
#ifndef LF_ETCD_TRANSPORT_H
#define LF_ETCD_TRANSPORT_H

#include "etcd/messages.h"

#define TRANSPORT_MEMBERS_MAX 16
#define TRANSPORT_REPLY_MAX ((size_t)32 << 20)

/* The caller keeps at most this many calls in flight, so that none needs to queue. */
#define TRANSPORT_CALLS_MAX 30

struct endpoint {
    char *address; /* host:port, [IPv6]:port, or the absolute path of a socket */
    bool tls;
};

static inline bool endpoint_is_socket(const struct endpoint *endpoint)
{
    return *endpoint->address == '/';
}

/* A call or a watch in flight. The transport owns it; its last reply, or a cancel, ends it. */
struct exchange;

struct route {
    size_t member;          /* index into the endpoints */
    const char *auth_token; /* NULL without auth */
    int timeout_ms;         /* for a call, connecting included; a watch has none */
    void *tag;              /* comes back with each reply */
};

/* Called from wait alone. Replies are borrowed. A receiver may call, watch and cancel. */
struct transport_receiver {
    void *context;
    void (*reply)(void *context, void *tag, const struct etcd_reply *reply);
    void (*watch_reply)(void *context, void *tag, const struct etcd_watch_reply *reply);
};

/* One thread at a time uses a transport, except for wake. Every request requires a leader. */
struct transport {
    const char *name;

    /* These encode their arguments before they return, never block, and give NULL without memory.
     * Any number of watches may be open. */
    struct exchange *(*call)(struct transport *self, const struct route *route,
                             const struct etcd_request *request);
    struct exchange *(*watch)(struct transport *self, const struct route *route,
                              const struct etcd_watch_request *request);

    /* No reply comes for the exchange afterwards. */
    void (*cancel)(struct transport *self, struct exchange *exchange);

    /* Does I/O. Returns once it has delivered the replies at hand, was woken, or timed out. */
    void (*wait)(struct transport *self, int timeout_ms);

    /* From any thread: ends the present wait, or else the next. */
    void (*wake)(struct transport *self);

    /* Drops what is in flight, without replies and without waiting for the network. */
    void (*destroy)(struct transport *self);
};

/* Borrowed for the life of the transport. */
struct transport_options {
    const struct endpoint *endpoints;
    size_t endpoint_count;
    struct bytes cacert; /* PEM text, NUL-terminated; empty: the system's roots */
    struct bytes cert;   /* likewise; empty: no client certificate */
    struct bytes key;
    struct transport_receiver receiver;
};

/* These do no network I/O. They give 0, or a negative code with the cause recorded. Call them, and
 * all but wake, with every signal blocked: threads of the underlying libraries inherit that. */
int lfi_gateway_open(const struct transport_options *options, struct transport **out);
int lfi_grpc_open(const struct transport_options *options, struct transport **out);

#endif
