/* Modes, owners and ACLs, of the file and of its mark. */
#include "common.h"
#include "stepper.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACCESS_ACL "system.posix_acl_access"

enum {
    FIRST_USER = 60101,
    SECOND_USER = 60102,
    OUTSIDER = 60103,
    FOREIGN_GROUP = 60200 /* no writer is in it */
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

static void shell(const char *script)
{
    process_run(ARGV("sh", "-ec", script), NULL);
}

/* What the kernel lets that user do, who is in that one group: "r" or "-", then "w" or "-". */
static const char *access_of(uid_t user, gid_t group, const char *path)
{
    const pid_t child = process_fork();
    if (child == 0) {
        if (setgroups(0, NULL) != 0 || setgid(group) != 0 || setuid(user) != 0) {
            harness_fail("cannot become user %u", user);
        }
        _exit(4 + 2 * (access(path, R_OK) == 0) + (access(path, W_OK) == 0));
    }
    const int status = process_wait(child);
    ck_assert_int_ge(status, 4);
    return format_text("%c%c", status & 2 ? 'r' : '-', status & 1 ? 'w' : '-');
}

static int count_up(const void *token)
{
    char *old = NULL;
    umask(027);
    int status = lf_file_read("data", LOCK, *(const int *)token, &old, NULL);
    if (status == 0 || status == LF_ENOTFOUND) {
        status = write_text("data", *(const int *)token, format_text("%sx", old ? old : ""));
    }
    free(old);
    return status;
}

static int is_refused_for(const void *cause)
{
    return write_text("data", 9, "x") == LF_EIO && strstr(lf_guard_last_error(), cause) ? 0 : -1;
}

static const char *attribute_of(const char *name)
{
    char value[64] = "";
    return getxattr("data", name, value, sizeof value - 1) < 0 ? "(none)"
                                                               : format_text("%s", value);
}

START_TEST(extended_attributes_and_flags_are_kept)
{
    file_set_text("data", "old");
    ck_assert_int_eq(setxattr("data", "user.origin", "here", 4, 0), 0);
    ck_assert_int_eq(setxattr("data", "user.empty", "", 0, 0), 0);
    shell("chattr +d data; chmod 0444 data");
    ck_assert_ok(write_text("data", 5, "x"));
    ck_assert_str_eq(attribute_of("user.origin"), "here");
    ck_assert_str_eq(attribute_of("user.empty"), "");
    shell("lsattr data | grep -q '^[^ ]*d'");
}
END_TEST

START_TEST(a_chmod_during_a_draft_is_kept_and_the_draft_is_private)
{
    file_set_text("data", "old");
    lf_file_draft *draft = NULL;
    ck_assert_ok(lf_file_begin("data", LOCK, 5, &draft));
    shell("test $(stat -c %a .data.leasefence/v1/5/tmp-*) = 600; chmod 0640 data");
    ck_assert_ok(lf_file_commit(draft));
    ck_assert_int_eq(mode_of("data"), 0640);

    ck_assert_ok(lf_file_begin("data", LOCK, 5, &draft));
    ck_assert_int_eq(unlink("data"), 0);
    ck_assert_ok(lf_file_commit(draft));
    ck_assert_int_eq(mode_of("data"), 0640);
}
END_TEST

START_TEST(the_mark_and_new_files_follow_a_change_of_the_directory)
{
    ck_assert_int_eq(chmod(".", 0777), 0);
    ck_assert_ok(lf_file_claim("data", LOCK, 5));
    shell("chmod 0750 .; setfacl -d -m u:60101:r,o::- .");
    ck_assert_ok(write_text("data", 7, "x"));
    ck_assert_int_eq(mode_of(".data.leasefence"), 0750);
    ck_assert_int_eq(mode_of(".data.leasefence/v1"), 0750);
    ck_assert_int_eq(mode_of(".data.leasefence/v1/7"), 0750);
    ck_assert_str_eq(tree(), tidy_tree(7));
    shell("touch plain; test \"$(getfacl -c data)\" = \"$(getfacl -c plain)\"");
}
END_TEST

START_TEST(a_label_is_kept_or_the_write_is_refused)
{
    static const char capability[20] = "\0\0\0\2\0\4"; /* version 2, CAP_NET_BIND_SERVICE */
    shell("echo old >data; chown 60101:60101 . data");
    ck_assert_int_eq(setxattr("data", "security.label", "secret", 6, 0), 0);
    ck_assert_int_eq(run_as(FIRST_USER, is_refused_for, "\"security.label\""), 0);
    ck_assert_str_eq(tree(), "data ");
    ck_assert_int_eq(setxattr("data", "security.capability", capability, sizeof capability, 0), 0);
    ck_assert_ok(write_text("data", 5, "x"));
    ck_assert_str_eq(attribute_of("security.label"), "secret");
    ck_assert_int_eq(getxattr("data", "security.capability", NULL, 0), sizeof capability);
}
END_TEST

static const char *const group_decides[] = {"chmod 0640 data", "chmod 0660 data", "chmod 0604 data",
                                            "chmod 0640 data; setfacl -m u:60102:r data",
                                            "chmod 0640 data; chown 60102 data"};

START_TEST(a_group_that_decides_who_reads_is_not_replaced)
{
    shell("echo old >data; chown 60101:60200 . data");
    shell(group_decides[_i]);
    ck_assert_int_eq(run_as(FIRST_USER, is_refused_for, "cannot keep the group"), 0);
    ck_assert_str_eq(file_text("data"), "old\n");
    ck_assert_str_eq(tree(), "data ");
}
END_TEST

static const mode_t same_readers[] = {0600, 0644, 0664, 0666};

START_TEST(another_group_is_replaced_without_gain_or_loss)
{
    shell("echo old >data; chown 60101:60200 . data");
    ck_assert_int_eq(chmod("data", same_readers[_i]), 0);
    const char *of_old_group = access_of(OUTSIDER, FOREIGN_GROUP, "data");
    const char *of_writers_group = access_of(OUTSIDER, FIRST_USER, "data");
    ck_assert_int_eq(run_as(FIRST_USER, write_token, &(int){5}), 0);
    ck_assert_int_eq(mode_of("data"), same_readers[_i]);
    ck_assert_str_eq(access_of(OUTSIDER, FOREIGN_GROUP, "data"), of_old_group);
    ck_assert_str_eq(access_of(OUTSIDER, FIRST_USER, "data"), of_writers_group);
}
END_TEST

START_TEST(a_directory_passes_on_a_group_that_the_writer_is_not_in)
{
    shell("chown 60101:60200 .; chmod 2750 .");
    for (int token = 5; token <= 6; token++) {
        ck_assert_int_eq(run_as(FIRST_USER, count_up, &token), 0);
        ck_assert_int_eq(stat_of("data").st_gid, FOREIGN_GROUP);
        ck_assert_int_eq(mode_of("data"), 0640);
        ck_assert_str_eq(tree(), tidy_tree(token));
    }
}
END_TEST

/* Both users are in the group 60100, and in one of their own. */
static const char *const shared_directories[] = {
    "chgrp 60100 .; chmod 2770 .",
    "chgrp 60100 .; chmod 0775 .; touch data; chgrp 60100 data; chmod 0660 data",
    "chmod 0750 .; setfacl -m u:60101:rwx,u:60102:rwx,d:u:60101:rwx,d:u:60102:rwx .",
    "chown 60101:60102 .; chmod 2770 .",
    "chown 60101:60102 .; chmod 0775 .; touch data; chmod 0644 data",
};

START_TEST(users_who_share_a_directory_succeed_each_other)
{
    shell(shared_directories[_i]);
    for (int token = 1; token <= 5; token++) {
        ck_assert_int_eq(run_as(token % 2 ? FIRST_USER : SECOND_USER, count_up, &token), 0);
        ck_assert_int_eq(access_of(OUTSIDER, FIRST_USER, "data")[1], '-');
        ck_assert_int_eq(
            access_of(OUTSIDER, FIRST_USER, format_text(".data.leasefence/v1/%d", token))[1], '-');
    }
    ck_assert_str_eq(file_text("data"), "xxxxx");
}
END_TEST

START_TEST(a_former_owner_still_reads)
{
    shell("echo old >data; chown 60101:60100 . data; chmod 0775 .");
    ck_assert_int_eq(chmod("data", _i ? 0640 : 0600), 0);
    ck_assert_int_eq(run_as(SECOND_USER, write_token, &(int){5}), 0);
    ck_assert_str_eq(access_of(FIRST_USER, FIRST_USER, "data"), "r-");
    ck_assert_str_eq(access_of(OUTSIDER, SHARED_GROUP, "data"), _i ? "r-" : "--");
}
END_TEST

START_TEST(an_owner_who_is_known_to_be_in_the_group_needs_no_acl)
{
    const struct passwd *user = getpwnam("nobody");
    ck_assert_ptr_nonnull(user);
    shell(format_text("chown :%u .; chmod 2777 .; touch data; chown %u data; chmod 0660 data",
                      user->pw_gid, user->pw_uid));
    ck_assert_int_eq(run_as(FIRST_USER, write_token, &(int){5}), 0);
    ck_assert_str_eq(attribute_of(ACCESS_ACL), "(none)");
    ck_assert_str_eq(access_of(user->pw_uid, user->pw_gid, "data"), "rw");
}
END_TEST

START_TEST(an_unreadable_file_is_not_taken_for_a_missing_one)
{
    shell("echo old >data; chown 60101:60101 . data; chmod 0200 data");
    ck_assert_int_eq(run_as(FIRST_USER, count_up, &(int){5}), LF_EIO);
    ck_assert_int_eq(run_as(FIRST_USER, write_token, &(int){5}), 0);
    ck_assert_int_eq(mode_of("data"), 0200);
    ck_assert_int_eq(setxattr("data", "user.origin", "here", 4, 0), 0);
    ck_assert_int_eq(run_as(FIRST_USER, is_refused_for, "\"user.origin\""), 0);
}
END_TEST

/* Runs the task as root of a user namespace. As in a container, it also has a "nobody", whose id
 * is the one that all unmapped users and groups appear to have. */
static int run_in_user_namespace(int (*task)(const void *argument), const void *argument)
{
    const pid_t child = process_fork();
    if (child == 0) {
        if (unshare(CLONE_NEWUSER) != 0) {
            harness_fail("cannot make a user namespace: %s", strerror(errno));
        }
        WAIT_UNTIL(*file_text("/proc/self/gid_map"));
        _exit(-task(argument));
    }
    WAIT_UNTIL(!*file_text(format_text("/proc/%d/uid_map", child)));
    file_set_text(format_text("/proc/%d/uid_map", child), "0 0 1\n65534 60300 1\n");
    file_set_text(format_text("/proc/%d/gid_map", child), "0 0 1\n65534 60300 1\n");
    return -process_wait(child);
}

static const char *const unmapped_acls[] = {
    "setfacl -m u:60101:rwx .",
    "setfacl -m u:60101:rwx,d:u:60101:rwx .",
    "chmod 0777 .; setfacl -m u:60103:r-x .",
    "chmod 0777 .; setfacl -m g:60200:r-x .",
    "chown 60101:60101 .; setfacl -m u:0:rwx .",
};

START_TEST(an_acl_that_names_unmapped_users_stops_no_write)
{
    shell(unmapped_acls[_i]);
    for (int token = 1; token <= 2; token++) {
        ck_assert_int_eq(run_in_user_namespace(count_up, &token), 0);
    }
    ck_assert_str_eq(file_text("data"), "xx");
    static const char *const parts[] = {".data.leasefence", ".data.leasefence/v1",
                                        ".data.leasefence/v1/2"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        ck_assert_int_eq(access_of(OUTSIDER, FOREIGN_GROUP, parts[i])[1], '-');
        ck_assert(_i == 3 || access_of(OUTSIDER, 0, parts[i])[1] == '-');
    }
    /* With a default ACL, the user outside can succeed the one inside. */
    ck_assert(_i != 1 || run_as(FIRST_USER, count_up, &(int){3}) == 0);
}
END_TEST

static const struct {
    const char *setup;
    const char *refusal;
} unmapped_readers[] = {
    {"chmod 0600 data; setfacl -m u:60101:r data", "cannot keep the ACL"},
    {"chmod 0640 data; chgrp 60200 data", "cannot keep the group"},
    {"chmod 0640 data; chown 60101 data", "cannot keep the owner"},
};

START_TEST(a_reader_whom_the_namespace_cannot_name_is_not_dropped)
{
    file_set_text("data", "old");
    shell(unmapped_readers[_i].setup);
    ck_assert_int_eq(run_in_user_namespace(is_refused_for, unmapped_readers[_i].refusal), 0);
    ck_assert_str_eq(tree(), "data ");
}
END_TEST

START_TEST(the_namespaces_own_nobody_keeps_a_file)
{
    shell("echo old >data; chown 60300 data; chmod 0600 data");
    ck_assert_int_eq(run_in_user_namespace(write_token, &(int){5}), 0);
    ck_assert_int_eq(stat_of("data").st_uid, 60300);
}
END_TEST

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static TCase *in_new_directories(TCase *tests)
{
    if (tests) {
        tcase_add_checked_fixture(tests, enter_new_directory, NULL);
    }
    return tests;
}

static void add_tests_of_users(TCase *tests)
{
    tcase_add_test(tests, root_leaves_the_file_and_the_mark_to_their_owner);
    tcase_add_test(tests, another_user_keeps_the_group_and_drops_set_user_id);
    tcase_add_test(tests, users_may_share_a_directory_by_acl);
    tcase_add_test(tests, a_user_without_write_access_changes_nothing);
    tcase_add_test(tests, a_strangers_mark_in_a_sticky_directory_is_not_trusted);
    tcase_add_test(tests, a_label_is_kept_or_the_write_is_refused);
    tcase_add_loop_test(tests, a_group_that_decides_who_reads_is_not_replaced, 0,
                        COUNT(group_decides));
    tcase_add_loop_test(tests, another_group_is_replaced_without_gain_or_loss, 0,
                        COUNT(same_readers));
    tcase_add_test(tests, a_directory_passes_on_a_group_that_the_writer_is_not_in);
    tcase_add_loop_test(tests, users_who_share_a_directory_succeed_each_other, 0,
                        COUNT(shared_directories));
    tcase_add_loop_test(tests, a_former_owner_still_reads, 0, 2);
    tcase_add_test(tests, an_owner_who_is_known_to_be_in_the_group_needs_no_acl);
    tcase_add_test(tests, an_unreadable_file_is_not_taken_for_a_missing_one);
    if (can_unshare("--user")) {
        tcase_add_loop_test(tests, an_acl_that_names_unmapped_users_stops_no_write, 0,
                            COUNT(unmapped_acls));
        tcase_add_loop_test(tests, a_reader_whom_the_namespace_cannot_name_is_not_dropped, 0,
                            COUNT(unmapped_readers));
        tcase_add_test(tests, the_namespaces_own_nobody_keeps_a_file);
    }
}

int main(void)
{
    TCase *tests = in_new_directories(test_case("modes"));
    tcase_add_loop_test(tests, the_mode_is_kept_whatever_the_umask, 0, COUNT(modes));
    tcase_add_test(tests, a_new_file_follows_the_umask_and_its_mark_the_directory);
    tcase_add_test(tests, a_mark_in_a_sticky_directory_is_closed_to_others);
    tcase_add_test(tests, a_chmod_during_a_draft_is_kept_and_the_draft_is_private);
    /* Memory has had user attributes only since Linux 6.6, so these tests use a disk. */
    move_to_disk();
    if (!has_local_file_system("ACLs, attributes and other users")) {
        return test_run();
    }
    tcase_add_test(tests, an_acl_is_kept_and_none_is_gained);
    tcase_add_test(tests, extended_attributes_and_flags_are_kept);
    tcase_add_test(tests, the_mark_and_new_files_follow_a_change_of_the_directory);
    tests = in_new_directories(root_test_case("users"));
    if (tests) {
        add_tests_of_users(tests);
    }
    return test_run();
}
