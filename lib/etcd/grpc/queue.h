/* libgrpc's completion queue, and what calls and watch streams have in common on it. */
#ifndef LF_ETCD_GRPC_QUEUE_H
#define LF_ETCD_GRPC_QUEUE_H

#include "etcd/grpc/channel.h"
#include "etcd/rpc.h"

#include <stdatomic.h>

struct queue;

/* A batch of operations that libgrpc holds. Its memory must last until `done` runs. */
struct batch {
    void (*done)(struct batch *batch, struct queue *queue);
    bool pending;
    bool succeeded;
};

struct queue {
    grpc_completion_queue *completions;
    size_t pending_count;
    struct channels channels;
    struct decoder decoder;
    bool delivered; /* the receiver ran during this wait */

    /* The C API has no alarm. An empty batch on a call that goes nowhere serves as one. */
    grpc_channel *wake_channel;
    grpc_call *wake_call;
    atomic_bool woken;
};

/* One RPC, from its headers to its status. */
struct rpc_call {
    grpc_call *handle;
    struct channel *channel;
    grpc_metadata headers[2];
    size_t header_count;
    grpc_metadata_array reply_headers;
    grpc_metadata_array trailers;
    grpc_status_code code;
    grpc_slice message;
};

#define RPC_CALL_OPS 3

void lfi_queue_open(struct queue *queue, const struct transport_options *options);

/* Every call must have been cancelled. Their batches complete here. */
void lfi_queue_close(struct queue *queue);

enum queue_event {
    QUEUE_BATCH_DONE,
    QUEUE_WOKEN,
    QUEUE_TIMED_OUT,
};

/* Polls on this thread for one event, and handles it. INT64_MAX is no deadline. */
enum queue_event lfi_queue_turn(struct queue *queue, int64_t deadline_ms);
void lfi_queue_wake(struct queue *queue);

/* Takes over the reference to the channel. Fills in the operations that open the RPC and await its
 * end. The token, which may be NULL, must be sound. */
void lfi_rpc_call_open(struct rpc_call *call, struct queue *queue, struct channel *channel,
                       enum rpc rpc, const char *token, grpc_op ops[RPC_CALL_OPS]);
void lfi_rpc_call_start(struct rpc_call *call, struct queue *queue, const grpc_op *ops,
                        size_t count, struct batch *batch);

/* Notes a sign of life from the member. */
void lfi_rpc_call_heard(struct rpc_call *call);

/* Puts a status other than OK into the decoder's failure. Always false. */
bool lfi_rpc_call_explain(struct rpc_call *call, struct queue *queue);
void lfi_rpc_call_close(struct rpc_call *call);

/* The message in one piece, valid while it and the decoder's reply live. */
bool lfi_message_bytes(struct decoder *decoder, grpc_byte_buffer *message, struct bytes *bytes);

#endif
