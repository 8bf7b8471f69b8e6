#include "guard/fs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACL_ATTRIBUTE "system.posix_acl_access"

enum {
    REMOVE_DEPTH_MAX = 8,
    REMOVE_ROUNDS_MAX = 10000
};

void lfi_fs_close(int fd)
{
    const int saved_errno = errno;
    if (fd >= 0) {
        close(fd);
    }
    errno = saved_errno;
}

int lfi_fs_open_directory(int at, const char *name)
{
    return openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int lfi_fs_write(int fd, const void *data, size_t size, off_t offset)
{
    for (size_t done = 0; done < size;) {
        const ssize_t count =
            pwrite(fd, (const char *)data + done, size - done, offset + (off_t)done);
        if (count >= 0) {
            done += (size_t)count;
        } else if (errno != EINTR) {
            return -1;
        }
    }
    return 0;
}

int lfi_fs_list(int directory, int (*visit)(int directory, const char *name, void *user),
                void *user)
{
    const int fd = lfi_fs_open_directory(directory, ".");
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        lfi_fs_close(fd);
        return -1;
    }
    int status = 0;
    while (status == 0) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            status = errno ? -1 : 0;
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            status = visit(directory, entry->d_name, user);
        }
    }
    const int saved_errno = errno;
    closedir(listing);
    errno = saved_errno;
    return status;
}

static int remove_entry(int at, const char *name, void *user)
{
    int depth = *(const int *)user + 1;
    for (int round = 0; round < REMOVE_ROUNDS_MAX; round++) {
        /* rmdir comes first: another user's new directory is empty, but may be closed to us. */
        if (unlinkat(at, name, AT_REMOVEDIR) == 0 ||
            (errno == ENOTDIR && unlinkat(at, name, 0) == 0) || errno == ENOENT) {
            return 0;
        }
        if ((errno != ENOTEMPTY && errno != EEXIST) || depth > REMOVE_DEPTH_MAX) {
            return -1;
        }
        const int directory = lfi_fs_open_directory(at, name);
        const int status = directory < 0 ? -1 : lfi_fs_list(directory, remove_entry, &depth);
        lfi_fs_close(directory);
        if (status != 0 && errno != ENOENT) {
            return -1;
        }
    }
    errno = EBUSY;
    return -1;
}

int lfi_fs_remove(int at, const char *name)
{
    int depth = 0;
    return remove_entry(at, name, &depth);
}

void lfi_fs_discard(int at, const char *name)
{
    const int saved_errno = errno;
    lfi_fs_remove(at, name);
    errno = saved_errno;
}

static bool means_no_acl(int cause)
{
    return cause == ENODATA || cause == EOPNOTSUPP;
}

static int fill_permissions(struct permissions *out, const struct stat *file, ssize_t acl_size)
{
    out->owner = file->st_uid;
    out->group = file->st_gid;
    out->mode = file->st_mode & ALLPERMS;
    out->acl_size = acl_size < 0 ? 0 : (size_t)acl_size;
    return acl_size >= 0 || means_no_acl(errno) ? 0 : -1;
}

int lfi_permissions_of_path(const char *path, struct permissions *out)
{
    struct stat file;
    if (stat(path, &file) != 0) {
        return -1;
    }
    return fill_permissions(out, &file, getxattr(path, ACL_ATTRIBUTE, out->acl, sizeof out->acl));
}

int lfi_permissions_of_fd(int fd, struct permissions *out)
{
    struct stat file;
    if (fstat(fd, &file) != 0) {
        return -1;
    }
    return fill_permissions(out, &file, fgetxattr(fd, ACL_ATTRIBUTE, out->acl, sizeof out->acl));
}

/* A set-id bit is dropped with its id, or it would hand out the writer's rights. */
static int give_away(int fd, uid_t owner, gid_t group, mode_t set_id, mode_t *mode)
{
    if (fchown(fd, owner, group) == 0) {
        return 0;
    }
    *mode &= ~set_id;
    return errno == EPERM || errno == EINVAL ? 0 : -1; /* EINVAL: outside our user namespace */
}

int lfi_permissions_apply(const struct permissions *permissions, int fd)
{
    mode_t mode = permissions->mode;
    if (give_away(fd, (uid_t)-1, permissions->group, S_ISGID, &mode) != 0 ||
        give_away(fd, permissions->owner, (gid_t)-1, S_ISUID, &mode) != 0) {
        return -1;
    }
    /* With an ACL the group bits are its mask, so the mode alone would grant too much. */
    const int status = permissions->acl_size ? fsetxattr(fd, ACL_ATTRIBUTE, permissions->acl,
                                                         permissions->acl_size, 0)
                                             : fremovexattr(fd, ACL_ATTRIBUTE);
    return status == 0 || means_no_acl(errno) ? fchmod(fd, mode) : -1;
}
