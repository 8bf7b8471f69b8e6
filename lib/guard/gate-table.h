/* A gate's lock names. Look-ups take no mutex, because no entry moves or goes before the end. */
#ifndef LF_GUARD_GATE_TABLE_H
#define LF_GUARD_GATE_TABLE_H

#include "util/bytes.h"
#include "util/fork.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

/* Where threads wait for an entry to change. Entries share them; nobody holds one over I/O. */
struct stripe {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct fork_detector fork; /* a copy of the gate's */
};

struct entry {
    _Atomic int64_t admitted; /* the token that passes at once, or 0; set under the stripe */
    _Atomic int64_t mark;     /* what the disk has, or 0; only the journal sets it */
    int64_t pending;          /* what is on its way to the disk, or NOT_PENDING; under the stripe */
    struct stripe *stripe;
    atomic_uint inside;
    uint32_t hash;
    uint16_t name_size;
    char name[];
};

enum {
    NOT_PENDING = -1,
    STRIPE_COUNT = 64
};

struct table {
    _Atomic(struct gate_slots *) slots;
    uint64_t seed; /* names come from clients, who must not be able to make them collide */
    pthread_mutex_t adding;
    size_t count;
    struct stripe stripes[STRIPE_COUNT];
};

/* -1 and errno on failure; destroy the table all the same. */
int lfi_table_init(struct table *table, struct fork_detector fork);
void lfi_table_destroy(struct table *table);

struct entry *lfi_table_find(const struct table *table, struct bytes name);

/* Finds the entry or adds it, without a mark. NULL if memory is short. */
struct entry *lfi_table_add(struct table *table, struct bytes name);

/* Visits at least the entries that were added before the call. A result other than 0 ends it. */
int lfi_table_each(const struct table *table, int (*visit)(struct entry *entry, void *user),
                   void *user);

#endif
