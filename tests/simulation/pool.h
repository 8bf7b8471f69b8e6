/* The simulator's own memory: zeroed, and all given back at once between runs. */
#ifndef SIMULATION_POOL_H
#define SIMULATION_POOL_H

#include "util/bytes.h"

void pool_reset(void);
void *pool_take(size_t size) __attribute__((returns_nonnull));

/* These end in a NUL. */
struct bytes pool_bytes(struct bytes from);
struct bytes pool_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Gives an array of `count` items that has room for one more: `items`, or a larger copy. */
void *pool_grow(void *items, size_t count, size_t item_size);

#endif
