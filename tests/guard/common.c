#include "common.h"

#include <fts.h>
#include <glob.h>
#include <grp.h>
#include <inttypes.h>
#include <stdio.h>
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
    const char *path = format_text("%s/%d", scratch, count++);
    ck_assert(mkdir(path, 0755) == 0 && chdir(path) == 0);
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
        if (entry->fts_level > 0 && entry->fts_info != FTS_DP) {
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
    glob_t found;
    ck_assert_int_eq(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found), 0);
    const int count = (int)found.gl_pathc;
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

TCase *root_test_case(const char *name)
{
    if (geteuid() != 0) {
        printf("the case \"%s\" switches users, so it runs only for root\n", name);
        return NULL;
    }
    return test_case(name);
}
