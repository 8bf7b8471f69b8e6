/* The sequence numbers in a client's keys: epoch * SLOTS + slot.
 *
 * etcd's index keeps a deleted key until compaction, and every read of the queue steps over it. A
 * new key for each request would make a busy lock ever slower, so a key is used again, but only
 * after a delete that named its create revision has succeeded: no earlier write can then touch its
 * successor. Any other end of a key starts a new epoch, which retires it. */
#ifndef LF_CORE_LOCK_SEQUENCE_H
#define LF_CORE_LOCK_SEQUENCE_H

#include <stdbool.h>
#include <stdint.h>

#define SLOTS 256
#define SLOT_WORDS (SLOTS / 64)

/* One for a client. */
struct epochs {
    uint64_t current;
    uint64_t highest;
    uint64_t sweeps; /* sweeps of the lease begun */
};

/* One for a queue. */
struct slots {
    uint64_t taken[SLOT_WORDS];
    uint64_t returned[SLOT_WORDS]; /* since that sweep began */
    uint64_t sweep;
};

struct sequence {
    uint64_t number;
    bool has_slot;
};

struct sequence lfi_sequence_take(struct epochs *epochs, struct slots *slots);
void lfi_sequence_return(struct epochs *epochs, struct slots *slots, struct sequence sequence,
                         bool reusable);

/* The number is never given out again. */
void lfi_sequence_retire(struct epochs *epochs, uint64_t number);

/* Whether its key was deleted since the latest sweep began, which may therefore still list it. */
bool lfi_sequence_just_returned(const struct epochs *epochs, const struct slots *slots,
                                uint64_t number);

#endif
