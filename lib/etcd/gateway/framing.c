#include "etcd/gateway/framing.h"

static void drop_read_messages(struct framer *framer, struct buffer *received)
{
    const size_t left = received->size - framer->start;
    if (left && framer->start) {
        memmove(received->data, received->data + framer->start, left);
        received->size = left;
    } else if (!left && !received->failed) {
        lfi_buffer_clear(received);
    }
    *framer = (struct framer){.searched = left};
}

bool lfi_framer_next(struct framer *framer, struct buffer *received, bool ended,
                     struct bytes *message)
{
    while (framer->start < received->size) {
        const char *newline =
            memchr(received->data + framer->searched, '\n', received->size - framer->searched);
        if (!newline && !ended) {
            break;
        }
        const size_t end = newline ? (size_t)(newline - received->data) : received->size;
        *message = (struct bytes){received->data + framer->start, end - framer->start};
        framer->start = framer->searched = newline ? end + 1 : end;
        if (message->size) {
            return true;
        }
    }
    drop_read_messages(framer, received);
    return false;
}
