/* Real writers, frozen or killed after each of their system calls in turn. */
#include "common.h"
#include "stepper.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Fewer steps than this would mean that the tracing does not work. */
#define STEPS_MIN 40

struct stalled_write {
    const char *lock;
    int64_t token;
    const char *text; /* NULL to claim only */
};

static int work(const void *argument)
{
    const struct stalled_write *job = argument;
    umask(077);
    if (!job->text) {
        return lf_file_claim("data", job->lock, job->token);
    }
    const int input = memfd_create("input", MFD_CLOEXEC);
    if (pwrite(input, job->text, strlen(job->text), 0) < 0) {
        return LF_EINVAL;
    }
    return lf_file_write_fd("data", job->lock, job->token, input);
}

static int reset(const void *argument)
{
    (void)argument;
    return lf_file_reset("data");
}

static const struct stalled_write slow = {LOCK, 5, "slow"};

/* What the slow writer finds: no mark, a lower one, or its own. */
#define FIRST_MARKS 3
static const int64_t first_marks[FIRST_MARKS] = {0, 3, 5};

/* Starts afresh, and stops the slow writer after that many calls. False once it ends sooner. */
static bool stall(struct stepper *stepper, int64_t mark, int calls, uid_t user)
{
    enter_new_directory();
    if (user) {
        ck_assert(chown(".", 0, SHARED_GROUP) == 0 && chmod(".", 0770) == 0);
    }
    file_set_text("data", "old");
    if (mark) {
        ck_assert_ok(lf_file_claim("data", LOCK, mark));
    }
    *stepper = stepper_start(work, &slow, user);
    if (stepper_advance(stepper, calls)) {
        return true;
    }
    ck_assert_int_eq(stepper->result, 0);
    ck_assert_int_ge(calls, STEPS_MIN);
    return false;
}

/* Starts afresh, and stops the slow writer between its claim and its rename. */
static struct stepper stall_with_draft(void)
{
    enter_new_directory();
    struct stepper writer = stepper_start(work, &slow, 0);
    while (!strstr(tree(), "v1/5/tmp-")) {
        ck_assert(stepper_advance(&writer, 4));
    }
    return writer;
}

static bool is_whole(const char *text)
{
    return strcmp(text, "old") == 0 || strcmp(text, "slow") == 0;
}

/* After a successor's claim of 9: the writer wakes, and is told the truth about its write. */
static void wake_too_late(struct stepper *writer)
{
    const char *seen = file_text("data");
    ck_assert(is_whole(seen));
    ck_assert_int_eq(stepper_finish(writer), strcmp(seen, "slow") == 0 ? 0 : LF_ESTALE);
    ck_assert_str_eq(file_text("data"), seen);
    ck_assert_str_eq(tree(), tidy_tree(9));
}

START_TEST(a_frozen_writer_neither_blocks_nor_outlasts_a_claim)
{
    struct stepper writer;
    for (int calls = 0; stall(&writer, first_marks[_i], calls, 0); calls++) {
        ck_assert_ok(lf_file_claim("data", LOCK, 9));
        wake_too_late(&writer);
    }
}
END_TEST

START_TEST(a_killed_writer_leaves_old_or_new_and_no_lower_mark)
{
    struct stepper writer;
    int64_t least = first_marks[_i];
    for (int calls = 0; stall(&writer, first_marks[_i], calls, 0); calls++) {
        stepper_kill(&writer);
        ck_assert(is_whole(file_text("data")));
        ck_assert_int_ge(file_mark("data"), strcmp(file_text("data"), "slow") == 0 ? 5 : least);
        least = file_mark("data");
        ck_assert_ok(write_text("data", 5, "again"));
        ck_assert_ok(write_text("data", 9, "new"));
        ck_assert_str_eq(file_text("data"), "new");
        ck_assert_str_eq(tree(), tidy_tree(9));
    }
}
END_TEST

