#include "etcd/buffer.h"

#define CAPACITY_LEAST ((size_t)256)
#define CAPACITY_KEPT ((size_t)64 << 10)

char *lfi_buffer_extend(struct buffer *buffer, size_t size)
{
    if (buffer->failed) {
        return NULL;
    }
    if (!buffer->data || size > buffer->capacity - buffer->size) {
        const size_t capacity = buffer->size + buffer->size / 2 + size + CAPACITY_LEAST;
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

void lfi_buffer_append(struct buffer *buffer, struct bytes bytes)
{
    char *room = bytes.size ? lfi_buffer_extend(buffer, bytes.size) : NULL;
    if (room) {
        memcpy(room, bytes.data, bytes.size);
    }
}

void lfi_buffer_drop_front(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (buffer->size && size) {
        memmove(buffer->data, buffer->data + size, buffer->size);
    } else if (!buffer->size && !buffer->failed) {
        lfi_buffer_clear(buffer);
    }
}

void lfi_buffer_clear(struct buffer *buffer)
{
    if (buffer->capacity > CAPACITY_KEPT) {
        lfi_buffer_free(buffer);
    }
    buffer->size = 0;
    buffer->failed = false;
}

void lfi_buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
