/* Watches over gRPC. Those of one member and one auth token share a bidirectional stream. */
#ifndef LF_ETCD_GRPC_WATCHES_H
#define LF_ETCD_GRPC_WATCHES_H

#include "etcd/exchange.h"
#include "etcd/grpc/pool.h"

struct grpc_watches {
    struct grpc_pool *pool;
    struct decoder *decoder;
    struct list groups;
    int64_t last_id;
    bool ignores_ids[TRANSPORT_MEMBERS_MAX]; /* then each watch gets a stream to itself */
    bool delivered;                          /* set whenever the receiver is called */
};

void lfi_grpc_watches_open(struct grpc_watches *watches, struct grpc_pool *pool,
                           struct decoder *decoder);
void lfi_grpc_watches_close(struct grpc_watches *watches);

struct exchange *lfi_grpc_watches_add(struct grpc_watches *watches, const struct route *route,
                                      const struct etcd_watch_request *request);
void lfi_grpc_watches_cancel(struct exchange *exchange);

/* Closes the streams that have no watch left and will get none. Not for use in a receiver. */
void lfi_grpc_watches_prune(struct grpc_watches *watches);

/* For a watch stream that has news. */
void lfi_grpc_watches_deliver(struct grpc_watches *watches, struct grpc_stream *stream);

#endif
