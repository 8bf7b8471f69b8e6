/* The standard alphabet with padding: etcd 3.4 accepts no other, and every version sends it. */
#ifndef LF_ETCD_GATEWAY_BASE64_H
#define LF_ETCD_GATEWAY_BASE64_H

#include "util/bytes.h"

static inline size_t base64_encoded_size(size_t size)
{
    return (size + 2) / 3 * 4;
}

/* Writes base64_encoded_size(plain.size) characters, and no NUL. */
void lfi_base64_encode(char *out, struct bytes plain);

/* Writes at most text.size / 4 * 3 bytes. False if the text is not base64. */
bool lfi_base64_decode(char *out, size_t *size, struct bytes text);

#endif
