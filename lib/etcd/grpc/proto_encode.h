/* Requests as protobuf. Each function appends one message with its gRPC prefix, and marks the
 * buffer as failed if memory runs out. */
#ifndef LF_ETCD_GRPC_PROTO_ENCODE_H
#define LF_ETCD_GRPC_PROTO_ENCODE_H

#include "etcd/buffer.h"
#include "etcd/rpc.h"

const char *lfi_proto_path(enum rpc rpc);

/* It may reset `scratch`, and build the message there. */
void lfi_proto_encode_request(struct buffer *out, struct arena *scratch, enum rpc rpc,
                              const struct etcd_request *request);

void lfi_proto_encode_watch(struct buffer *out, const struct etcd_watch_request *request,
                            int64_t watch_id);
void lfi_proto_encode_cancel(struct buffer *out, int64_t watch_id);

#endif
