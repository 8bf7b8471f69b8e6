/* The guards on unusual file systems: real mounts, and answers that local.mk has us stand in for.
 */
#include "common.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/vfs.h>
#include <unistd.h>

static struct {
    uint32_t magic; /* 0 for the real one */
    bool counts_no_links;
    int chown_error;
    int attribute_error;
} pretended;

int __real_fstatfs64(int fd, struct statfs64 *out);
int __wrap_fstatfs64(int fd, struct statfs64 *out);
int __wrap_fstatfs64(int fd, struct statfs64 *out)
{
    const int status = __real_fstatfs64(fd, out);
    if (pretended.magic) {
        out->f_type = (int32_t)pretended.magic; /* negative for some, as on a 32-bit system */
    }
    return status;
}

static int count_links(int status, struct stat64 *out)
{
    if (pretended.counts_no_links) {
        out->st_nlink = 0;
    }
    return status;
}

int __real_fstat64(int fd, struct stat64 *out);
int __wrap_fstat64(int fd, struct stat64 *out);
int __wrap_fstat64(int fd, struct stat64 *out)
{
    return count_links(__real_fstat64(fd, out), out);
}

int __real_fstatat64(int at, const char *name, struct stat64 *out, int flags);
int __wrap_fstatat64(int at, const char *name, struct stat64 *out, int flags);
int __wrap_fstatat64(int at, const char *name, struct stat64 *out, int flags)
{
    return count_links(__real_fstatat64(at, name, out, flags), out);
}

int __real_fchown(int fd, uid_t owner, gid_t group);
int __wrap_fchown(int fd, uid_t owner, gid_t group);
int __wrap_fchown(int fd, uid_t owner, gid_t group)
{
    errno = pretended.chown_error;
    return errno ? -1 : __real_fchown(fd, owner, group);
}

int __real_fsetxattr(int fd, const char *name, const void *value, size_t size, int flags);
int __wrap_fsetxattr(int fd, const char *name, const void *value, size_t size, int flags);
int __wrap_fsetxattr(int fd, const char *name, const void *value, size_t size, int flags)
{
    errno = pretended.attribute_error;
    return errno ? -1 : __real_fsetxattr(fd, name, value, size, flags);
}

static const struct {
    uint32_t magic;
    const char *name;
} unsafe[] = {{0x6969, "on NFS"},     {0x517b, "on SMB"},     {0xff534d42, "on SMB"},
              {0xfe534d42, "on SMB"}, {0x01021997, "on 9p"},  {0x65735546, "on FUSE"},
              {0x6b414653, "on AFS"}, {0x73757245, "on Coda"}};

START_TEST(an_unsafe_file_system_is_refused_by_name_unless_there_is_one_host)
{
    lf_gate *gate = NULL;
    int fd = -1;
    file_set_text("data", "old");
    pretended.magic = unsafe[_i].magic;
    unsetenv("LEASEFENCE_SINGLE_HOST");
    ck_assert_refused(lf_file_claim("data", LOCK, 5), LF_EINVAL, unsafe[_i].name);
    ck_assert_refused(lf_file_open("data", LOCK, 5, &fd), LF_EINVAL, unsafe[_i].name);
    ck_assert_refused(lf_gate_open("gate", &gate), LF_EINVAL, unsafe[_i].name);
    setenv("LEASEFENCE_SINGLE_HOST", "false", 1);
    ck_assert_refused(write_text("data", 5, "x"), LF_EINVAL, "LEASEFENCE_SINGLE_HOST=true");
    ck_assert_str_eq(tree(), "data ");

    setenv("LEASEFENCE_SINGLE_HOST", "true", 1);
    ck_assert_ok(write_text("data", 5, "x"));
    lf_gate_close(open_gate());
    unsetenv("LEASEFENCE_SINGLE_HOST");
    ck_assert_int_eq(file_mark("data"), 5);
    ck_assert_ok(lf_file_reset("data"));
    pretended.magic = 0xef53; /* ext4 */
    ck_assert_ok(write_text("data", 5, "x"));
}
END_TEST

START_TEST(a_link_count_of_zero_loses_no_content)
{
    file_set_text("input", "whole");
    pretended.counts_no_links = true;
    ck_assert_ok(lf_file_write_fd("data", LOCK, 5, open("input", O_RDONLY)));
    ck_assert_str_eq(file_text("data"), "whole");
}
END_TEST

