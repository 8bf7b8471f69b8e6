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

/* For a public call that gives a string, and its size if there is a place for that. */
static inline const char *bytes_lend(struct bytes bytes, size_t *size)
{
    if (size) {
        *size = bytes.size;
    }
    return bytes.data;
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

/* As bytes_store, and moves *to past the copy. */
static inline struct bytes bytes_push(char **to, struct bytes from)
{
    const struct bytes copy = bytes_store(*to, from);
    *to += from.size + 1;
    return copy;
}

/* The first key after all that start with the prefix, in `storage` of its size and a NUL. To etcd,
 * a lone NUL means no end. */
static inline struct bytes bytes_end_of_prefix(char *storage, struct bytes prefix)
{
    while (prefix.size > 0 && (unsigned char)prefix.data[prefix.size - 1] == 0xff) {
        prefix.size--;
    }
    bytes_store(storage, prefix);
    if (prefix.size == 0) {
        return (struct bytes){storage, 1};
    }
    ((unsigned char *)storage)[prefix.size - 1]++;
    return (struct bytes){storage, prefix.size};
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
