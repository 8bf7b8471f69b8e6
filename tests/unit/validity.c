/* What lf_lock_held reads. */
#include "api/validity.h"
#include "harness/suite.h"

#define HOUR (3600 * SECOND)

START_TEST(a_deadline_that_was_seen_to_pass_cannot_be_moved)
{
    struct validity validity = {0};
    validity_begin(&validity, 5, clock_now() - 1);
    ck_assert_int_eq(validity_left(&validity), 0);
    ck_assert(!validity_move(&validity, clock_after(HOUR)));
    ck_assert_int_eq(validity_left(&validity), 0);
}
END_TEST

START_TEST(an_old_token_does_not_pass_for_a_new_hold)
{
    struct validity validity = {0};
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
    struct validity validity = {0};
    validity_begin(&validity, 0, clock_after(HOUR));
    ck_assert_int_gt(validity_left_under(&validity, 0), 0);
    ck_assert_int_eq(validity_left_under(&validity, 5), 0);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("validity");
    tcase_add_test(tests, a_deadline_that_was_seen_to_pass_cannot_be_moved);
    tcase_add_test(tests, an_old_token_does_not_pass_for_a_new_hold);
    tcase_add_test(tests, a_hold_without_a_token_is_held_under_zero);
    return test_run();
}
