/* What is particular to the S3 guard, on a real server: its layout, large content, lost replies. */
#include "s3-suite.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define MIB (1 << 20)
#define HEAD_PUT "first-token" /* occurs in no other request */

static lf_s3 *s3;
static const char *url;
static const char *path;

static void start(void)
{
    bucket_start();
    s3 = open_store(server.endpoint);
    url = url_of("stock");
    path = format_text("%s/stock", bucket);
}

static int write_text(lf_s3 *through, int64_t token, const char *text)
{
    return lf_s3_write(through, url, "sale", token, text, strlen(text));
}

static int try_read(void)
{
    return lf_s3_read_fd(s3, url, NULL, 0, open("/dev/null", O_WRONLY));
}

static void assert_content(const char *expected)
{
    char *content = NULL;
    assert_ok(lf_s3_read(s3, url, NULL, 0, &content, NULL));
    ck_assert_str_eq(content, expected);
    free(content);
}

static int count_in_listing(const char *query, const char *tag)
{
    int count = 0;
    const char *xml = s3_plain(&server, "GET", format_text("%s?%s", bucket, query), NULL);
    for (; (xml = strstr(xml, tag)); xml++) {
        count++;
    }
    return count;
}

static int object_count(void)
{
    return count_in_listing("list-type=2", "<Contents>");
}

/* What every later release must open. Never edit it. */
START_TEST(stored_form_1_stays_readable)
{
    s3_plain(&server, "PUT", format_text("%s.leasefence/7-0123456789abcdef", path), "kept");
    s3_plain(&server, "PUT", path,
             "leasefence-s3 1\nlock shop%2Fcaf%C3%A9\ntoken 9\nfirst-token 7\n"
             "data 7-0123456789abcdef\nsize 4\nchanges 00000000000000bb 00000000000000aa\n"
             "checksum cdba0a1a0eea0c99\n");
    assert_content("kept");
    char *lock = NULL;
    assert_ok(lf_s3_mark(s3, url, NULL, &lock));
    ck_assert_str_eq(lock, "shop/caf\xc3\xa9");
    assert_code(lf_s3_claim(s3, url, lock, 8), LF_ESTALE, "seen token 9");
    assert_code(lf_s3_claim(s3, url, "sale", 10), LF_ECONFLICT, lock);
    assert_ok(lf_s3_claim(s3, url, lock, 10));
    assert_content("kept");
    free(lock);
}
END_TEST

START_TEST(what_is_no_sound_head_is_never_overwritten)
{
    const struct {
        const char *content;
        int code;
        const char *message;
    } objects[] = {{"499\n", LF_EINVAL, "ordinary object"},
                   {"", LF_EINVAL, "ordinary object"},
                   {format_text("%100000s", "large"), LF_EINVAL, "ordinary object"},
                   {"leasefence-s3 2\ndata -\nsize 0\n", LF_ECORRUPT, "newer"},
                   {"leasefence-s3 1\ndata ../other\nsize 0\n", LF_ECORRUPT, "no longer names"}};
    for (size_t i = 0; i < sizeof objects / sizeof *objects; i++) {
        s3_plain(&server, "PUT", path, objects[i].content);
        assert_code(write_text(s3, 5, "new"), objects[i].code, objects[i].message);
        assert_code(lf_s3_delete(s3, url, "sale", 5), objects[i].code, objects[i].message);
        assert_code(lf_s3_reset(s3, url), objects[i].code, objects[i].message);
        assert_code(try_read(), objects[i].code, objects[i].message);
        ck_assert(strcmp(s3_plain(&server, "GET", path, NULL), objects[i].content) == 0);
    }
    s3_plain(&server, "DELETE", path, NULL);
    lf_s3_draft *draft = NULL;
    assert_ok(lf_s3_begin(s3, url, "sale", 5, &draft));
    s3_plain(&server, "PUT", path, "put meanwhile");
    assert_code(lf_s3_commit(draft), LF_EINVAL, "ordinary object");
    ck_assert_str_eq(s3_plain(&server, "GET", path, NULL), "put meanwhile");
    ck_assert_int_eq(object_count(), 1);
}
END_TEST

