/* Memory for one decoded reply, given back all at once. A zeroed arena is empty. */
#ifndef LF_ETCD_ARENA_H
#define LF_ETCD_ARENA_H

#include <stddef.h>

struct arena {
    struct arena_block *newest;
};

/* Zeroed room for `count` items, aligned for any type, or NULL. */
void *lfi_arena_take(struct arena *arena, size_t count, size_t item_size);

/* Ends the life of all that was taken, and keeps one small block for the next reply. */
void lfi_arena_reset(struct arena *arena);
void lfi_arena_free(struct arena *arena);

#endif
