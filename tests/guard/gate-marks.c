/* What the gate keeps on disk. */
#include "common.h"
#include "stepper.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* clang-format off */
/* "jobs" rises to 41, and "gone" is set to 7 and reset. */
static const char version_1[] =
    "leasefence gate\n" "\x01\0\0\0\0\0\0\0" "\x80\0\0\0\0\0\0\0"
    "\x28\x0b\x3f\xbe\x2f\x57\x88\xb5"
    "\x05\0\0\0\0\0\0\0" "\x04\0" "jobs" "\x9c\x2e\x8c\x92\xda\xf0\xd0\x23"
    "\x07\0\0\0\0\0\0\0" "\x04\0" "gone" "\xc1\xcd\xcf\x40\xfc\xf7\x2a\x15"
    "\x29\0\0\0\0\0\0\0" "\x04\0" "jobs" "\x68\xeb\x49\xbf\x7f\x16\x82\x3d"
    "\0\0\0\0\0\0\0\0" "\x04\0" "gone" "\x12\x49\x0c\xe7\x11\x63\x63\xfc";

/* A header alone, of version 2. */
static const char version_2[] =
    "leasefence gate\n" "\x02\0\0\0\0\0\0\0" "\x28\0\0\0\0\0\0\0"
    "\x83\x57\x92\x75\xe6\xc5\x68\x07";

/* A record in which "jobs" rises to 50. */
static const char record[] =
    "\x32\0\0\0\0\0\0\0" "\x04\0" "jobs" "\xc3\xb4\x3f\x7f\x38\x29\x58\x2c";
/* clang-format on */