START_TEST(a_frozen_writer_survives_another_with_its_token)
{
    struct stepper writer;
    for (int calls = 0; stall(&writer, first_marks[_i], calls, 0); calls++) {
        ck_assert_ok(write_text("data", 5, "fast"));
        ck_assert_int_eq(stepper_finish(&writer), 0);
        ck_assert_str_eq(tree(), tidy_tree(5));
    }
}
END_TEST

START_TEST(an_equal_claim_finishes_the_sweep_of_one_that_died)
{
    bool alive = true;
    for (int calls = 0; alive; calls++) {
        struct stepper writer = stall_with_draft();
        struct stepper claimer = stepper_start(work, &(struct stalled_write){LOCK, 9, NULL}, 0);
        alive = stepper_advance(&claimer, calls);
        stepper_kill(&claimer);
        ck_assert_ok(lf_file_claim("data", LOCK, 9));
        ck_assert_int_eq(stepper_finish(&writer), LF_ESTALE);
        ck_assert_int_ne(access("data", F_OK), 0);
    }
}
END_TEST

/* How many calls take the slow writer to where it has found its token acceptable, and no further.
 */
static int calls_before_first_change(void)
{
    struct stepper probe;
    int calls = 0;
    for (stall(&probe, 3, 0, 0); count_paths(".data.leasefence/tmp-5-*") == 0; calls++) {
        ck_assert(stepper_advance(&probe, 1));
    }
    stepper_kill(&probe);
    return calls - 1;
}

START_TEST(a_late_claim_that_recreates_a_directory_revives_no_writer)
{
    const int head_start = calls_before_first_change();
    for (int calls = 0;; calls++) {
        struct stepper late;
        stall(&late, 3, head_start, 0);
        struct stepper writer = stepper_start(work, &slow, 0);
        if (!stepper_advance(&writer, calls)) {
            stepper_kill(&late);
            break;
        }
        ck_assert_ok(lf_file_claim("data", LOCK, 9));
        const char *seen = file_text("data");
        while (access(".data.leasefence/v1/5", F_OK) != 0) {
            ck_assert(stepper_advance(&late, 1));
        }
        stepper_finish(&writer);
        ck_assert_int_eq(stepper_finish(&late), LF_ESTALE);
        ck_assert_str_eq(file_text("data"), seen);
        ck_assert_str_eq(tree(), tidy_tree(9));
    }
}
END_TEST

START_TEST(of_two_names_that_race_for_a_new_file_one_wins)
{
    struct stepper writer;
    for (int calls = 0; stall(&writer, 0, calls, 0); calls++) {
        const int other = lf_file_write("data", "other", _i, "other", 5);
        ck_assert(other == 0 || other == LF_ECONFLICT);
        ck_assert_int_eq(stepper_finish(&writer), other == 0 ? LF_ECONFLICT : 0);
        ck_assert_str_eq(file_text("data"), other == 0 ? "other" : "slow");
        ck_assert_str_eq(tree(), tidy_tree(other == 0 ? _i : 5));
    }
}
END_TEST

START_TEST(a_killed_reset_leaves_the_whole_mark_or_none)
{
    bool alive = true;
    for (int calls = 0; alive; calls++) {
        enter_new_directory();
        ck_assert_ok(write_text("data", 7, "old"));
        struct stepper resetter = stepper_start(reset, NULL, 0);
        alive = stepper_advance(&resetter, calls);
        stepper_kill(&resetter);
        const int64_t mark = file_mark("data");
        ck_assert(mark == 0 || (alive && mark == 7));
        ck_assert_int_eq(write_text("data", 2, "new"), mark ? LF_ESTALE : 0);
        ck_assert_str_eq(tree(), tidy_tree(mark ? 7 : 2));
    }
}
END_TEST

START_TEST(a_reset_cuts_off_a_writer_that_is_inside)
{
    struct stepper writer = stall_with_draft();
    ck_assert_ok(lf_file_reset("data"));
    ck_assert_int_eq(stepper_finish(&writer), LF_ESTALE);
    ck_assert_str_eq(tree(), "");
}
END_TEST