START_TEST(content_that_was_changed_behind_the_guard_is_damage)
{
    assert_ok(write_text(s3, 5, "whole"));
    s3_plain(&server, "PUT", data_path("stock"), "cut");
    assert_code(try_read(), LF_ECORRUPT, "3 bytes instead of 5");
    s3_plain(&server, "DELETE", data_path("stock"), NULL);
    assert_code(try_read(), LF_ECORRUPT, "was removed");
}
END_TEST

START_TEST(the_mark_outlives_the_content)
{
    assert_ok(write_text(s3, 5, ""));
    assert_content("");
    assert_ok(lf_s3_delete(s3, url, "sale", 9));
    assert_ok(lf_s3_delete(s3, url, "sale", 9));
    assert_code(try_read(), LF_ENOTFOUND, "deleted");
    assert_code(write_text(s3, 5, "late"), LF_ESTALE, "seen token 9");
    ck_assert_int_eq(object_count(), 1);
}
END_TEST

START_TEST(a_claim_deletes_abandoned_data_and_nothing_else)
{
    assert_ok(write_text(s3, 5, "first"));
    assert_ok(write_text(s3, 5, "second"));
    ck_assert_int_eq(object_count(), 2);
    s3_plain(&server, "PUT", format_text("%s.leasefence/5-0123456789abcdef", path), "abandoned");
    s3_plain(&server, "PUT", format_text("%s.leasefence/12-0123456789abcdef", path), "later");
    s3_plain(&server, "PUT", format_text("%s.leasefence/5-notes", path), "foreign");
    assert_ok(lf_s3_claim(s3, url, "sale", 9));
    ck_assert_int_eq(object_count(), 4);
    assert_content("second");

    const char *content = data_path("stock");
    s3_plain(&server, "DELETE", path, NULL);
    assert_ok(lf_s3_claim(s3, url, "sale", 10));
    assert_ok(lf_s3_claim(s3, url, "sale", 11));
    ck_assert_str_eq(s3_plain(&server, "GET", content, NULL), "second");
}
END_TEST

START_TEST(a_reset_cuts_off_a_draft)
{
    assert_ok(write_text(s3, 5, "old"));
    lf_s3_draft *draft = NULL;
    assert_ok(lf_s3_begin(s3, url, "sale", 5, &draft));
    assert_ok(lf_s3_reset(s3, url));
    assert_code(lf_s3_commit(draft), LF_ESTALE, "was reset");
    assert_content("old");
}
END_TEST

START_TEST(odd_keys_work_and_the_highest_mark_is_found_beyond_one_page)
{
    const char *const keys[] = {"z/a b+c", "z/?x=1&y#z", "z/%2F%", "z/caf\xc3\xa9 <\"'>~*",
                                "z/.../line\nbreak"};
    for (int i = 0; i < (int)(sizeof keys / sizeof *keys); i++) {
        url = url_of(keys[i]);
        assert_ok(write_text(s3, 10 + i, keys[i]));
        assert_content(keys[i]);
        int64_t highest = 0;
        assert_ok(lf_s3_highest(s3, url, &highest));
        ck_assert_int_eq(highest, 10 + i);
    }
    s3_plain(&server, "PUT", format_text("%s/empty-[1-1000]", bucket), "");
    s3_plain(&server, "PUT", path, "an ordinary object");
    int64_t highest = 0;
    assert_ok(lf_s3_highest(s3, format_text("s3://%s", bucket), &highest));
    ck_assert_int_eq(highest, 14);
}
END_TEST

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* One size ends with a part, and the other a byte later. */
START_TEST(large_content_streams_in_constant_memory)
{
    const char *original = format_text("%s/original", scratch_dir_on_disk());
    const char *copy = format_text("%s.copy", original);
    process_run(ARGV("sh", "-c", "head -c $1 /dev/urandom >\"$0\"", original,
                     format_text("%d", _i ? 48 * MIB + 1 : 16 * MIB)),
                NULL);
    const long before = peak_kib();
    const int input = open(original, O_RDONLY);
    assert_ok(lf_s3_write_fd(s3, url, "sale", 5, input));
    assert_code(lf_s3_write_fd(s3, url, "sale", 5, input), LF_EINVAL, "rewind");
    assert_ok(lf_s3_read_fd(s3, url, "sale", 5, creat(copy, 0600)));
    ck_assert_int_lt(peak_kib() - before, 32 * MIB / 1024);
    process_run(ARGV("cmp", original, copy), NULL);
    assert_ok(lf_s3_delete(s3, url, "sale", 5));
}
END_TEST

