/* The bugs that `doctor` names for each release of etcd. */
#include "tools/etcd-bugs.h"
#include "harness/harness.h"

static const struct {
    const char *version;
    size_t warnings;
} releases[] = {
    {"3.3.27", 1}, {"3.4.9", 8},   {"3.4.30", 6}, {"3.4.31", 4}, {"3.4.42", 0}, {"3.5.0", 8},
    {"3.5.22", 2}, {"3.5.100", 0}, {"3.6.0", 3},  {"3.6.9", 0},  {"3.7.1", 0},  {"3.10.0", 0},
};

START_TEST(a_release_has_the_bugs_that_later_ones_fixed)
{
    ck_assert_uint_eq(etcd_bugs_print(releases[_i].version), releases[_i].warnings);
}
END_TEST

int main(void)
{
    tcase_add_loop_test(test_case("bugs"), a_release_has_the_bugs_that_later_ones_fixed, 0,
                        (int)(sizeof releases / sizeof *releases));
    return test_run();
}
