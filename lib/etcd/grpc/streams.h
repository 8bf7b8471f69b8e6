/* Watches over gRPC. Those of one channel and one auth token share a bidirectional stream. */
#ifndef LF_ETCD_GRPC_STREAMS_H
#define LF_ETCD_GRPC_STREAMS_H

#include "etcd/exchange.h"
#include "etcd/grpc/queue.h"

struct streams {
    struct queue *queue;
    struct list all;
    int64_t last_id;
};

void lfi_streams_open(struct streams *streams, struct queue *queue);

/* Cancels all in silence. Their memory goes as their batches complete. */
void lfi_streams_abandon(struct streams *streams);

struct exchange *lfi_streams_add(struct streams *streams, const struct route *route,
                                 const struct etcd_watch_request *request);
void lfi_streams_cancel(struct exchange *exchange);

/* Sends the creates and cancels that wait, and closes streams that have no more use. */
void lfi_streams_flush(struct streams *streams);

/* Ends the channel's watches with an error, in a later turn of the queue. */
void lfi_streams_break(struct streams *streams, const struct channel *channel);

#endif
