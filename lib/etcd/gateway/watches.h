/* Any number of watches on a bounded number of streams. A stream's request body is sent whole, so
 * watches come to share one only by starting together. */
#ifndef LF_ETCD_GATEWAY_WATCHES_H
#define LF_ETCD_GATEWAY_WATCHES_H

#include "etcd/exchange.h"
#include "etcd/gateway/http.h"

#define WATCH_STREAMS_MAX (HTTP_CONNECTIONS_MAX - TRANSPORT_CALLS_MAX)

struct gateway_watches {
    struct http *http;
    struct decoder *decoder;
    struct list unstarted;
    struct list streams;
    size_t stream_count;
    const struct watch_stream *delivering; /* outlives its last watch until delivery is over */
};

void lfi_watches_open(struct gateway_watches *watches, struct http *http, struct decoder *decoder);
void lfi_watches_close(struct gateway_watches *watches);

struct exchange *lfi_watches_add(struct gateway_watches *watches, const struct route *route,
                                 const struct etcd_watch_request *request);
void lfi_watches_cancel(struct gateway_watches *watches, struct exchange *exchange);

/* Gives a stream to the watches added since the last call. False if it had to fail some. */
bool lfi_watches_start(struct gateway_watches *watches);

/* For a streaming transfer that is ready. */
void lfi_watches_deliver(struct gateway_watches *watches, struct http_transfer *transfer);

#endif
