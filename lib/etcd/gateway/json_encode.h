/* Requests as the gateway takes them. These append; check the buffer's `failed` afterwards. */
#ifndef LF_ETCD_GATEWAY_JSON_ENCODE_H
#define LF_ETCD_GATEWAY_JSON_ENCODE_H

#include "etcd/buffer.h"
#include "etcd/rpc.h"

const char *lfi_json_path(enum rpc rpc);

/* RPC_STATUS has no body. */
void lfi_json_encode_request(struct buffer *out, enum rpc rpc, const struct etcd_request *request);
void lfi_json_encode_watch(struct buffer *out, const struct etcd_watch_request *request,
                           int64_t watch_id);

#endif
