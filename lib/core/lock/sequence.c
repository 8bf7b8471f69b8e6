#include "core/lock/sequence.h"

#include <string.h>

static size_t word_of(uint64_t number)
{
    return number % SLOTS / 64;
}

static uint64_t bit_of(uint64_t number)
{
    return UINT64_C(1) << number % 64;
}

struct sequence lfi_sequence_take(struct epochs *epochs, struct slots *slots)
{
    for (uint64_t word = 0; word < SLOT_WORDS; word++) {
        if (slots->taken[word] != UINT64_MAX) {
            const uint64_t slot = word * 64 + (uint64_t)__builtin_ctzll(~slots->taken[word]);
            slots->taken[word] |= bit_of(slot);
            return (struct sequence){epochs->current * SLOTS + slot, true};
        }
    }
    return (struct sequence){++epochs->highest * SLOTS, false};
}

void lfi_sequence_retire(struct epochs *epochs, uint64_t number)
{
    if (number / SLOTS == epochs->current) {
        epochs->current = ++epochs->highest;
    }
}

void lfi_sequence_return(struct epochs *epochs, struct slots *slots, struct sequence sequence,
                         bool reusable)
{
    if (!sequence.has_slot) {
        return;
    }
    slots->taken[word_of(sequence.number)] &= ~bit_of(sequence.number);
    if (!reusable) {
        lfi_sequence_retire(epochs, sequence.number);
        return;
    }
    if (slots->sweep != epochs->sweeps) {
        slots->sweep = epochs->sweeps;
        memset(slots->returned, 0, sizeof slots->returned);
    }
    slots->returned[word_of(sequence.number)] |= bit_of(sequence.number);
}

bool lfi_sequence_just_returned(const struct epochs *epochs, const struct slots *slots,
                                uint64_t number)
{
    return number / SLOTS == epochs->current && slots->sweep == epochs->sweeps &&
           (slots->returned[word_of(number)] & bit_of(number)) != 0;
}
