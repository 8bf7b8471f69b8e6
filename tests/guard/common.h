/* What the guard's test programs share. */
#ifndef TESTS_GUARD_COMMON_H
#define TESTS_GUARD_COMMON_H

#include "harness/harness.h"
#include "leasefence-guard.h"

#include <sys/stat.h>

#define LOCK "jobs"

#define ck_assert_ok(call) ck_assert_msg((call) == 0, "%s: %s", #call, lf_guard_last_error())
#define ck_assert_refused(call, code, text)                                                        \
    do {                                                                                           \
        ck_assert_int_eq((call), (code));                                                          \
        ck_assert_contains(lf_guard_last_error(), (text));                                         \
    } while (0)

/* Makes a new, empty directory the current one. */
void enter_new_directory(void);

/* Later directories lie on a disk's file system, and not in memory. */
void move_to_disk(void);

/* Whether the current directory is on a file system that the guards accept by default. */
bool on_local_file_system(void);

/* False, after reporting that `what` is skipped, unless new directories are on a local one. */
bool has_local_file_system(const char *what);

/* Every path below the current directory, sorted, each followed by a space. Where a file system
 * cannot remove open files, it leaves out what the guard has to put aside for a later claim. */
const char *tree(void);

/* The tree around the file "data" when nothing but its mark is left over. */
const char *tidy_tree(int64_t token);

struct stat stat_of(const char *path);
const char *repeated(char letter, size_t count);
int count_descriptors(void);
int count_paths(const char *pattern);

/* These use LOCK. A mark of 0 is none. */
int write_text(const char *path, int64_t token, const char *text);
int64_t file_mark(const char *path);

/* The gate on the directory "gate". */
#define GATE_FILE "gate/marks"
lf_gate *open_gate(void);
int64_t gate_mark(lf_gate *gate, const char *lock);

/* Enters, waiting as long as it takes, and leaves again. */
int pass_through(lf_gate *gate, const char *lock, int64_t token);

/* For a child of root: becomes that user, with a group of the same number and SHARED_GROUP. */
#define SHARED_GROUP 60100
void become(uid_t user);

/* Whether unshare(1) works with that option. If not, it reports a skip. */
bool can_unshare(const char *option);

/* A case for tests that switch users or mount, or NULL, with a note, unless this is root. */
TCase *root_test_case(const char *name);

#endif
