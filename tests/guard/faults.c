/* Both guards on a disk that is full, failing or slow. */
#include "common.h"
#include "disk.h"
#include "guard/gate-format.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static bool is(const char *call, const char *name)
{
    return strcmp(call, name) == 0;
}

static int calls_left;
static bool stays_broken;

/* Removing still works, as it does on a full disk. */
static int fail_in_turn(const char *call, int fd)
{
    (void)fd;
    if (is(call, "remove") || calls_left-- > 0 || (calls_left < -1 && !stays_broken)) {
        return 0;
    }
    return ENOSPC;
}

static void fail_after(int calls, bool for_good)
{
    calls_left = calls;
    stays_broken = for_good;
    disk_set_hook(fail_in_turn);
}

/* Whether the fault was reached. */
static bool heal(void)
{
    disk_set_hook(NULL);
    return calls_left < 0;
}

static const int64_t first_marks[] = {0, 3, 5};

START_TEST(a_failed_write_loses_nothing_and_leaves_no_litter)
{
    for (int calls = 0;; calls++) {
        enter_new_directory();
        file_set_text("../input", "new");
        file_set_text("data", "old");
        ck_assert_ok(first_marks[_i] ? lf_file_claim("data", LOCK, first_marks[_i]) : 0);
        const int input = open("../input", O_RDONLY);
        const int descriptors = count_descriptors();
        fail_after(calls, true);
        const int status = lf_file_write_fd("data", LOCK, 5, input);
        if (!heal()) {
            ck_assert(status == 0 && calls > 5);
            break;
        }
        ck_assert(status == LF_EIO || status == LF_EUNKNOWN);
        ck_assert_contains(lf_guard_last_error(), "No space left");
        ck_assert_str_eq(file_text("data"), status == LF_EUNKNOWN ? "new" : "old");
        ck_assert_int_ge(file_mark("data"), first_marks[_i]);
        ck_assert_ptr_null(strstr(tree(), file_mark("data") ? "tmp-" : "leasefence"));
        ck_assert_int_eq(count_descriptors(), descriptors);
        close(input);
        ck_assert_ok(write_text("data", 5, "again"));
        ck_assert_str_eq(tree(), tidy_tree(5));
    }
}
END_TEST

/* As on a disk that fills up, the kernel takes the start of a write and refuses the rest. Check
 * reports through a file, so assert nothing while there is a limit. */
static void limit_file_size(rlim_t size)
{
    struct rlimit limit;
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = size < limit.rlim_max ? size : limit.rlim_max;
    setrlimit(RLIMIT_FSIZE, &limit);
}

START_TEST(a_write_that_the_kernel_cuts_short_loses_nothing)
{
    enter_new_directory();
    ck_assert_ok(write_text("data", 5, "old"));
    limit_file_size(5000);
    const int status = write_text("data", 9, repeated('x', 5001));
    limit_file_size(RLIM_INFINITY);
    ck_assert_refused(status, LF_EIO, "cannot write \"data\": File too large");
    ck_assert_str_eq(file_text("data"), "old");
    ck_assert_str_eq(tree(), tidy_tree(9));
}
END_TEST

START_TEST(a_record_that_the_kernel_cuts_short_is_taken_back)
{
    enter_new_directory();
    lf_gate *gate = open_gate();
    ck_assert_ok(pass_through(gate, LOCK, 5));
    const off_t size = stat_of(GATE_FILE).st_size;
    limit_file_size((rlim_t)size + 12);
    const int status = pass_through(gate, LOCK, 9);
    limit_file_size(RLIM_INFINITY);
    ck_assert_refused(status, LF_EIO, "cannot store a mark in \"gate\": File too large");
    ck_assert_int_eq(stat_of(GATE_FILE).st_size, size);
    ck_assert_ok(pass_through(gate, LOCK, 5));
    ck_assert_ok(pass_through(gate, LOCK, 7));
    lf_gate_close(gate);
    gate = open_gate();
    ck_assert_int_eq(gate_mark(gate, LOCK), 7);
    lf_gate_close(gate);
}
END_TEST

static char story[1024];

/* Notes each call with the last part of its path, up to any random part. */
static int note(const char *call, int fd)
{
    char link[64];
    char path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (!is(call, "create") && readlink(link, path, sizeof path - 1) > 0) {
        const char *name = strrchr(path, '/') + 1;
        const size_t used = strlen(story);
        snprintf(story + used, sizeof story - used, "%s %.*s, ", call, (int)strcspn(name, "-"),
                 name);
    }
    return 0;
}

