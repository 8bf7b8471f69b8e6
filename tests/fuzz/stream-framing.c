/* The input is a streamed body. However it is cut into chunks, its messages are its lines. */
#include "etcd/gateway/framing.h"
#include "fuzz.h"

/* Empty once there is none. */
static struct bytes take_message(struct bytes *stream)
{
    struct bytes line = {0};
    while (stream->size && line.size == 0) {
        line = take_until(stream, '\n');
    }
    return line;
}

static void check_in_chunks(struct bytes stream, size_t chunk_max)
{
    unsigned seed = (unsigned)fnv1a(stream);
    struct bytes expected = stream;
    struct buffer received = {0};
    struct framer framer = {0};
    size_t unfinished = 0; /* bytes since the last newline */
    for (size_t sent = 0, size = 1; size > 0; sent += size) {
        size = 1 + (size_t)rand_r(&seed) % chunk_max;
        size = size < stream.size - sent ? size : stream.size - sent;
        for (size_t i = 0; i < size; i++) {
            unfinished = stream.data[sent + i] == '\n' ? 0 : unfinished + 1;
        }
        lfi_buffer_append(&received, (struct bytes){stream.data + sent, size});
        struct bytes message;
        while (lfi_framer_next(&framer, &received, size == 0, &message)) {
            REQUIRE(message.size > 0 && bytes_equal(message, take_message(&expected)));
        }
        /* No whole message is kept waiting, and none is kept once it has been read. */
        REQUIRE(received.size == (size ? unfinished : 0));
    }
    REQUIRE(take_message(&expected).size == 0);
    lfi_buffer_free(&received);
}

void fuzz(struct bytes input)
{
    check_in_chunks(input, 1);
    check_in_chunks(input, 40);
    check_in_chunks(input, 8 * input.size + 1);
}
