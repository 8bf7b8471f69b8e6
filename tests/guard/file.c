/* The file guard, one call at a time. */
#include "common.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

START_TEST(lower_is_refused_equal_passes_and_higher_raises)
{
    const int descriptors = count_descriptors();
    ck_assert_refused(lf_file_mark("data", NULL, NULL), LF_ENOTFOUND, "has no mark");
    ck_assert_ok(write_text("data", 5, "first"));
    ck_assert_ok(write_text("data", 5, "second"));
    ck_assert_ok(lf_file_claim("data", LOCK, 10));
    ck_assert_refused(lf_file_claim("data", LOCK, 9), LF_ESTALE, "stale token 9");
    ck_assert_refused(write_text("data", 5, "late"), LF_ESTALE, "stale token 5 for lock \"jobs\"");
    ck_assert_contains(lf_guard_last_error(), "\"data\" has seen token 10");
    ck_assert_contains(lf_guard_last_error(), "--bump-revision");
    ck_assert_contains(lf_guard_last_error(), "leasefence file reset");
    ck_assert_str_eq(file_text("data"), "second");
    ck_assert_str_eq(tree(), tidy_tree(10));
    ck_assert_int_eq(count_descriptors(), descriptors);
    ck_assert_str_eq(lf_guard_strerror(LF_ESTALE), "stale token");
}
END_TEST

START_TEST(the_largest_tokens_stay_apart)
{
    ck_assert_ok(write_text("data", INT64_MAX - 1, "old"));
    ck_assert_ok(write_text("data", INT64_MAX, "new"));
    ck_assert_int_eq(write_text("data", INT64_MAX - 1, "late"), LF_ESTALE);
    ck_assert_int_eq(file_mark("data"), INT64_MAX);
}
END_TEST

START_TEST(bad_arguments_change_nothing)
{
    ck_assert_refused(write_text("data", 0, "x"), LF_EINVAL, "tokens start at 1");
    ck_assert_refused(lf_file_claim("data", LOCK, INT64_MIN), LF_EINVAL, "tokens start at 1");
    ck_assert_refused(lf_file_claim("data", "", 5), LF_EINVAL, "empty");
    ck_assert_refused(lf_file_claim("data", NULL, 5), LF_EINVAL, "empty");
    ck_assert_refused(lf_file_claim("data", repeated('n', LF_NAME_MAX + 1), 5), LF_EINVAL, "long");
    ck_assert_refused(lf_file_claim(NULL, LOCK, 5), LF_EINVAL, "path is empty");
    ck_assert_refused(lf_file_reset(""), LF_EINVAL, "path is empty");
    ck_assert_refused(lf_file_claim(".", LOCK, 5), LF_EINVAL, "not a regular file");
    ck_assert_refused(lf_file_claim("data/", LOCK, 5), LF_EINVAL, "names a directory");
    ck_assert_refused(lf_file_claim("none/data", LOCK, 5), LF_EIO, "No such file");
    ck_assert_refused(lf_file_claim(repeated('f', NAME_MAX + 1), LOCK, 5), LF_EIO, "too long");
    ck_assert_refused(lf_file_claim(repeated('/', PATH_MAX), LOCK, 5), LF_EIO, "too long");
    ck_assert_refused(lf_file_write("data", LOCK, 5, NULL, 1), LF_EINVAL, "NULL");
    ck_assert_refused(lf_file_write_fd("data", LOCK, 5, -1), LF_EINVAL, "not open");
    ck_assert_int_eq(mkfifo("pipe", 0600), 0);
    ck_assert_refused(write_text("pipe", 5, "x"), LF_EINVAL, "not a regular file");
    ck_assert_str_eq(tree(), "pipe ");
}
END_TEST

START_TEST(a_lock_name_may_hold_any_bytes)
{
    char name[LF_NAME_MAX + 1] = "";
    for (int i = 0; i < LF_NAME_MAX; i++) {
        name[i] = (char)(i % 255 + 1);
    }
    ck_assert_ok(lf_file_claim("data", name, 5));
    char *stored = NULL;
    ck_assert_ok(lf_file_mark("data", NULL, &stored));
    ck_assert_str_eq(stored, name);
    free(stored);
    ck_assert_refused(lf_file_claim("data", name, 4), LF_ESTALE, "leasefence file reset");
    name[LF_NAME_MAX - 1] = '\0';
    ck_assert_int_eq(lf_file_claim("data", name, 5), LF_ECONFLICT);
}
END_TEST