static void start_story(void)
{
    story[0] = '\0';
    disk_set_hook(note);
}

/* A power cut keeps only what was synced, so the order is the whole of the promise. */
START_TEST(a_mark_is_synced_before_what_depends_on_it)
{
    enter_new_directory();
    ck_assert(mkdir("parent", 0755) == 0 && chdir("parent") == 0);
    start_story();
    ck_assert_ok(write_text("data", 5, "x"));
    ck_assert_str_eq(story, "write lock, sync lock, sync tmp, rename .data.leasefence, "
                            "sync v1, sync .data.leasefence, sync parent, "
                            "write tmp, sync tmp, rename parent, sync parent, ");
    start_story();
    ck_assert_ok(lf_file_claim("data", LOCK, 9));
    ck_assert_str_eq(story, "rename v1, sync v1, remove v1, remove 5, remove 5, remove v1, "
                            "sync .data.leasefence, sync parent, ");
    start_story();
    lf_gate *gate = open_gate();
    ck_assert_str_eq(story, "remove gate, sync parent, write marks.new, "
                            "sync marks.new, rename gate, sync gate, ");
    start_story();
    ck_assert_ok(pass_through(gate, LOCK, 5));
    ck_assert_str_eq(story, "write marks, sync marks, write marks, ");
    lf_gate_close(gate);
}
END_TEST

START_TEST(a_failed_open_leaks_nothing_and_can_be_repeated)
{
    for (int calls = 0;; calls++) {
        enter_new_directory();
        const int descriptors = count_descriptors();
        lf_gate *gate = _i ? open_gate() : NULL;
        for (int name = 0; _i && name < 40; name++) {
            ck_assert_ok(pass_through(gate, format_text("%d", name), 5));
        }
        lf_gate_close(gate);
        gate = NULL;
        fail_after(calls, true);
        const int status = lf_gate_open("gate", &gate);
        const bool reached = heal();
        lf_gate_close(gate);
        if (!reached) {
            ck_assert(status == 0 && calls > 3);
            break;
        }
        ck_assert_refused(status, LF_EIO, "No space left");
        gate = open_gate();
        ck_assert_int_eq(gate_mark(gate, "39"), _i ? 5 : 0);
        lf_gate_close(gate);
        ck_assert_int_eq(count_descriptors(), descriptors);
    }
}
END_TEST

/* The rises from 251 on include a compaction. The fault strikes once, or until it is healed. */
START_TEST(a_failed_rise_keeps_the_old_mark_and_the_gate_recovers)
{
    const char *name = repeated('n', LF_NAME_MAX);
    bool reached = true;
    for (int calls = 0; reached; calls++) {
        enter_new_directory();
        lf_gate *gate = open_gate();
        int64_t mark = 0;
        while (mark < 250) {
            ck_assert_ok(pass_through(gate, name, ++mark));
        }
        fail_after(calls, _i);
        for (int64_t token = 251; token <= 256; token++) {
            const int status = pass_through(gate, name, token);
            mark = status == 0 ? token : mark;
            if ((status != 0 && status != LF_EIO) || pass_through(gate, name, mark) != 0) {
                harness_fail("%s", lf_guard_last_error());
            }
        }
        reached = heal();
        ck_assert(reached || mark == 256);
        ck_assert_ok(pass_through(gate, LOCK, 7));
        ck_assert_str_eq(tree(), "gate gate/marks ");
        lf_gate_close(gate);
        gate = open_gate();
        ck_assert_int_eq(gate_mark(gate, name), mark);
        ck_assert_int_eq(gate_mark(gate, LOCK), 7);
        lf_gate_close(gate);
    }
}
END_TEST

static atomic_int syncs;
static atomic_bool disk_is_stuck;

static int stick_in_sync(const char *call, int fd)
{
    (void)fd;
    if (is(call, "sync")) {
        syncs++;
        WAIT_UNTIL(!disk_is_stuck);
    }
    return 0;
}

struct riser {
    lf_gate *gate;
    const char *lock;
    pthread_t thread;
    atomic_int status; /* 1 until it has one */
};

static void *rise(void *argument)
{
    struct riser *riser = argument;
    riser->status = pass_through(riser->gate, riser->lock, 9);
    return NULL;
}