/* The content is the token, so neither it nor the mark may fall below a call that has returned. */
START_TEST(writers_in_any_order_never_undo_a_later_token)
{
    static const struct stalled_write jobs[] = {
        {LOCK, 4, "4"}, {LOCK, 5, "5"}, {LOCK, 5, "5"}, {LOCK, 7, NULL}, {LOCK, 8, "8"}};
    enum {
        JOBS = sizeof jobs / sizeof *jobs
    };
    unsigned seed = (unsigned)_i;
    enter_new_directory();
    file_set_text("data", "0");
    struct stepper writers[JOBS];
    for (int i = 0; i < JOBS; i++) {
        writers[i] = stepper_start(work, &jobs[i], 0);
    }
    int64_t returned = 0;
    int64_t mark = 0;
    int64_t content = 0;
    for (int running = JOBS; running > 0;) {
        /* Lower tokens move more often, so that they get far enough to matter. */
        const int among = 1 + rand_r(&seed) % JOBS;
        const int i = rand_r(&seed) % among;
        if (writers[i].ended) {
            continue;
        }
        if (!stepper_advance(&writers[i], 1 + rand_r(&seed) % 12)) {
            running--;
            ck_assert(writers[i].result == 0 ||
                      (writers[i].result == LF_ESTALE && file_mark("data") > jobs[i].token));
            if (writers[i].result == 0 && jobs[i].token > returned) {
                returned = jobs[i].token;
            }
        }
        const int64_t now = file_text("data")[0] - '0';
        ck_assert(now == content || (now > content && now >= returned));
        content = now;
        ck_assert_int_ge(file_mark("data"), mark);
        mark = file_mark("data");
    }
    ck_assert_int_eq(content, 8);
    ck_assert_str_eq(tree(), tidy_tree(8));
}
END_TEST

/* In the second half of the runs, a third user claims the frozen token first. */
START_TEST(a_frozen_user_does_not_block_another_in_a_group_directory)
{
    struct stepper writer;
    for (int calls = 0; stall(&writer, first_marks[_i % FIRST_MARKS], calls, 60101); calls++) {
        if (_i >= FIRST_MARKS) {
            ck_assert_int_eq(run_as(60102, work, &(struct stalled_write){LOCK, 5, NULL}), 0);
        }
        ck_assert_int_eq(run_as(60103, work, &(struct stalled_write){LOCK, 9, NULL}), 0);
        wake_too_late(&writer);
    }
}
END_TEST

int main(void)
{
    TCase *tests = test_case("stalls");
    tcase_add_loop_test(tests, a_frozen_writer_neither_blocks_nor_outlasts_a_claim, 0, FIRST_MARKS);
    tcase_add_loop_test(tests, a_killed_writer_leaves_old_or_new_and_no_lower_mark, 0, FIRST_MARKS);
    tcase_add_loop_test(tests, a_frozen_writer_survives_another_with_its_token, 0, FIRST_MARKS);
    tcase_add_test(tests, an_equal_claim_finishes_the_sweep_of_one_that_died);
    tcase_add_test(tests, a_late_claim_that_recreates_a_directory_revives_no_writer);
    tcase_add_loop_test(tests, of_two_names_that_race_for_a_new_file_one_wins, 5, 7);
    tcase_add_test(tests, a_killed_reset_leaves_the_whole_mark_or_none);
    if (has_local_file_system("a reset beside a writer")) {
        tcase_add_test(tests, a_reset_cuts_off_a_writer_that_is_inside);
    }
    tcase_add_loop_test(tests, writers_in_any_order_never_undo_a_later_token, 0, 40);
    /* What cuts a writer off is the file system's doing, so one in memory is not proof enough. */
    tests = test_case("disk");
    tcase_add_checked_fixture(tests, move_to_disk, NULL);
    tcase_add_test(tests, a_frozen_writer_neither_blocks_nor_outlasts_a_claim);
    tests = root_test_case("users");
    if (tests) {
        tcase_add_loop_test(tests, a_frozen_user_does_not_block_another_in_a_group_directory, 0,
                            2 * FIRST_MARKS);
    }
    return test_run();
}