START_TEST(another_lock_is_refused_whatever_its_token)
{
    ck_assert_ok(write_text("data", 5, "ours"));
    for (int64_t token = 4; token <= 6; token++) {
        ck_assert_refused(lf_file_write("data", "other", token, "x", 1), LF_ECONFLICT,
                          "guarded by lock \"jobs\", not by \"other\"");
    }
    ck_assert_str_eq(file_text("data"), "ours");
    ck_assert_str_eq(tree(), tidy_tree(5));
}
END_TEST

START_TEST(the_mark_outlives_the_file)
{
    ck_assert_ok(write_text("data", 9, "x"));
    ck_assert_int_eq(unlink("data"), 0);
    ck_assert_int_eq(write_text("data", 5, "late"), LF_ESTALE);
    ck_assert_int_ne(access("data", F_OK), 0);
    ck_assert_ok(lf_file_write("data", LOCK, 9, NULL, 0));
    ck_assert_int_eq(stat_of("data").st_size, 0);
}
END_TEST

START_TEST(a_reset_lets_any_lock_start_again)
{
    ck_assert_ok(lf_file_reset("data"));
    ck_assert_ok(write_text("data", 9, "kept"));
    ck_assert_ok(lf_file_reset("data"));
    ck_assert_str_eq(tree(), "data ");
    ck_assert_str_eq(file_text("data"), "kept");
    ck_assert_ok(lf_file_claim("data", "other", 2));
}
END_TEST

START_TEST(links_lead_to_one_mark_and_stay_links)
{
    ck_assert(mkdir("real", 0755) == 0 && mkdir("links", 0755) == 0);
    ck_assert(symlink("../real/data", "links/near") == 0 && symlink("links/near", "far") == 0);
    ck_assert_int_eq(symlink("real", "alias"), 0);
    ck_assert_ok(write_text("far", 5, "through a dangling link"));
    ck_assert_str_eq(file_text("real/data"), "through a dangling link");
    ck_assert_ok(write_text("alias/data", 9, "new"));
    ck_assert_int_eq(write_text("far", 5, "late"), LF_ESTALE);
    ck_assert_ok(write_text("links/near", 9, "newer"));
    ck_assert_str_eq(file_text("real/data"), "newer");
    ck_assert(S_ISLNK(stat_of("far").st_mode) && S_ISLNK(stat_of("links/near").st_mode));
    ck_assert_int_eq(symlink("loop", "loop"), 0);
    ck_assert_refused(write_text("loop", 5, "x"), LF_EIO, "symbolic links");
}
END_TEST

START_TEST(long_file_names_have_marks_of_their_own)
{
    for (size_t size = 240; size <= NAME_MAX; size++) {
        ck_assert_ok(write_text(repeated('f', size), (int64_t)size, "x"));
    }
    for (size_t size = 240; size <= NAME_MAX; size++) {
        ck_assert_int_eq(file_mark(repeated('f', size)), (int64_t)size);
    }
}
END_TEST

static void build_version_1(const char *sidecar)
{
    ck_assert_int_eq(mkdir(sidecar, 0755), 0);
    ck_assert_int_eq(mkdir(format_text("%s/v1", sidecar), 0755), 0);
    ck_assert_int_eq(mkdir(format_text("%s/v1/41", sidecar), 0755), 0);
    file_set_text(format_text("%s/v1/41/claimed", sidecar), "");
    file_set_text(format_text("%s/v1/lock", sidecar), "41b90dde29446fdd jobs\n");
}

