/* Modes, owners and ACLs, of the file and of its mark. */
#include "common.h"
#include "stepper.h"

#include <errno.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACCESS_ACL "system.posix_acl_access"

enum {
    FIRST_USER = 60101,
    SECOND_USER = 60102
};

/* user::rwx user:FIRST_USER:rwx user:SECOND_USER:rwx group::--- mask::rwx other::--- */
static const char acl[] = "\2\0\0\0"
                          "\1\0\7\0\xff\xff\xff\xff"
                          "\2\0\7\0\xc5\xea\0\0"
                          "\2\0\7\0\xc6\xea\0\0"
                          "\4\0\0\0\xff\xff\xff\xff"
                          "\x10\0\7\0\xff\xff\xff\xff"
                          "\x20\0\0\0\xff\xff\xff\xff";

static mode_t mode_of(const char *path)
{
    return stat_of(path).st_mode & ALLPERMS;
}

static int write_token(const void *token)
{
    umask(077);
    return write_text("data", *(const int *)token, "x");
}

static const mode_t modes[] = {0600, 0664, 0444, 0755, 04755, 0};

START_TEST(the_mode_is_kept_whatever_the_umask)
{
    file_set_text("data", "old");
    ck_assert_int_eq(chmod("data", modes[_i]), 0);
    ck_assert_ok(write_token(&(int){5}));
    ck_assert_int_eq(mode_of("data"), modes[_i]);
}
END_TEST

START_TEST(a_new_file_follows_the_umask_and_its_mark_the_directory)
{
    ck_assert_int_eq(chmod(".", 0775), 0);
    umask(027);
    ck_assert_ok(write_text("data", 5, "x"));
    ck_assert_int_eq(mode_of("data"), 0640);
    ck_assert_int_eq(mode_of(".data.leasefence"), 0775);
    ck_assert_int_eq(mode_of(".data.leasefence/v1"), 0775);
    ck_assert_int_eq(mode_of(".data.leasefence/v1/5"), 0775);
}
END_TEST

START_TEST(a_mark_in_a_sticky_directory_is_closed_to_others)
{
    ck_assert_int_eq(chmod(".", 01777), 0);
    ck_assert_ok(write_text("data", 5, "x"));
    ck_assert_int_eq(mode_of(".data.leasefence"), 0755);
    ck_assert_int_eq(mode_of(".data.leasefence/v1/5"), 0755);
}
END_TEST

START_TEST(an_acl_is_kept_and_none_is_gained)
{
    file_set_text("data", "old");
    file_set_text("plain", "old");
    ck_assert_int_eq(setxattr("data", ACCESS_ACL, acl, sizeof acl - 1, 0), 0);
    ck_assert_int_eq(setxattr(".", "system.posix_acl_default", acl, sizeof acl - 1, 0), 0);
    ck_assert_ok(write_text("data", 5, "x"));
    ck_assert_ok(write_text("plain", 5, "x"));
    char kept[sizeof acl];
    ck_assert_int_eq(getxattr("data", ACCESS_ACL, kept, sizeof kept), sizeof acl - 1);
    ck_assert_mem_eq(kept, acl, sizeof acl - 1);
    ck_assert(getxattr("plain", ACCESS_ACL, kept, sizeof kept) < 0 && errno == ENODATA);
}
END_TEST

START_TEST(root_leaves_the_file_and_the_mark_to_their_owner)
{
    file_set_text("data", "old");
    ck_assert(chown(".", FIRST_USER, FIRST_USER) == 0 && chown("data", FIRST_USER, 7) == 0);
    ck_assert_ok(write_token(&(int){5}));
    ck_assert_int_eq(stat_of("data").st_uid, FIRST_USER);
    ck_assert_int_eq(stat_of("data").st_gid, 7);
    ck_assert_int_eq(run_as(FIRST_USER, write_token, &(int){9}), 0);
}
END_TEST

START_TEST(another_user_keeps_the_group_and_drops_set_user_id)
{
    file_set_text("data", "old");
    ck_assert(chown(".", 0, SHARED_GROUP) == 0 && chmod(".", 0770) == 0);
    ck_assert(chown("data", FIRST_USER, SHARED_GROUP) == 0 && chmod("data", 04770) == 0);
    ck_assert_int_eq(run_as(SECOND_USER, write_token, &(int){5}), 0);
    ck_assert_int_eq(stat_of("data").st_gid, SHARED_GROUP);
    ck_assert_int_eq(mode_of("data"), 0770);
}
END_TEST

START_TEST(users_may_share_a_directory_by_acl)
{
    ck_assert_int_eq(setxattr(".", ACCESS_ACL, acl, sizeof acl - 1, 0), 0);
    ck_assert_int_eq(run_as(FIRST_USER, write_token, &(int){5}), 0);
    ck_assert_int_eq(run_as(SECOND_USER, write_token, &(int){9}), 0);
    ck_assert_int_eq(run_as(FIRST_USER, write_token, &(int){5}), LF_ESTALE);
}
END_TEST

START_TEST(a_user_without_write_access_changes_nothing)
{
    ck_assert_int_eq(run_as(FIRST_USER, write_token, &(int){5}), LF_EIO);
    ck_assert_str_eq(tree(), "");
    ck_assert_ok(write_token(&(int){5}));
    ck_assert_int_eq(run_as(FIRST_USER, write_token, &(int){9}), LF_EIO);
    ck_assert_str_eq(tree(), tidy_tree(5));
}
END_TEST

START_TEST(a_strangers_mark_in_a_sticky_directory_is_not_trusted)
{
    ck_assert_int_eq(chmod(".", 01777), 0);
    ck_assert_int_eq(run_as(FIRST_USER, write_token, &(int){5}), 0);
    ck_assert_ok(write_text("data", 6, "the mark is that of the file's owner"));
    ck_assert_int_eq(chown("data", 0, 0), 0);
    ck_assert_refused(write_text("data", 9, "x"), LF_EIO, "another user's mark");
}
END_TEST

int main(void)
{
    TCase *tests = test_case("modes");
    tcase_add_checked_fixture(tests, enter_new_directory, NULL);
    tcase_add_loop_test(tests, the_mode_is_kept_whatever_the_umask, 0,
                        sizeof modes / sizeof *modes);
    tcase_add_test(tests, a_new_file_follows_the_umask_and_its_mark_the_directory);
    tcase_add_test(tests, a_mark_in_a_sticky_directory_is_closed_to_others);
    tcase_add_test(tests, an_acl_is_kept_and_none_is_gained);
    tests = root_test_case("users");
    if (tests) {
        tcase_add_checked_fixture(tests, enter_new_directory, NULL);
        tcase_add_test(tests, root_leaves_the_file_and_the_mark_to_their_owner);
        tcase_add_test(tests, another_user_keeps_the_group_and_drops_set_user_id);
        tcase_add_test(tests, users_may_share_a_directory_by_acl);
        tcase_add_test(tests, a_user_without_write_access_changes_nothing);
        tcase_add_test(tests, a_strangers_mark_in_a_sticky_directory_is_not_trusted);
    }
    return test_run();
}
