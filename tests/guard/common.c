#include "common.h"

#include <fts.h>
#include <glob.h>
#include <grp.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *scratch;

void move_to_disk(void)
{
    scratch = scratch_dir_on_disk();
}

void enter_new_directory(void)
{
    static int count;
    if (!scratch) {
        scratch = scratch_dir();
    }
    const char *path = format_text("%s/%d-%d", scratch, getpid(), count++);
    ck_assert(mkdir(path, 0755) == 0 && chdir(path) == 0);
}

static bool is_local(const char *directory)
{
    const char *probe = format_text("%s/probe", directory);
    unsetenv("LEASEFENCE_SINGLE_HOST");
    const bool local = lf_file_claim(probe, LOCK, 1) != LF_EINVAL;
    setenv("LEASEFENCE_SINGLE_HOST", "true", 1);
    lf_file_reset(probe);
    return local;
}

bool on_local_file_system(void)
{
    static int known = -1;
    if (known < 0) {
        known = is_local(scratch);
    }
    return known;
}

bool has_local_file_system(const char *what)
{
    const bool local = is_local(scratch ? scratch : scratch_dir());
    if (!local) {
        harness_skip("%s, which needs a local file system in /dev/shm or $TMPDIR", what);
    }
    return local;
}

static int by_name(const FTSENT **left, const FTSENT **right)
{
    return strcmp((*left)->fts_name, (*right)->fts_name);
}

const char *tree(void)
{
    char here[] = ".";
    FTS *walk = fts_open((char *[]){here, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    ck_assert_ptr_nonnull(walk);
    const char *paths = "";
    for (const FTSENT *entry = fts_read(walk); entry; entry = fts_read(walk)) {
        const bool put_aside = strstr(entry->fts_path, "leasefence/tmp-") ||
                               strstr(entry->fts_path, "/.fuse_hidden") ||
                               strstr(entry->fts_path, "/.nfs");
        if (entry->fts_level > 0 && entry->fts_info != FTS_DP &&
            (!put_aside || on_local_file_system())) {
            paths = format_text("%s%s ", paths, entry->fts_path + strlen("./"));
        }
    }
    fts_close(walk);
    return paths;
}

const char *tidy_tree(int64_t token)
{
    const char *staging = format_text(".data.leasefence/v1/%" PRId64, token);
    return format_text(".data.leasefence .data.leasefence/v1 %s %s/claimed "
                       ".data.leasefence/v1/lock data ",
                       staging, staging);
}

struct stat stat_of(const char *path)
{
    struct stat file = {0};
    ck_assert_msg(lstat(path, &file) == 0, "%s is missing", path);
    return file;
}

const char *repeated(char letter, size_t count)
{
    return memset(harness_alloc(count + 1), letter, count);
}

int count_descriptors(void)
{
    const int count = count_paths("/proc/self/fd/*");
    ck_assert_int_gt(count, 0);
    return count;
}

int count_paths(const char *pattern)
{
    glob_t found;
    const int count = glob(pattern, GLOB_NOSORT, NULL, &found) == 0 ? (int)found.gl_pathc : 0;
    globfree(&found);
    return count;
}

int write_text(const char *path, int64_t token, const char *text)
{
    return lf_file_write(path, LOCK, token, text, strlen(text));
}

int64_t file_mark(const char *path)
{
    int64_t token = 0;
    const int status = lf_file_mark(path, &token, NULL);
    ck_assert_msg(status == 0 || status == LF_ENOTFOUND, "%s", lf_guard_last_error());
    return token;
}

lf_gate *open_gate(void)
{
    lf_gate *gate = NULL;
    ck_assert_ok(lf_gate_open("gate", &gate));
    return gate;
}

int64_t gate_mark(lf_gate *gate, const char *lock)
{
    int64_t token = 0;
    const int status = lf_gate_mark(gate, lock, &token);
    if (status != 0) {
        ck_assert_int_eq(status, LF_ENOTFOUND);
    }
    return token;
}

int pass_through(lf_gate *gate, const char *lock, int64_t token)
{
    lf_gate_pass *pass = NULL;
    const int status = lf_gate_enter(gate, lock, token, -1, &pass);
    lf_gate_leave(pass);
    return status;
}

void become(uid_t user)
{
    if (setgroups(1, &(gid_t){SHARED_GROUP}) != 0 || setgid(user) != 0 || setuid(user) != 0) {
        harness_fail("cannot become user %u", user);
    }
}

bool can_unshare(const char *option)
{
    int status = 0;
    process_run(ARGV("unshare", option, "true"), &status);
    if (status != 0) {
        harness_skip("what needs unshare %s, which is not permitted here", option);
    }
    return status == 0;
}

TCase *root_test_case(const char *name)
{
    if (geteuid() != 0) {
        printf("the case \"%s\" runs only for root\n", name);
        return NULL;
    }
    return test_case(name);
}