START_TEST(a_failed_upload_leaves_the_old_content_and_no_parts)
{
    assert_ok(write_text(s3, 5, "old"));
    const size_t size = 8 * MIB + 1;
    const char *zeros = harness_alloc(size);
    lf_s3_draft *draft = NULL;
    assert_ok(lf_s3_begin(s3, url, "sale", 5, &draft));
    assert_ok(lf_s3_append(draft, zeros, size));
    ck_assert_int_eq(count_in_listing("uploads=", "<Upload>"), 1);
    assert_ok(lf_s3_claim(s3, url, "sale", 9));
    assert_code(lf_s3_append(draft, zeros, size), LF_ESTALE, "seen token 9");
    assert_code(lf_s3_commit(draft), LF_ESTALE, "failed before");
    ck_assert_int_eq(count_in_listing("uploads=", "<Upload>"), 0);

    const int sparse = memfd_create("sparse", 0);
    ck_assert_int_eq(ftruncate(sparse, (INT64_C(64) << 30) + 1), 0);
    assert_code(lf_s3_write_fd(s3, url, "sale", 9, sparse), LF_ELIMIT, "64 GiB");
    assert_code(lf_s3_write_fd(s3, url, "sale", 9, -1), LF_EIO, "cannot read");
    assert_content("old");
}
END_TEST

/* ---- Lost replies ---- */

static struct proxy *proxy;

static lf_s3 *behind_a_trap(enum proxy_action action, const char *pattern, int times)
{
    proxy = proxy_start(server.port);
    proxy_set_trap(proxy, (struct proxy_trap){action, PROXY_RPC_ANY, pattern, times});
    return open_store(proxy_endpoint(proxy));
}

START_TEST(a_lost_request_or_reply_is_settled)
{
    const enum proxy_action action = _i % 2 ? PROXY_CUT_REPLY : PROXY_CUT_REQUEST;
    const int times = _i == 3 ? -1 : 1 + _i / 2;
    assert_ok(write_text(behind_a_trap(action, HEAD_PUT, times), 5, "first"));
    assert_ok(write_text(behind_a_trap(action, HEAD_PUT, times), 5, "second"));
    ck_assert_int_gt(proxy_counts(proxy).trapped, 0);
    assert_content("second");
    ck_assert_int_eq(object_count(), 2);
}
END_TEST

START_TEST(a_write_that_may_still_land_is_unknown_and_keeps_its_data)
{
    assert_ok(write_text(s3, 5, "old"));
    assert_code(write_text(behind_a_trap(PROXY_STEAL_REQUEST, HEAD_PUT, -1), 5, "new"), LF_EUNKNOWN,
                "unknown whether");
    assert_content("old");
    const char *old_data = data_path("stock");
    proxy_heal(proxy);
    WAIT_UNTIL(strcmp(data_path("stock"), old_data) != 0);
    assert_content("new");
}
END_TEST

static void *write_late(void *result)
{
    *(int *)result = write_text(open_store(proxy_endpoint(proxy)), 5, "late");
    return NULL;
}

