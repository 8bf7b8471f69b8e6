/* Typed fields of the gateway's JSON. An absent field is zero, as protobuf has it, and an absent
 * object has only absent fields. A field of the wrong type records a failure, and is zero too:
 * so a decoder reads straight through and looks at the failure once. */
#ifndef LF_ETCD_GATEWAY_JSON_FIELDS_H
#define LF_ETCD_GATEWAY_JSON_FIELDS_H

#include "etcd/rpc.h"

#include <cJSON.h>

/* One object and nothing else, for the caller to delete; or NULL, with the failure recorded. */
cJSON *lfi_json_root(struct decoder *decoder, struct bytes text);

const cJSON *lfi_json_object(struct decoder *decoder, const cJSON *parent, const char *name);
bool lfi_json_bool(struct decoder *decoder, const cJSON *parent, const char *name);
int64_t lfi_json_int64(struct decoder *decoder, const cJSON *parent, const char *name);
uint64_t lfi_json_uint64(struct decoder *decoder, const cJSON *parent, const char *name);

/* The first element, or NULL. All elements are of the given cJSON type. */
const cJSON *lfi_json_array(struct decoder *decoder, const cJSON *parent, const char *name,
                            int element_type, size_t *count);

/* These results lie in the decoder's arena. */
const char *lfi_json_text(struct decoder *decoder, const cJSON *parent, const char *name);
struct bytes lfi_json_bytes(struct decoder *decoder, const cJSON *parent, const char *name);
struct bytes lfi_json_unwrap_bytes(struct decoder *decoder, const cJSON *string);

#endif