START_TEST(a_file_system_without_owners_or_acls_gives_nobody_more)
{
    file_set_text("data", "old");
    ck_assert(chown(".", 60101, SHARED_GROUP) == 0 && chmod(".", 0775) == 0);
    ck_assert(chown("data", 60101, SHARED_GROUP) == 0 && chmod("data", 0664) == 0);
    pretended.chown_error = pretended.attribute_error = _i ? ENOSYS : EOPNOTSUPP;
    ck_assert_ok(write_text("data", 5, "x"));
    ck_assert_int_eq(stat_of("data").st_mode & ALLPERMS, 0644);
    ck_assert_int_eq(stat_of(".data.leasefence/v1/5").st_mode & ALLPERMS, 0755);

    ck_assert(chown("data", 60101, 0) == 0 && chmod("data", 0600) == 0);
    ck_assert_refused(write_text("data", 5, "y"), LF_EIO, "cannot keep the owner");
    ck_assert_str_eq(file_text("data"), "x");
}
END_TEST

/* The mounts end with the test's process. */
static void enter_mount_namespace(void)
{
    ck_assert(unshare(CLONE_NEWNS) == 0 && mount("", "/", "", MS_REC | MS_PRIVATE, NULL) == 0);
    enter_new_directory();
    ck_assert_int_eq(mount("scratch", ".", "tmpfs", 0, NULL), 0);
    char *here = getcwd(NULL, 0);
    ck_assert(here && chdir(here) == 0);
    free(here);
}

START_TEST(a_bind_mounted_file_is_refused_but_its_directory_shares_the_mark)
{
    ck_assert(mkdir("real", 0755) == 0 && mkdir("view", 0755) == 0);
    ck_assert_ok(write_text("real/data", 7, "old"));
    file_set_text("data", "");
    ck_assert_int_eq(mount("real/data", "data", "", MS_BIND, NULL), 0);
    ck_assert_refused(lf_file_claim("data", LOCK, 5), LF_EINVAL, "bind-mounted");
    ck_assert_refused(write_text("data", 9, "x"), LF_EINVAL, "mount its directory");
    ck_assert_int_ne(access(".data.leasefence", F_OK), 0);

    ck_assert_int_eq(mount("real", "view", "", MS_BIND, NULL), 0);
    ck_assert_int_eq(write_text("view/data", 5, "late"), LF_ESTALE);
    ck_assert_ok(write_text("view/data", 9, "new"));
}
END_TEST

/* Ends in an overlay whose lower layer has the file and a mark of 5. */
static void enter_overlay(void)
{
    process_run(ARGV("mkdir", "lower", "upper", "work", "merged"), NULL);
    ck_assert_ok(write_text("lower/data", 5, "old"));
    ck_assert_int_eq(mount("overlay", "merged", "overlay", 0,
                           "lowerdir=lower,upperdir=upper,workdir=work,redirect_dir=off"),
                     0);
    ck_assert_int_eq(chdir("merged"), 0);
}

START_TEST(a_mark_in_a_lower_layer_can_be_reset)
{
    enter_overlay();
    ck_assert_ok(lf_file_reset("data"));
    ck_assert_str_eq(tree(), "data ");
    ck_assert_ok(write_text("data", 2, "new"));
    ck_assert_str_eq(tree(), tidy_tree(2));
}
END_TEST

START_TEST(a_mark_in_a_lower_layer_fences)
{
    enter_overlay();
    lf_file_draft *draft = NULL;
    ck_assert_int_eq(write_text("data", 4, "late"), LF_ESTALE);
    ck_assert_ok(lf_file_begin("data", LOCK, 5, &draft));
    ck_assert_ok(write_text("data", 7, "new"));
    ck_assert_int_eq(lf_file_commit(draft), LF_ESTALE);
    ck_assert_str_eq(file_text("data"), "new");
    ck_assert_str_eq(tree(), tidy_tree(7));
}
END_TEST

int main(void)
{
    TCase *tests = test_case("pretended");
    tcase_add_checked_fixture(tests, enter_new_directory, NULL);
    tcase_add_loop_test(tests, an_unsafe_file_system_is_refused_by_name_unless_there_is_one_host, 0,
                        sizeof unsafe / sizeof *unsafe);
    tcase_add_test(tests, a_link_count_of_zero_loses_no_content);
    tests = root_test_case("owners");
    if (tests) {
        tcase_add_checked_fixture(tests, enter_new_directory, NULL);
        tcase_add_loop_test(tests, a_file_system_without_owners_or_acls_gives_nobody_more, 0, 2);
    }
    tests = root_test_case("mounts");
    if (tests && can_unshare("--mount")) {
        tcase_add_checked_fixture(tests, enter_mount_namespace, NULL);
        tcase_add_test(tests, a_bind_mounted_file_is_refused_but_its_directory_shares_the_mark);
        tcase_add_test(tests, a_mark_in_a_lower_layer_can_be_reset);
        tcase_add_test(tests, a_mark_in_a_lower_layer_fences);
    }
    return test_run();
}
