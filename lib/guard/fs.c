#include "guard/fs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    PROC_PATH_SIZE = 48,
    REMOVE_DEPTH_MAX = 8,
    REMOVE_ROUNDS_MAX = 10000,
    OPEN_FILE_ROUNDS_MAX = 10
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

/* What the removal of one directory's entries has come across. */
struct removal {
    int depth;
    int open_files;
};

/* NFS and FUSE cannot remove a file that is open. They give it such a name until it is closed. */
static bool stands_for_open_file(const char *name)
{
    return strncmp(name, ".nfs", strlen(".nfs")) == 0 ||
           strncmp(name, ".fuse_hidden", strlen(".fuse_hidden")) == 0;
}

static int remove_entry(int at, const char *name, void *user)
{
    struct removal *outer = user;
    struct removal inner = {.depth = outer->depth + 1};
    outer->open_files += stands_for_open_file(name);
    for (int round = 0; round < REMOVE_ROUNDS_MAX && inner.open_files < OPEN_FILE_ROUNDS_MAX;
         round++) {
        /* rmdir comes first: another user's new directory is empty, but may be closed to us. */
        if (unlinkat(at, name, AT_REMOVEDIR) == 0 ||
            (errno == ENOTDIR && unlinkat(at, name, 0) == 0) || errno == ENOENT) {
            return 0;
        }
        if ((errno != ENOTEMPTY && errno != EEXIST) || inner.depth > REMOVE_DEPTH_MAX) {
            return -1;
        }
        const int directory = lfi_fs_open_directory(at, name);
        const int status = directory < 0 ? -1 : lfi_fs_list(directory, remove_entry, &inner);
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
    return remove_entry(at, name, &(struct removal){0});
}

void lfi_fs_discard(int at, const char *name)
{
    const int saved_errno = errno;
    lfi_fs_remove(at, name);
    errno = saved_errno;
}

bool lfi_fs_is_unsupported(int cause)
{
    return cause == EOPNOTSUPP || cause == ENOSYS;
}

static const char *proc_path(int fd, char path[PROC_PATH_SIZE])
{
    snprintf(path, PROC_PATH_SIZE, "/proc/thread-self/fd/%d", fd);
    return path;
}

ssize_t lfi_fs_get_attribute(int fd, const char *name, void *value, size_t room)
{
    char path[PROC_PATH_SIZE];
    const ssize_t size = fgetxattr(fd, name, value, room);
    return size < 0 && errno == EBADF ? getxattr(proc_path(fd, path), name, value, room) : size;
}

ssize_t lfi_fs_list_attributes(int fd, char *names, size_t room)
{
    char path[PROC_PATH_SIZE];
    const ssize_t size = flistxattr(fd, names, room);
    return size < 0 && errno == EBADF ? listxattr(proc_path(fd, path), names, room) : size;
}