START_TEST(version_1_stays_readable)
{
    build_version_1(".data.leasefence");
    ck_assert_int_eq(write_text("data", 40, "late"), LF_ESTALE);
    ck_assert_ok(write_text("data", 41, "x"));
    ck_assert_str_eq(tree(), tidy_tree(41));

    build_version_1(format_text(".%s.leasefence", repeated('f', 243)));
    ck_assert_int_eq(file_mark(repeated('f', 243)), 41);
    build_version_1(format_text(".%s.leasefence-d15012d2640fc435", repeated('f', 200)));
    ck_assert_int_eq(file_mark(repeated('f', 244)), 41);
}
END_TEST

static const struct {
    const char *command; /* runs in the sidecar directory */
    const char *message;
} harms[] = {
    {"rm v1/lock", "damaged"},
    {": > v1/lock", "damaged"},
    {"sed -i s/jobs/jabs/ v1/lock", "damaged"},
    {"echo >> v1/lock", "damaged"},
    {"head -c 5000 /dev/zero > v1/lock", "damaged"},
    {"rm v1/lock; mkfifo v1/lock", "damaged"},
    {"rm -r v1/41", "damaged"},
    {"mv v1/41 v1/041", "damaged"},
    {"mkdir v1/9223372036854775808", "damaged"},
    {"mv v1 old", "damaged"},
    {"rm -r v1; touch v1", "damaged"},
    {"cd ..; rm -r .data.leasefence; echo 41 > .data.leasefence", "damaged"},
    {"cd ..; rm -r .data.leasefence; ln -s . .data.leasefence", "damaged"},
    {"mv v1 v2", "newer format"},
    {"mkdir v2", "newer format"},
};

START_TEST(a_damaged_mark_is_refused_until_it_is_reset)
{
    ck_assert_ok(write_text("data", 41, "kept"));
    process_run(ARGV("sh", "-ec", format_text("cd .data.leasefence; %s", harms[_i].command)), NULL);
    ck_assert_refused(write_text("data", 50, "x"), LF_ECORRUPT, harms[_i].message);
    ck_assert_refused(lf_file_mark("data", NULL, NULL), LF_ECORRUPT, harms[_i].message);
    ck_assert_ok(lf_file_reset("data"));
    ck_assert_str_eq(tree(), "data ");
    ck_assert_str_eq(file_text("data"), "kept");
}
END_TEST

static long peak_memory_kib(void)
{
    struct rusage usage;
    ck_assert_int_eq(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_maxrss;
}

/* Gives the read end of a pipe that a child fills with `blocks` numbered blocks. */
static int start_source(int blocks, int block[1024])
{
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    if (process_fork() == 0) {
        close(ends[0]);
        for (block[0] = 0; block[0] != blocks; block[0]++) {
            if (write(ends[1], block, 1024 * sizeof *block) < 0) {
                break;
            }
        }
        _exit(0);
    }
    close(ends[1]);
    return ends[0];
}

START_TEST(a_stream_takes_constant_memory)
{
    enum {
        BLOCKS = 16384
    };
    int block[1024] = {0};
    const int input = start_source(BLOCKS, block);
    ck_assert_int_eq(fcntl(input, F_SETFL, O_NONBLOCK), 0);
    const long before = peak_memory_kib();
    ck_assert_ok(lf_file_write_fd("data", LOCK, 5, input));
    ck_assert_int_lt(peak_memory_kib() - before, 8192);
    ck_assert_int_eq(close(input), 0);

    FILE *file = fopen("data", "re");
    int in_order = 0;
    while (fread(block, sizeof block, 1, file) == 1 && block[0] == in_order) {
        in_order++;
    }
    fclose(file);
    ck_assert_int_eq(in_order, BLOCKS);
    ck_assert_int_eq(stat_of("data").st_size, BLOCKS * sizeof block);
}
END_TEST

START_TEST(an_overtaken_stream_stops_before_its_end)
{
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    const pid_t writer = process_fork();
    if (writer == 0) {
        _exit(-lf_file_write_fd("data", LOCK, 5, ends[0]));
    }
    WAIT_UNTIL(strstr(tree(), "v1/5/tmp-"));
    ck_assert_ok(write_text("data", 9, "new"));
    ck_assert_int_eq(write(ends[1], "late", 4), 4);
    ck_assert_int_eq(process_wait(writer), -LF_ESTALE);
    ck_assert_str_eq(file_text("data"), "new");
}
END_TEST

START_TEST(failing_input_loses_nothing)
{
    ck_assert_ok(write_text("data", 5, "kept"));
    const int unreadable = open(".", O_RDONLY);
    ck_assert_refused(lf_file_write_fd("data", LOCK, 5, unreadable), LF_EIO,
                      "cannot read the new content of \"data\": Is a directory");
    ck_assert_str_eq(file_text("data"), "kept");
    ck_assert_str_eq(tree(), tidy_tree(5));
}
END_TEST

START_TEST(a_read_claims_and_gives_every_byte)
{
    char *data = NULL;
    size_t size = 1;
    ck_assert_refused(lf_file_read("data", LOCK, 7, &data, &size), LF_ENOTFOUND, "does not exist");
    ck_assert(!data && size == 1);
    ck_assert_int_eq(write_text("data", 5, "late"), LF_ESTALE);
    ck_assert_int_eq(lf_file_read("none/data", LOCK, 7, &data, NULL), LF_EIO);

    static const size_t sizes[] = {0, 1, BUFSIZ - 1, BUFSIZ, BUFSIZ + 1, 1000000};
    char *content = harness_alloc(1000001);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        const int64_t token = 10 + 2 * (int64_t)i;
        ck_assert_ok(lf_file_write("data", LOCK, token, content, sizes[i]));
        ck_assert_ok(lf_file_read("data", LOCK, token + 1, &data, &size));
        ck_assert(size == sizes[i] && memcmp(data, content, size + 1) == 0);
        free(data);
        content[sizes[i] / 2] = 'x';
        ck_assert_int_eq(write_text("data", token, "late"), LF_ESTALE);
    }
    ck_assert_int_eq(lf_file_read("data", LOCK, 7, &data, NULL), LF_ESTALE);
}
END_TEST