START_TEST(a_stuck_disk_stalls_no_check_and_rises_share_a_sync)
{
    enum {
        RISERS = 8,
        NAMES = 200
    };
    enter_new_directory();
    lf_gate *gate = open_gate();
    const char *names[NAMES];
    for (int i = 0; i < NAMES; i++) {
        names[i] = format_text("%d", i);
        ck_assert_ok(pass_through(gate, names[i], 5));
    }
    disk_is_stuck = true;
    disk_set_hook(stick_in_sync);
    struct riser risers[RISERS];
    for (int i = 0; i < RISERS; i++) {
        risers[i] = (struct riser){.gate = gate, .lock = names[i], .status = 1};
        ck_assert_int_eq(pthread_create(&risers[i].thread, NULL, rise, &risers[i]), 0);
        WAIT_UNTIL(syncs == 1 && pass_through(gate, names[i], 5) == LF_ESTALE);
    }
    for (int i = RISERS; i < NAMES; i++) {
        ck_assert_ok(pass_through(gate, names[i], 5));
        ck_assert_int_eq(pass_through(gate, names[i], 4), LF_ESTALE);
    }
    for (int i = 0; i < RISERS; i++) {
        ck_assert_int_eq(risers[i].status, 1);
        ck_assert_int_eq(gate_mark(gate, names[i]), 5);
    }
    disk_is_stuck = false;
    for (int i = 0; i < RISERS; i++) {
        pthread_join(risers[i].thread, NULL);
        ck_assert_int_eq(risers[i].status, 0);
    }
    ck_assert_int_lt(syncs, RISERS);
    lf_gate_close(gate);
}
END_TEST

START_TEST(a_thread_that_is_cancelled_in_a_rise_leaves_the_gate_usable)
{
    enter_new_directory();
    struct riser riser = {.gate = open_gate(), .lock = LOCK, .status = 1};
    disk_is_stuck = true;
    disk_set_hook(stick_in_sync);
    ck_assert_int_eq(pthread_create(&riser.thread, NULL, rise, &riser), 0);
    WAIT_UNTIL(syncs == 1);
    ck_assert_int_eq(pthread_cancel(riser.thread), 0);
    disk_is_stuck = false;
    pthread_join(riser.thread, NULL);
    ck_assert_int_eq(riser.status, 0);
    ck_assert_ok(pass_through(riser.gate, LOCK, 10));
    lf_gate_close(riser.gate);
}
END_TEST

static struct bytes volume_name(char name[32], int number)
{
    return (struct bytes){name, (size_t)snprintf(name, 32, "volume/%d", number)};
}

/* The file is written directly, since a million rises would each wait for the disk. */
START_TEST(a_million_names_fit)
{
    enum {
        NAMES = 1000000
    };
    char name[32];
    enter_new_directory();
    lf_gate_close(open_gate());
    FILE *file = fopen(GATE_FILE, "ae");
    ck_assert_ptr_nonnull(file);
    for (int i = 1; i <= NAMES; i++) {
        char record[RECORD_SIZE_MAX];
        fwrite(record, 1, lfi_record_encode(record, (struct record){i, volume_name(name, i)}),
               file);
    }
    ck_assert_int_eq(fclose(file), 0);

    lf_gate *gate = open_gate();
    ck_assert_ok(pass_through(gate, "one more", 5));
    int wrong = 0;
    for (int i = 1; i <= NAMES; i++) {
        wrong += gate_mark(gate, volume_name(name, i).data) != i;
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert_int_eq(pass_through(gate, name, NAMES - 1), LF_ESTALE);
    lf_gate_close(gate);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("faults");
    tcase_add_loop_test(tests, a_failed_write_loses_nothing_and_leaves_no_litter, 0,
                        sizeof first_marks / sizeof *first_marks);
    tcase_add_test(tests, a_write_that_the_kernel_cuts_short_loses_nothing);
    tcase_add_test(tests, a_record_that_the_kernel_cuts_short_is_taken_back);
    tcase_add_test(tests, a_mark_is_synced_before_what_depends_on_it);
    tcase_add_loop_test(tests, a_failed_open_leaks_nothing_and_can_be_repeated, 0, 2);
    tcase_add_loop_test(tests, a_failed_rise_keeps_the_old_mark_and_the_gate_recovers, 0, 2);
    tcase_add_test(tests, a_stuck_disk_stalls_no_check_and_rises_share_a_sync);
    tcase_add_test(tests, a_thread_that_is_cancelled_in_a_rise_leaves_the_gate_usable);
    tcase_add_test(tests, a_million_names_fit);
    return test_run();
}
