/* Which keys are used again. */
#include "core/lock/sequence.h"
#include "harness/suite.h"

#include <stdlib.h>

#define STEPS 20000
#define LIVE_MAX (SLOTS + 40)

START_TEST(a_cleanly_deleted_key_is_used_again)
{
    struct epochs epochs = {0};
    struct slots slots = {0};
    const struct sequence first = lfi_sequence_take(&epochs, &slots);
    lfi_sequence_return(&epochs, &slots, first, true);
    ck_assert_uint_eq(lfi_sequence_take(&epochs, &slots).number, first.number);
}
END_TEST

START_TEST(only_the_sweep_under_way_overlooks_a_deleted_key)
{
    struct epochs epochs = {0};
    struct slots slots = {0};
    const struct sequence sequence = lfi_sequence_take(&epochs, &slots);
    epochs.sweeps++;
    ck_assert(!lfi_sequence_just_returned(&epochs, &slots, sequence.number));
    lfi_sequence_return(&epochs, &slots, sequence, true);
    ck_assert(lfi_sequence_just_returned(&epochs, &slots, sequence.number));
    epochs.sweeps++;
    ck_assert(!lfi_sequence_just_returned(&epochs, &slots, sequence.number));
}
END_TEST

START_TEST(no_live_or_retired_number_is_given_out)
{
    unsigned short seed[3] = {3, 4, (unsigned short)_i};
    struct epochs epochs = {0};
    struct slots slots = {0};
    struct sequence live[LIVE_MAX];
    size_t count = 0;
    bool *barred = calloc((size_t)STEPS * SLOTS, sizeof *barred);
    ck_assert_ptr_nonnull(barred);
    int repeats = 0;
    for (int step = 0; step < STEPS; step++) {
        if (count == 0 || (count < LIVE_MAX && nrand48(seed) % 100 < 45 + 5 * _i)) {
            live[count] = lfi_sequence_take(&epochs, &slots);
            repeats += barred[live[count].number];
            barred[live[count++].number] = true;
        } else {
            const size_t which = (size_t)nrand48(seed) % count;
            const bool reusable = nrand48(seed) % 50 != 0;
            barred[live[which].number] = !reusable;
            lfi_sequence_return(&epochs, &slots, live[which], reusable);
            live[which] = live[--count];
        }
    }
    free(barred);
    ck_assert_int_eq(repeats, 0);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("sequence");
    tcase_add_test(tests, a_cleanly_deleted_key_is_used_again);
    tcase_add_test(tests, only_the_sweep_under_way_overlooks_a_deleted_key);
    tcase_add_loop_test(tests, no_live_or_retired_number_is_given_out, 0, 4);
    return test_run();
}
