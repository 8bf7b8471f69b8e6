/* A copy of a handle's token and deadline, in memory that forked children share.
 *
 * Only the parent writes a mirror, with the client locked, and it never reads one. So nothing that
 * a child does can change what the parent believes. A child never waits for the parent, which may
 * be frozen between any two writes. */
#ifndef LF_API_MIRROR_H
#define LF_API_MIRROR_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MIRROR_CHUNKS_MAX 20

struct mirror_slot {
    _Atomic uint64_t owner; /* the serial of the mirror that uses the slot */
    _Atomic uint64_t hold;  /* how many holds that mirror has begun */
    _Atomic int64_t token;
    _Atomic int64_t deadline; /* 0 unless held */
};

/* It lives in private memory, so a child has its own, as of the fork. */
struct mirror {
    struct mirror_slot *slot;
    uint64_t serial;
    uint64_t holds;
    _Atomic uint64_t expired_hold; /* in a child: the last one whose deadline it has seen pass */
};

/* A client's slots. Each chunk is one mapping, twice as large as the one before. Zeroed, it is
 * empty. */
struct mirror_pool {
    struct mirror_slot *chunks[MIRROR_CHUNKS_MAX];
    size_t chunk_count;
    struct mirror_slot **unused;
    size_t unused_count;
    uint64_t serial;
};

/* False without memory. */
bool lfi_mirror_open(struct mirror_pool *pool, struct mirror *out);

/* Its hold must have ended. */
void lfi_mirror_close(struct mirror_pool *pool, const struct mirror *mirror);

void lfi_mirror_pool_clear(struct mirror_pool *pool);

/* The last hold must have ended. */
static inline void mirror_begin(struct mirror *mirror, int64_t token, int64_t deadline)
{
    mirror->slot->hold = ++mirror->holds;
    mirror->slot->token = token;
    mirror->slot->deadline = deadline;
}

/* 0 ends the hold. */
static inline void mirror_move(const struct mirror *mirror, int64_t deadline)
{
    mirror->slot->deadline = deadline;
}

/* For a child: the nanoseconds that are left of the parent's present hold, or 0. With a token, the
 * hold must have that one. */
int64_t lfi_mirror_left(struct mirror *mirror, const int64_t *token);

#endif