static void store(const char *mode, const char *bytes, size_t size)
{
    mkdir("gate", 0755);
    FILE *file = fopen(GATE_FILE, mode);
    ck_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

static lf_gate *reopen(lf_gate *gate)
{
    lf_gate_close(gate);
    return open_gate();
}

START_TEST(version_1_stays_readable)
{
    store("we", version_1, sizeof version_1 - 1);
    lf_gate *gate = open_gate();
    ck_assert_int_eq(gate_mark(gate, LOCK), 41);
    ck_assert_int_eq(gate_mark(gate, "gone"), 0);
    ck_assert_int_eq(pass_through(gate, LOCK, 40), LF_ESTALE);
    ck_assert_ok(pass_through(gate, LOCK, 41));
    lf_gate_close(gate);
}
END_TEST

START_TEST(a_newer_format_is_refused)
{
    store("we", version_2, sizeof version_2 - 1);
    lf_gate *gate = NULL;
    ck_assert_refused(lf_gate_open("gate", &gate), LF_ECORRUPT, "newer format");
}
END_TEST

START_TEST(damage_to_any_byte_and_any_truncation_are_refused)
{
    lf_gate *gate = NULL;
    for (size_t i = 0; i < sizeof version_1 - 1; i++) {
        char damaged[sizeof version_1];
        memcpy(damaged, version_1, sizeof damaged);
        damaged[i] = (char)(damaged[i] ^ 1 << i % 8);
        store("we", damaged, sizeof damaged - 1);
        ck_assert_refused(lf_gate_open("gate", &gate), LF_ECORRUPT, "damaged");
        ck_assert_int_eq(stat_of(GATE_FILE).st_size, sizeof damaged - 1);
        store("we", version_1, i);
        ck_assert_refused(lf_gate_open("gate", &gate), LF_ECORRUPT, "damaged");
    }
}
END_TEST

START_TEST(a_torn_tail_is_dropped)
{
    for (size_t size = 0; size < sizeof record; size++) {
        store("we", version_1, sizeof version_1 - 1);
        store("ae", record, size);
        store("ae", repeated('x', 100), 100);
        store("ae", record, sizeof record - 1);
        lf_gate *gate = open_gate();
        ck_assert_int_eq(gate_mark(gate, LOCK), size == sizeof record - 1 ? 50 : 41);
        ck_assert_ok(pass_through(gate, LOCK, 60));
        gate = reopen(gate);
        ck_assert_int_eq(gate_mark(gate, LOCK), 60);
        lf_gate_close(gate);
    }
}
END_TEST

START_TEST(names_of_any_bytes_and_resets_survive_a_restart)
{
    const int descriptors = count_descriptors();
    char name[LF_NAME_MAX + 1] = "";
    lf_gate *gate = open_gate();
    for (int size = 1; size <= LF_NAME_MAX; size++) {
        name[size - 1] = (char)(size % 255 + 1);
        ck_assert_ok(pass_through(gate, name, INT64_MAX - size));
        ck_assert_ok(size % 10 ? 0 : lf_gate_reset(gate, name, 0));
    }
    gate = reopen(gate);
    for (int size = LF_NAME_MAX; size > 0; size--) {
        name[size] = '\0';
        ck_assert_int_eq(gate_mark(gate, name), size % 10 ? INT64_MAX - size : 0);
    }
    lf_gate_close(gate);
    ck_assert_int_eq(count_descriptors(), descriptors);
}
END_TEST

static int open_only(const void *argument)
{
    (void)argument;
    lf_gate *gate = NULL;
    return lf_gate_open("gate", &gate);
}

START_TEST(one_gate_at_a_time_has_the_marks)
{
    lf_gate *gate = open_gate();
    lf_gate *second = NULL;
    ck_assert_refused(lf_gate_open("gate", &second), LF_EBUSY, "another gate");
    struct stepper child = stepper_start(open_only, NULL, 0);
    ck_assert_int_eq(run_as(0, open_only, NULL), LF_EBUSY);
    lf_gate_close(gate); /* while the first child still has copies of its descriptors */
    ck_assert_int_eq(stepper_finish(&child), 0);
}
END_TEST

START_TEST(the_file_stays_small_and_keeps_its_mode)
{
    const char *name = repeated('n', LF_NAME_MAX);
    lf_gate *gate = open_gate();
    ck_assert_int_eq(chmod(GATE_FILE, 0640), 0);
    ck_assert_ok(pass_through(gate, LOCK, 7));
    for (int64_t token = 1; token <= 1000; token++) {
        ck_assert_ok(pass_through(gate, name, token));
        ck_assert_int_lt(stat_of(GATE_FILE).st_size, 260L * 1024);
    }
    gate = reopen(gate);
    ck_assert_int_eq(gate_mark(gate, name), 1000);
    ck_assert_int_eq(gate_mark(gate, LOCK), 7);
    ck_assert_int_eq(stat_of(GATE_FILE).st_mode & ALLPERMS, 0640);
    lf_gate_close(gate);
}
END_TEST

/* Shared with the child: the last token whose enter has returned. */
static volatile int64_t *acknowledged;

static int raise_marks(const void *name)
{
    lf_gate *gate = NULL;
    int status = lf_gate_open("gate", &gate);
    for (int round = 0; round < 6 && status == 0; round++) {
        status = pass_through(gate, name, *acknowledged + 1);
        *acknowledged += status == 0;
    }
    return status;
}

/* The first run creates the file. In the second, 250 rises have brought it near a compaction. */
START_TEST(a_kill_at_any_system_call_loses_no_acknowledged_mark)
{
    const char *name = repeated('n', LF_NAME_MAX);
    acknowledged =
        mmap(NULL, sizeof *acknowledged, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    bool alive = true;
    for (int calls = 0; alive; calls++) {
        enter_new_directory();
        *acknowledged = 0;
        if (_i) {
            lf_gate *gate = open_gate();
            while (*acknowledged < 250) {
                ck_assert_ok(pass_through(gate, name, ++*acknowledged));
            }
            lf_gate_close(gate);
        }
        struct stepper server = stepper_start(raise_marks, name, 0);
        alive = stepper_advance(&server, calls);
        stepper_kill(&server);
        lf_gate *gate = open_gate();
        ck_assert_int_ge(gate_mark(gate, name), *acknowledged);
        ck_assert_int_le(gate_mark(gate, name), *acknowledged + 1);
        lf_gate_close(gate);
        ck_assert_str_eq(tree(), "gate gate/marks ");
    }
    ck_assert_int_eq(*acknowledged, _i ? 256 : 6);
    ck_assert_int_lt(stat_of(GATE_FILE).st_size, 8192);
}
END_TEST

static int check_often(const void *argument)
{
    lf_gate *gate = NULL;
    int status = lf_gate_open("gate", &gate);
    for (int round = 0; round < *(const int *)argument && status == 0; round++) {
        status = pass_through(gate, LOCK, 41);
    }
    return status;
}

static int count_calls(int checks)
{
    struct stepper server = stepper_start(check_often, &checks, 0);
    int calls = 0;
    while (stepper_advance(&server, 1)) {
        calls++;
    }
    ck_assert_int_eq(server.result, 0);
    return calls;
}

START_TEST(an_unchanged_token_makes_no_system_call)
{
    store("we", version_1, sizeof version_1 - 1);
    ck_assert_int_eq(count_calls(10000), count_calls(0));
}
END_TEST

int main(void)
{
    TCase *tests = test_case("marks");
    tcase_add_checked_fixture(tests, enter_new_directory, NULL);
    tcase_add_test(tests, version_1_stays_readable);
    tcase_add_test(tests, a_newer_format_is_refused);
    tcase_add_test(tests, damage_to_any_byte_and_any_truncation_are_refused);
    tcase_add_test(tests, a_torn_tail_is_dropped);
    tcase_add_test(tests, names_of_any_bytes_and_resets_survive_a_restart);
    tcase_add_test(tests, one_gate_at_a_time_has_the_marks);
    tcase_add_test(tests, the_file_stays_small_and_keeps_its_mode);
    tcase_add_loop_test(tests, a_kill_at_any_system_call_loses_no_acknowledged_mark, 0, 2);
    tcase_add_test(tests, an_unchanged_token_makes_no_system_call);
    return test_run();
}