static lf_file_draft *begin_with(int64_t token, const char *text)
{
    lf_file_draft *draft = NULL;
    ck_assert_ok(lf_file_begin("data", LOCK, token, &draft));
    ck_assert_ok(lf_file_append(draft, text, strlen(text)));
    return draft;
}

START_TEST(only_a_commit_changes_the_file)
{
    const int descriptors = count_descriptors();
    file_set_text("data", "old");
    lf_file_draft *aborted = begin_with(7, "half");
    lf_file_draft *committed = begin_with(7, "one, ");
    ck_assert_int_eq(write_text("data", 5, "late"), LF_ESTALE);
    lf_file_abort(aborted);
    lf_file_abort(NULL);
    ck_assert_ok(lf_file_append(committed, "two", 3));
    ck_assert_str_eq(file_text("data"), "old");
    ck_assert_ok(lf_file_commit(committed));
    ck_assert_str_eq(file_text("data"), "one, two");
    ck_assert_str_eq(tree(), tidy_tree(7));
    ck_assert_int_eq(count_descriptors(), descriptors);
}
END_TEST

START_TEST(an_overtaken_draft_is_refused)
{
    lf_file_draft *appending = begin_with(5, "late");
    lf_file_draft *complete = begin_with(5, "late");
    ck_assert_ok(write_text("data", 7, "new"));
    ck_assert_refused(lf_file_append(appending, "r", 1), LF_ESTALE, "has seen token 7");
    ck_assert_int_eq(lf_file_commit(appending), LF_ESTALE);
    ck_assert_refused(lf_file_commit(complete), LF_ESTALE, "has seen token 7");
    ck_assert_str_eq(file_text("data"), "new");
}
END_TEST

START_TEST(a_forked_childs_abort_leaves_the_parents_draft)
{
    lf_file_draft *draft = NULL;
    ck_assert_ok(lf_file_begin("data", LOCK, 5, &draft));
    const pid_t child = process_fork();
    if (child == 0) {
        lf_file_abort(draft);
        _exit(0);
    }
    ck_assert_int_eq(process_wait(child), 0);
    ck_assert_ok(lf_file_commit(draft));
}
END_TEST

