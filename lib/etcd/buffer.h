/* Growing bytes. A zeroed buffer is empty. */
#ifndef LF_ETCD_BUFFER_H
#define LF_ETCD_BUFFER_H

#include "util/bytes.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed; /* memory ran out; it stays set, so that a writer checks once, at the end */
};

/* Adds `size` bytes for the caller to fill, or gives NULL. */
char *lfi_buffer_extend(struct buffer *buffer, size_t size);
void lfi_buffer_append(struct buffer *buffer, struct bytes bytes);

/* Removes the first `size` bytes. */
void lfi_buffer_drop_front(struct buffer *buffer, size_t size);

/* Empties it, and keeps the memory unless that is large. */
void lfi_buffer_clear(struct buffer *buffer);
void lfi_buffer_free(struct buffer *buffer);

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->data, buffer->size};
}

#endif
