/* Cuts a streamed body into messages. Each ends in a newline, except perhaps the last. */
#ifndef LF_ETCD_GATEWAY_FRAMING_H
#define LF_ETCD_GATEWAY_FRAMING_H

#include "etcd/buffer.h"

/* A zeroed framer stands at the start of its buffer. */
struct framer {
    size_t start;    /* of the next message */
    size_t searched; /* no newline lies between start and here */
};

/* Gives the next whole message, valid until the buffer is next used. When there is none, it drops
 * what was read from the buffer. `ended` says that no more bytes will come. */
bool lfi_framer_next(struct framer *framer, struct buffer *received, bool ended,
                     struct bytes *message);

#endif
