#include "etcd/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK_SIZE ((size_t)32 << 10)

struct arena_block {
    struct arena_block *older;
    size_t size;
    size_t used;
    alignas(max_align_t) char data[];
};

void *lfi_arena_take(struct arena *arena, size_t count, size_t item_size)
{
    size_t size;
    if (__builtin_mul_overflow(count, item_size, &size) || size > SIZE_MAX / 2) {
        return NULL;
    }
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);

    struct arena_block *block = arena->newest;
    if (!block || block->size - block->used < size) {
        const size_t block_size = size > BLOCK_SIZE ? size : BLOCK_SIZE;
        block = malloc(sizeof *block + block_size);
        if (!block) {
            return NULL;
        }
        *block = (struct arena_block){.older = arena->newest, .size = block_size};
        arena->newest = block;
    }
    char *room = block->data + block->used;
    block->used += size;
    return memset(room, 0, size);
}

void lfi_arena_reset(struct arena *arena)
{
    struct arena_block *block = arena->newest;
    while (block && (block->older || block->size > BLOCK_SIZE)) {
        struct arena_block *older = block->older;
        free(block);
        block = older;
    }
    if (block) {
        block->used = 0;
    }
    arena->newest = block;
}

void lfi_arena_free(struct arena *arena)
{
    lfi_arena_reset(arena);
    free(arena->newest);
    arena->newest = NULL;
}
