/* What lf_lock_holds reads, in the holder and in its forked children. */
#include "api/validity.h"
#include "harness/suite.h"

#define HOUR (3600 * SECOND)

static struct mirror_pool pool;

static struct validity new_validity(void)
{
    struct validity validity = {0};
    ck_assert(lfi_mirror_open(&pool, &validity.mirror));
    return validity;
}

START_TEST(a_deadline_that_was_seen_to_pass_cannot_be_moved)
{
    struct validity validity = new_validity();
    validity_begin(&validity, 5, clock_now() - 1);
    ck_assert_int_eq(validity_left(&validity), 0);
    ck_assert(!validity_move(&validity, clock_after(HOUR)));
    ck_assert_int_eq(validity_left(&validity), 0);
}
END_TEST

START_TEST(an_old_token_does_not_pass_for_a_new_hold)
{
    struct validity validity = new_validity();
    validity_begin(&validity, 5, clock_after(HOUR));
    ck_assert_int_gt(validity_left_under(&validity, 5), 0);
    ck_assert(validity_move(&validity, 0));
    ck_assert_int_eq(validity_left_under(&validity, 5), 0);
    validity_begin(&validity, 12, clock_after(HOUR));
    ck_assert_int_eq(validity_left_under(&validity, 5), 0);
    ck_assert_int_gt(validity_left_under(&validity, 12), 0);
}
END_TEST

START_TEST(a_hold_without_a_token_is_held_under_zero)
{
    struct validity validity = new_validity();
    validity_begin(&validity, 0, clock_after(HOUR));
    ck_assert_int_gt(validity_left_under(&validity, 0), 0);
    ck_assert_int_eq(validity_left_under(&validity, 5), 0);
}
END_TEST

START_TEST(a_late_renewal_does_not_revive_a_hold_that_a_child_has_seen_end)
{
    struct validity validity = new_validity();
    struct mirror childs = validity.mirror;
    validity_begin(&validity, 5, clock_now() - 1);
    ck_assert_int_eq(lfi_mirror_left(&childs, NULL), 0);
    ck_assert(validity_move(&validity, clock_after(HOUR)));
    ck_assert_int_eq(lfi_mirror_left(&childs, NULL), 0);
    validity_move(&validity, 0);
    validity_begin(&validity, 6, clock_after(HOUR));
    ck_assert_int_gt(lfi_mirror_left(&childs, NULL), 0);
}
END_TEST

START_TEST(a_child_does_not_take_the_next_user_of_a_slot_for_its_handle)
{
    struct validity freed = new_validity();
    struct mirror childs = freed.mirror;
    lfi_mirror_close(&pool, &freed.mirror);
    struct validity next = new_validity();
    ck_assert_ptr_eq(next.mirror.slot, childs.slot);
    validity_begin(&next, 5, clock_after(HOUR));
    ck_assert_int_eq(lfi_mirror_left(&childs, NULL), 0);
}
END_TEST

START_TEST(ten_thousand_handles_take_a_few_mappings)
{
    static struct mirror mirrors[10000];
    for (int64_t i = 0; i < 10000; i++) {
        ck_assert(lfi_mirror_open(&pool, &mirrors[i]));
        mirror_begin(&mirrors[i], i, clock_after(HOUR));
    }
    for (int64_t i = 0; i < 10000; i++) {
        ck_assert_int_gt(lfi_mirror_left(&mirrors[i], &i), 0);
        mirror_move(&mirrors[i], 0);
        lfi_mirror_close(&pool, &mirrors[i]);
    }
    ck_assert_uint_le(pool.chunk_count, 7);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("validity");
    tcase_add_test(tests, a_deadline_that_was_seen_to_pass_cannot_be_moved);
    tcase_add_test(tests, an_old_token_does_not_pass_for_a_new_hold);
    tcase_add_test(tests, a_hold_without_a_token_is_held_under_zero);
    tcase_add_test(tests, a_late_renewal_does_not_revive_a_hold_that_a_child_has_seen_end);
    tcase_add_test(tests, a_child_does_not_take_the_next_user_of_a_slot_for_its_handle);
    tcase_add_test(tests, ten_thousand_handles_take_a_few_mappings);
    return test_run();
}
