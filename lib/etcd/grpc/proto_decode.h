/* Protobuf replies. Call lfi_decoder_begin first; a result lives until the next such call.
 * False means that the decoder holds a failure. */
#ifndef LF_ETCD_GRPC_PROTO_DECODE_H
#define LF_ETCD_GRPC_PROTO_DECODE_H

#include "etcd/rpc.h"

bool lfi_proto_decode_reply(struct decoder *decoder, const struct request_shape *shape,
                            struct bytes encoded, struct etcd_reply *reply);
bool lfi_proto_decode_watch(struct decoder *decoder, struct bytes encoded,
                            struct watch_message *message);

#endif
