/* Requests as protobuf. Each result is the caller's to destroy. */
#ifndef LF_ETCD_GRPC_PROTO_ENCODE_H
#define LF_ETCD_GRPC_PROTO_ENCODE_H

#include "etcd/grpc/library.h"
#include "etcd/rpc.h"

const char *lfi_proto_path(enum rpc rpc);

/* Resets `scratch` and builds the message there. NULL without memory. */
grpc_byte_buffer *lfi_proto_encode_request(struct arena *scratch, enum rpc rpc,
                                           const struct etcd_request *request);

grpc_byte_buffer *lfi_proto_encode_watch(const struct etcd_watch_request *request,
                                         int64_t watch_id);
grpc_byte_buffer *lfi_proto_encode_cancel(int64_t watch_id);

#endif
