/* The stored form of a queue's keys, and the rules of admission. */
#include "core/lock/key.h"
#include "harness/suite.h"

static const struct lock_rule exclusive = {LF_MODE_EXCLUSIVE, 0};
static const struct lock_rule shared = {LF_MODE_SHARED, 0};

/* Running clients of earlier releases write these, so they can never change their meaning. */
static const struct {
    const char *key;
    const char *name;
    int64_t lease;
    uint64_t sequence;
    struct lock_rule rule;
} stored[] = {
    {"job/1f-7", "job", 0x1f, 7, {LF_MODE_EXCLUSIVE, 0}},
    {"a/b/20000000000001-1-s", "a/b", INT64_C(9007199254740993), 1, {LF_MODE_SHARED, 0}},
    {"//7fffffffffffffff-18446744073709551615-c10000",
     "/",
     INT64_MAX,
     UINT64_MAX,
     {LF_MODE_COUNTED, 10000}},
};

START_TEST(stored_keys_keep_their_form)
{
    char key[KEY_MAX];
    lfi_key_format(key, bytes_of(stored[_i].name), stored[_i].lease, stored[_i].sequence,
                   stored[_i].rule);
    ck_assert_str_eq(key, stored[_i].key);

    struct key_parts parts;
    ck_assert(lfi_key_parse(bytes_of(stored[_i].key), &parts));
    ck_assert(bytes_equal(parts.name, bytes_of(stored[_i].name)));
    ck_assert_int_eq(parts.lease, stored[_i].lease);
    ck_assert_uint_eq(parts.sequence, stored[_i].sequence);
    ck_assert_int_eq(parts.rule.mode, stored[_i].rule.mode);
    ck_assert_int_eq(parts.rule.permits, stored[_i].rule.permits);
}
END_TEST

static const char *const foreign[] = {
    "job/",        "job/config",           "job/1f-s",
    "job/1f-7-sx", "job/1f-7-c1",          "job/1f-7-c",
    "job/1F-7-s",  "job/1f-7-c9999999999", "job/11111111111111111-7-s",
};

START_TEST(any_other_key_is_exclusive)
{
    struct key_parts parts;
    ck_assert(lfi_key_parse(bytes_of(foreign[_i]), &parts));
    ck_assert_int_eq(parts.rule.mode, LF_MODE_EXCLUSIVE);
    ck_assert_int_eq(parts.lease, 0);
}
END_TEST

START_TEST(a_queue_has_only_the_keys_directly_under_its_name)
{
    ck_assert(lfi_key_in_queue(bytes_of("a/1"), bytes_of("a")));
    ck_assert(lfi_key_in_queue(bytes_of("a/b/1"), bytes_of("a/b")));
    ck_assert(!lfi_key_in_queue(bytes_of("a/b/1"), bytes_of("a")));
    ck_assert(!lfi_key_in_queue(bytes_of("ab/1"), bytes_of("a")));
    ck_assert(!lfi_key_in_queue(bytes_of("a"), bytes_of("a")));
}
END_TEST

/* A letter a request: x exclusive, s shared, a digit counted. A "+" marks a holder. */
static const char *const queues[][2] = {
    {"xxs", "+--"}, {"ssxs", "++--"}, {"2222", "++--"}, {"323", "+--"},
    {"3x3", "+--"}, {"s2s", "+--"},   {"2s", "+-"},
};

START_TEST(admission_never_overtakes)
{
    struct admission admission = {0};
    char holders[8] = "";
    for (size_t i = 0; queues[_i][0][i]; i++) {
        const char kind = queues[_i][0][i];
        const struct lock_rule counted = {LF_MODE_COUNTED, kind - '0'};
        const struct lock_rule rule = kind == 'x' ? exclusive : kind == 's' ? shared : counted;
        holders[i] = lfi_admit(&admission, rule) ? '+' : '-';
    }
    ck_assert_str_eq(holders, queues[_i][1]);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("key");
    tcase_add_loop_test(tests, stored_keys_keep_their_form, 0, sizeof stored / sizeof *stored);
    tcase_add_loop_test(tests, any_other_key_is_exclusive, 0, sizeof foreign / sizeof *foreign);
    tcase_add_test(tests, a_queue_has_only_the_keys_directly_under_its_name);
    tcase_add_loop_test(tests, admission_never_overtakes, 0, sizeof queues / sizeof *queues);
    return test_run();
}
