#include "pool.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#define POOL_SIZE ((size_t)256 << 20)
#define FIRST_CAPACITY 16

static alignas(max_align_t) char space[POOL_SIZE];
static size_t used;

void pool_reset(void)
{
    used = 0;
}

void *pool_take(size_t size)
{
    const size_t start = used;
    used += (size + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
    if (used > POOL_SIZE) {
        fputs("the simulator's memory is used up\n", stderr);
        abort();
    }
    return memset(space + start, 0, size);
}

struct bytes pool_bytes(struct bytes from)
{
    return from.size ? bytes_store(pool_take(from.size + 1), from) : bytes_of("");
}

struct bytes pool_format(const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return pool_bytes(bytes_of(text));
}

void *pool_grow(void *items, size_t count, size_t item_size)
{
    if (count == 0) {
        return pool_take(FIRST_CAPACITY * item_size);
    }
    const bool full = count >= FIRST_CAPACITY && (count & (count - 1)) == 0;
    return full ? memcpy(pool_take(2 * count * item_size), items, count * item_size) : items;
}