/* The writer hears nothing until later holders have changed the head. */
START_TEST(a_write_is_settled_after_later_claims_as_far_as_the_head_remembers)
{
    const struct {
        enum proxy_action action;
        int claims;
        int code;
        const char *content;
    } cases[] = {{PROXY_DROP_REPLY, 31, 0, "late"},
                 {PROXY_DROP_REPLY, 32, LF_EUNKNOWN, "late"},
                 {PROXY_DROP_REQUEST, 31, LF_ESTALE, "old"},
                 {PROXY_DROP_REQUEST, 32, LF_EUNKNOWN, "old"}};
    assert_ok(write_text(s3, 5, "old"));
    const char *old_data = data_path("stock");
    behind_a_trap(cases[_i].action, HEAD_PUT, 1);
    pthread_t thread;
    int code = 1;
    ck_assert(!pthread_create(&thread, NULL, write_late, &code));
    WAIT_UNTIL(proxy_counts(proxy).trapped == 1);
    WAIT_UNTIL(cases[_i].action == PROXY_DROP_REQUEST || strcmp(data_path("stock"), old_data) != 0);
    for (int i = 1; i <= cases[_i].claims; i++) {
        assert_ok(lf_s3_claim(s3, url, "sale", 5 + i));
    }
    proxy_heal(proxy);
    pthread_join(thread, NULL);
    ck_assert_int_eq(code, cases[_i].code);
    assert_content(cases[_i].content);
}
END_TEST

static void *read_late(void *content)
{
    assert_ok(lf_s3_read(open_store(proxy_endpoint(proxy)), url, NULL, 0, content, NULL));
    return NULL;
}

START_TEST(a_reader_starts_again_if_the_content_is_replaced_under_it)
{
    assert_ok(write_text(s3, 5, "old"));
    behind_a_trap(PROXY_HOLD_REQUEST, ".leasefence/", 1);
    pthread_t thread;
    char *content = NULL;
    ck_assert(!pthread_create(&thread, NULL, read_late, &content));
    WAIT_UNTIL(proxy_counts(proxy).trapped == 1);
    assert_ok(write_text(s3, 5, "new"));
    proxy_heal(proxy);
    pthread_join(thread, NULL);
    ck_assert_str_eq(content, "new");
    free(content);
}
END_TEST

START_TEST(a_forked_child_cannot_use_the_handle)
{
    assert_ok(write_text(s3, 5, "parent"));
    const pid_t child = process_fork();
    if (child == 0) {
        const int code = write_text(s3, 5, "child");
        lf_s3_close(s3);
        _exit(code != LF_EFORKED);
    }
    ck_assert_int_eq(process_wait(child), 0);
    assert_content("parent");
}
END_TEST

void add_object_tests(void)
{
    TCase *tests = test_case("objects");
    tcase_add_checked_fixture(tests, start, NULL);
    tcase_add_test(tests, stored_form_1_stays_readable);
    tcase_add_test(tests, what_is_no_sound_head_is_never_overwritten);
    tcase_add_test(tests, content_that_was_changed_behind_the_guard_is_damage);
    tcase_add_test(tests, the_mark_outlives_the_content);
    tcase_add_test(tests, a_claim_deletes_abandoned_data_and_nothing_else);
    tcase_add_test(tests, a_reset_cuts_off_a_draft);
    tcase_add_test(tests, odd_keys_work_and_the_highest_mark_is_found_beyond_one_page);
    tcase_add_loop_test(tests, large_content_streams_in_constant_memory, 0, 2);
    tcase_add_test(tests, a_failed_upload_leaves_the_old_content_and_no_parts);
    tcase_add_loop_test(tests, a_lost_request_or_reply_is_settled, 0, 4);
    tcase_add_test(tests, a_write_that_may_still_land_is_unknown_and_keeps_its_data);
    tcase_add_loop_test(tests, a_write_is_settled_after_later_claims_as_far_as_the_head_remembers,
                        0, 4);
    tcase_add_test(tests, a_reader_starts_again_if_the_content_is_replaced_under_it);
    tcase_add_test(tests, a_forked_child_cannot_use_the_handle);
}
