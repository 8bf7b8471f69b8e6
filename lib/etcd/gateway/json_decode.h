/* The gateway's replies. Call lfi_decoder_begin first; a result lives until the next such call.
 * False means that the decoder holds a failure: etcd's own error, or a malformed reply. */
#ifndef LF_ETCD_GATEWAY_JSON_DECODE_H
#define LF_ETCD_GATEWAY_JSON_DECODE_H

#include "etcd/rpc.h"

#define HTTP_OK 200

bool lfi_json_decode_reply(struct decoder *decoder, const struct request_shape *shape,
                           long http_status, struct bytes body, struct etcd_reply *reply);

/* One framed message of a watch stream whose status was 200. */
bool lfi_json_decode_watch(struct decoder *decoder, struct bytes text,
                           struct watch_message *message);

/* The body of any other status. Always false. */
bool lfi_json_decode_refusal(struct decoder *decoder, long http_status, struct bytes body);

#endif
