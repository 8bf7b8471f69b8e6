#include "etcd/gateway/framing.h"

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
    lfi_buffer_drop_front(received, framer->start);
    *framer = (struct framer){.searched = received->size};
    return false;
}