START_TEST(input_that_was_not_rewound_is_refused)
{
    const int input = open("input", O_RDWR | O_CREAT, 0600);
    ck_assert_ok(lf_file_write_fd("data", LOCK, 5, input));
    ck_assert_int_eq(write(input, "new", 3), 3);
    ck_assert_refused(lf_file_write_fd("data", LOCK, 5, input), LF_EINVAL, "rewind");
}
END_TEST

START_TEST(a_draft_with_a_gap_cannot_be_committed)
{
    file_set_text("data", "old");
    lf_file_draft *draft = begin_with(5, "start");
    ck_assert_int_eq(lf_file_append(draft, NULL, 1), LF_EINVAL);
    ck_assert_int_eq(lf_file_append(draft, "end", 3), LF_EIO);
    ck_assert_int_eq(lf_file_commit(draft), LF_EIO);
    ck_assert_str_eq(file_text("data"), "old");
    ck_assert_str_eq(tree(), tidy_tree(5));
}
END_TEST

START_TEST(a_draft_stays_with_its_file_after_a_chdir)
{
    file_set_text("data", "old");
    ck_assert_int_eq(mkdir("elsewhere", 0755), 0);
    lf_file_draft *draft = begin_with(5, "new");
    ck_assert_int_eq(chdir("elsewhere"), 0);
    ck_assert_ok(lf_file_commit(draft));
    ck_assert_str_eq(tree(), "");
    ck_assert_str_eq(file_text("../data"), "new");
}
END_TEST

static void *write_with_rising_tokens(void *text)
{
    for (int64_t token = 1; token <= 50; token++) {
        const int status = write_text("data", token, text);
        if (status != 0 && (status != LF_ESTALE || token == 50)) {
            harness_fail("%s", lf_guard_last_error());
        }
    }
    return NULL;
}

START_TEST(threads_may_share_tokens)
{
    char texts[4][8] = {"a", "bb", "ccc", "dddd"};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, write_with_rising_tokens, texts[i]), 0);
    }
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
    }
    const char *text = file_text("data");
    ck_assert(text[0] >= 'a' && text[0] <= 'd');
    ck_assert_str_eq(text, texts[text[0] - 'a']);
    ck_assert_str_eq(tree(), tidy_tree(50));
}
END_TEST

int main(void)
{
    TCase *tests = test_case("file");
    tcase_add_checked_fixture(tests, enter_new_directory, NULL);
    tcase_add_test(tests, lower_is_refused_equal_passes_and_higher_raises);
    tcase_add_test(tests, the_largest_tokens_stay_apart);
    tcase_add_test(tests, bad_arguments_change_nothing);
    tcase_add_test(tests, a_lock_name_may_hold_any_bytes);
    tcase_add_test(tests, another_lock_is_refused_whatever_its_token);
    tcase_add_test(tests, the_mark_outlives_the_file);
    tcase_add_test(tests, a_reset_lets_any_lock_start_again);
    tcase_add_test(tests, links_lead_to_one_mark_and_stay_links);
    tcase_add_test(tests, long_file_names_have_marks_of_their_own);
    tcase_add_test(tests, version_1_stays_readable);
    tcase_add_loop_test(tests, a_damaged_mark_is_refused_until_it_is_reset, 0,
                        sizeof harms / sizeof *harms);
    tcase_add_test(tests, a_stream_takes_constant_memory);
    tcase_add_test(tests, an_overtaken_stream_stops_before_its_end);
    tcase_add_test(tests, failing_input_loses_nothing);
    tcase_add_test(tests, a_read_claims_and_gives_every_byte);
    tcase_add_test(tests, only_a_commit_changes_the_file);
    tcase_add_test(tests, an_overtaken_draft_is_refused);
    tcase_add_test(tests, a_forked_childs_abort_leaves_the_parents_draft);
    tcase_add_test(tests, input_that_was_not_rewound_is_refused);
    tcase_add_test(tests, a_draft_with_a_gap_cannot_be_committed);
    tcase_add_test(tests, a_draft_stays_with_its_file_after_a_chdir);
    tcase_add_test(tests, threads_may_share_tokens);
    return test_run();
}
