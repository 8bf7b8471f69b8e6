/* From a caller's path to the directory and the name that it stands for. */
#include "guard/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIDECAR_SUFFIX ".leasefence"

#ifndef STATX_ATTR_MOUNT_ROOT
#define STATX_ATTR_MOUNT_ROOT 0x2000
#endif

enum {
    LINKS_MAX = 40,
    WHOLE_NAME_MAX = NAME_MAX - sizeof SIDECAR_SUFFIX,
    SHORTENED_NAME = 200
};

static void name_sidecar(struct guarded_file *file)
{
    const size_t size = strlen(file->name);
    if (size <= WHOLE_NAME_MAX) {
        snprintf(file->sidecar_name, sizeof file->sidecar_name, ".%.*s" SIDECAR_SUFFIX,
                 WHOLE_NAME_MAX, file->name);
        return;
    }
    /* Some file systems refuse a name that ends in part of a UTF-8 character. */
    int kept = SHORTENED_NAME;
    while (kept > 0 && (file->name[kept] & 0xc0) == 0x80) {
        kept--;
    }
    snprintf(file->sidecar_name, sizeof file->sidecar_name, ".%.*s" SIDECAR_SUFFIX "-%016" PRIx64,
             kept, file->name, lfi_guard_checksum(file->name, size));
}

/* Opens the directory of `path`, relative to the one before, and notes the name. Cuts `path`. */
static int walk(struct guarded_file *file, char *path)
{
    char *slash = strrchr(path, '/');
    char *name = slash ? slash + 1 : path;
    if (!*name) {
        return FAIL(LF_EINVAL, QUOTED_PATH " names a directory, not a file", file->path);
    }
    if (strlen(name) > NAME_MAX) {
        errno = ENAMETOOLONG;
        return step_failed(file, "look up");
    }
    memcpy(file->name, name, strlen(name) + 1);
    *name = '\0';
    const int parent = openat(file->parent < 0 ? AT_FDCWD : file->parent, slash ? path : ".",
                              O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    lfi_fs_close(file->parent);
    file->parent = parent;
    return parent < 0 ? step_failed(file, "open the directory of") : 0;
}

int lfi_file_locate(struct guarded_file *file, const char *path)
{
    *file =
        (struct guarded_file){.path = path, .parent = -1, .sidecar = -1, .mark = -1, .staging = -1};
    if (!path || !*path) {
        return FAIL(LF_EINVAL, "the file's path is empty");
    }
    /* The kernel follows the links first, so that its protections apply. */
    struct stat target;
    if (stat(path, &target) != 0) {
        if (errno != ENOENT) {
            return step_failed(file, "look up");
        }
    } else if (!S_ISREG(target.st_mode)) {
        return FAIL(LF_EINVAL, QUOTED_PATH " is not a regular file", path);
    }

    char next[PATH_MAX];
    snprintf(next, sizeof next, "%s", path);
    for (int links = 0; links <= LINKS_MAX; links++) {
        const int status = walk(file, next);
        if (status != 0) {
            return status;
        }
        const ssize_t size = readlinkat(file->parent, file->name, next, sizeof next - 1);
        if (size < 0) {
            name_sidecar(file);
            return errno == EINVAL || errno == ENOENT ? 0 : step_failed(file, "look up");
        }
        next[size] = '\0';
    }
    errno = ELOOP;
    return step_failed(file, "look up");
}

int lfi_file_refuse_mount_point(const struct guarded_file *file)
{
    return FAIL(LF_EINVAL,
                QUOTED_PATH
                " is a mount point, such as a bind-mounted file. It cannot be replaced, "
                "and its mark is not here: mount its directory instead",
                file->path);
}

/* Linux says so from 5.8 on. Before that, the rename of a write finds out. */
static bool is_mount_point(const struct guarded_file *file)
{
    struct statx target;
    return statx(file->parent, file->name, AT_SYMLINK_NOFOLLOW, 0, &target) == 0 &&
           (target.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

int lfi_file_locate_for_claim(struct guarded_file *file, const char *path, const char *lock,
                              int64_t token)
{
    int status = lfi_file_locate(file, path);
    if (lfi_guard_check(lock, token) != 0) {
        return LF_EINVAL;
    }
    if (status == 0) {
        status = lfi_guard_check_file_system(file->parent, path);
    }
    return status == 0 && is_mount_point(file) ? lfi_file_refuse_mount_point(file) : status;
}

void lfi_file_close_mark(struct guarded_file *file)
{
    lfi_fs_close(file->staging);
    lfi_fs_close(file->mark);
    lfi_fs_close(file->sidecar);
    file->staging = file->mark = file->sidecar = -1;
}

int lfi_file_word_failure(struct guarded_file *file, int status)
{
    const char *step = file->failed_step;
    file->failed_step = NULL;
    return status == LF_EIO && step ? lfi_guard_fail_io(file->path, step, file->cause) : status;
}

int lfi_file_close(struct guarded_file *file, int status)
{
    lfi_file_close_mark(file);
    lfi_fs_close(file->parent);
    return lfi_file_word_failure(file, status);
}
