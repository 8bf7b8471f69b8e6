#include "guard/gate-table.h"

#include <stddef.h>
#include <sys/random.h>

enum {
    FIRST_CAPACITY = 64
};

/* Open addressing, at most half full. Outgrown arrays are kept, since a look-up may be in one. */
struct gate_slots {
    struct gate_slots *outgrown;
    size_t capacity; /* a power of two */
    _Atomic(struct entry *) entries[];
};

static uint64_t mix(uint64_t value, uint64_t seed)
{
    value *= UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ (value >> 32)) * seed;
    return value ^ (value >> 29);
}

static uint32_t hash_name(struct bytes name, uint64_t seed)
{
    uint64_t hash = seed + name.size;
    uint64_t word = 0;
    if (name.size < sizeof word) {
        for (size_t i = 0; i < name.size; i++) {
            word = word << 8 | (unsigned char)name.data[i];
        }
    } else {
        for (size_t i = 0; i + sizeof word < name.size; i += sizeof word) {
            memcpy(&word, name.data + i, sizeof word);
            hash = mix(hash ^ word, seed);
        }
        memcpy(&word, name.data + name.size - sizeof word, sizeof word);
    }
    return (uint32_t)(mix(hash ^ word, seed) >> 32);
}

static void place(struct gate_slots *slots, struct entry *entry)
{
    size_t index = entry->hash & (slots->capacity - 1);
    while (atomic_load_explicit(&slots->entries[index], memory_order_relaxed)) {
        index = (index + 1) & (slots->capacity - 1);
    }
    atomic_store_explicit(&slots->entries[index], entry, memory_order_release);
}

static int place_visited(struct entry *entry, void *slots)
{
    place(slots, entry);
    return 0;
}

static int resize(struct table *table, size_t capacity)
{
    struct gate_slots *slots = calloc(1, sizeof *slots + capacity * sizeof *slots->entries);
    if (!slots) {
        return -1;
    }
    slots->outgrown = table->slots;
    slots->capacity = capacity;
    lfi_table_each(table, place_visited, slots);
    table->slots = slots;
    return 0;
}

int lfi_table_init(struct table *table, struct fork_detector fork)
{
    *table = (struct table){.adding = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < STRIPE_COUNT; i++) {
        table->stripes[i] =
            (struct stripe){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, fork};
    }
    if (getentropy(&table->seed, sizeof table->seed) != 0) {
        return -1;
    }
    table->seed |= 1; /* an even factor would lose bits */
    return resize(table, FIRST_CAPACITY);
}

static int free_visited(struct entry *entry, void *user)
{
    (void)user;
    free(entry);
    return 0;
}

void lfi_table_destroy(struct table *table)
{
    lfi_table_each(table, free_visited, NULL);
    for (struct gate_slots *slots = table->slots; slots;) {
        struct gate_slots *outgrown = slots->outgrown;
        free(slots);
        slots = outgrown;
    }
    for (size_t i = 0; i < STRIPE_COUNT; i++) {
        pthread_cond_destroy(&table->stripes[i].changed);
        pthread_mutex_destroy(&table->stripes[i].mutex);
    }
    pthread_mutex_destroy(&table->adding);
}

struct entry *lfi_table_find(const struct table *table, struct bytes name)
{
    const struct gate_slots *slots = table->slots;
    const uint32_t hash = hash_name(name, table->seed);
    for (size_t index = hash;; index++) {
        struct entry *entry = slots->entries[index & (slots->capacity - 1)];
        if (!entry || (entry->hash == hash &&
                       bytes_equal((struct bytes){entry->name, entry->name_size}, name))) {
            return entry;
        }
    }
}

static struct entry *add_new(struct table *table, struct bytes name)
{
    const size_t capacity = table->slots->capacity;
    if (table->count == capacity / 2 && resize(table, capacity * 2) != 0) {
        return NULL;
    }
    struct entry *entry = calloc(1, sizeof *entry + name.size + 1);
    if (entry) {
        entry->pending = NOT_PENDING;
        entry->stripe = &table->stripes[table->count++ % STRIPE_COUNT];
        entry->hash = hash_name(name, table->seed);
        entry->name_size = (uint16_t)name.size;
        bytes_store(entry->name, name);
        place(table->slots, entry);
    }
    return entry;
}

struct entry *lfi_table_add(struct table *table, struct bytes name)
{
    pthread_mutex_lock(&table->adding);
    struct entry *entry = lfi_table_find(table, name);
    if (!entry) {
        entry = add_new(table, name);
    }
    pthread_mutex_unlock(&table->adding);
    return entry;
}

int lfi_table_each(const struct table *table, int (*visit)(struct entry *entry, void *user),
                   void *user)
{
    const struct gate_slots *slots = table->slots;
    int status = 0;
    for (size_t i = 0; slots && i < slots->capacity && status == 0; i++) {
        struct entry *entry = slots->entries[i];
        status = entry ? visit(entry, user) : 0;
    }
    return status;
}
