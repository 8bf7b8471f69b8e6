#include "api/mirror.h"

#include "runtime/clock.h"

#include <stdlib.h>
#include <sys/mman.h>

/* The first chunk fills a page of 4 KiB. */
static size_t slots_in_chunk(size_t index)
{
    return (size_t)128 << index;
}

static bool grow(struct mirror_pool *pool)
{
    if (pool->chunk_count == MIRROR_CHUNKS_MAX) {
        return false;
    }
    const size_t count = slots_in_chunk(pool->chunk_count);
    /* With room for the slots of every chunk, a close needs no memory. */
    struct mirror_slot **unused = realloc(pool->unused, 2 * count * sizeof(struct mirror_slot *));
    if (!unused) {
        return false;
    }
    pool->unused = unused;
    struct mirror_slot *chunk = mmap(NULL, count * sizeof *chunk, PROT_READ | PROT_WRITE,
                                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (chunk == MAP_FAILED) {
        return false;
    }
    pool->chunks[pool->chunk_count++] = chunk;
    for (size_t i = 0; i < count; i++) {
        unused[pool->unused_count++] = &chunk[i];
    }
    return true;
}

bool lfi_mirror_open(struct mirror_pool *pool, struct mirror *out)
{
    if (pool->unused_count == 0 && !grow(pool)) {
        return false;
    }
    *out = (struct mirror){.slot = pool->unused[--pool->unused_count], .serial = ++pool->serial};
    out->slot->owner = out->serial;
    return true;
}

void lfi_mirror_close(struct mirror_pool *pool, const struct mirror *mirror)
{
    pool->unused[pool->unused_count++] = mirror->slot;
}

void lfi_mirror_pool_clear(struct mirror_pool *pool)
{
    for (size_t i = 0; i < pool->chunk_count; i++) {
        munmap(pool->chunks[i], slots_in_chunk(i) * sizeof(struct mirror_slot));
    }
    free(pool->unused);
}

int64_t lfi_mirror_left(struct mirror *mirror, const int64_t *token)
{
    const struct mirror_slot *slot = mirror->slot;
    for (;;) {
        const uint64_t hold = slot->hold;
        const int64_t deadline = slot->deadline;
        const bool token_matches = !token || slot->token == *token;
        const int64_t left = deadline - clock_now();
        if (slot->deadline != deadline || slot->hold != hold) {
            continue; /* the parent wrote meanwhile */
        }
        if (deadline == 0 || slot->owner != mirror->serial || hold == mirror->expired_hold) {
            return 0;
        }
        if (left <= 0) {
            /* A renewal that was confirmed at the last moment must not revive it for this child. */
            mirror->expired_hold = hold;
        }
        return token_matches ? max64(left, 0) : 0;
    }
}
