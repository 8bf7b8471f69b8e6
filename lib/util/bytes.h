/* A borrowed run of bytes, not necessarily terminated. */
#ifndef LF_UTIL_BYTES_H
#define LF_UTIL_BYTES_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct bytes {
    const char *data; /* may be NULL when size is 0 */
    size_t size;
};

static inline struct bytes bytes_of(const char *text)
{
    return (struct bytes){text, strlen(text)};
}

/* etcd's order of keys. */
static inline int bytes_compare(struct bytes left, struct bytes right)
{
    const size_t common = left.size < right.size ? left.size : right.size;
    const int order = common ? memcmp(left.data, right.data, common) : 0;
    return order ? order : (left.size > right.size) - (left.size < right.size);
}

static inline bool bytes_equal(struct bytes left, struct bytes right)
{
    return left.size == right.size && bytes_compare(left, right) == 0;
}

/* Either text may be NULL. */
static inline bool same_text(const char *left, const char *right)
{
    return left && right ? strcmp(left, right) == 0 : left == right;
}

static inline bool bytes_start_with(struct bytes whole, struct bytes start)
{
    return whole.size >= start.size && bytes_equal((struct bytes){whole.data, start.size}, start);
}

/* Copies the bytes and a NUL to `to`, and returns the copy. */
static inline struct bytes bytes_store(char *to, struct bytes from)
{
    if (from.size) {
        memcpy(to, from.data, from.size);
    }
    to[from.size] = '\0';
    return (struct bytes){to, from.size};
}

/* A NUL-terminated copy for the caller to free, or NULL. */
static inline char *bytes_duplicate(struct bytes from)
{
    char *copy = malloc(from.size + 1);
    if (copy) {
        bytes_store(copy, from);
    }
    return copy;
}

#endif
