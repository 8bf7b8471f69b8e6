/* The file guard's public calls, apart from those that write. */
#include "guard/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int lf_file_claim(const char *path, const char *lock, int64_t token)
{
    struct guarded_file file;
    int status = lfi_file_locate_for_claim(&file, path, lock, token);
    if (status == 0) {
        status = lfi_claim(&file, lock, token);
    }
    return lfi_file_close(&file, status);
}

static int open_content(struct guarded_file *file, int *out)
{
    /* O_NONBLOCK means nothing to a regular file, but a FIFO may have taken its place. */
    const int fd =
        openat(file->parent, file->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0) {
        return errno == ENOENT ? FAIL(LF_ENOTFOUND, QUOTED_PATH " does not exist", file->path)
                               : step_failed(file, "read");
    }
    const int status = lfi_guard_check_regular(fd, file->path);
    if (status == 0) {
        *out = fd;
    } else {
        lfi_fs_close(fd);
    }
    return status;
}

int lf_file_open(const char *path, const char *lock, int64_t token, int *fd)
{
    if (!fd) {
        return FAIL(LF_EINVAL, "lf_file_open needs a place for the descriptor");
    }
    struct guarded_file file;
    int status = lfi_file_locate_for_claim(&file, path, lock, token);
    if (status == 0) {
        status = lfi_claim(&file, lock, token);
    }
    if (status == 0) {
        status = open_content(&file, fd);
    }
    return lfi_file_close(&file, status);
}

/* Reads to the end, whatever size the file system reports. NULL and errno on failure. */
static char *read_whole(int fd, size_t *size)
{
    char *data = NULL;
    size_t room = 0;
    for (*size = 0;;) {
        if (*size == room) {
            room = room ? 2 * room : BUFSIZ;
            char *larger = realloc(data, room);
            if (!larger) {
                break;
            }
            data = larger;
        }
        const ssize_t count = read(fd, data + *size, room - *size);
        if (count == 0) {
            data[*size] = '\0';
            return data;
        }
        if (count > 0) {
            *size += (size_t)count;
        } else if (errno != EINTR) {
            break;
        }
    }
    const int cause = errno;
    free(data);
    errno = cause;
    return NULL;
}

int lf_file_read(const char *path, const char *lock, int64_t token, char **data, size_t *size)
{
    if (!data) {
        return FAIL(LF_EINVAL, "lf_file_read needs a place for the content");
    }
    int fd = -1;
    const int status = lf_file_open(path, lock, token, &fd);
    if (status != 0) {
        return status;
    }
    size_t content_size = 0;
    char *content = read_whole(fd, &content_size);
    lfi_fs_close(fd);
    if (!content) {
        return lfi_guard_fail_io(path, "read", errno);
    }
    *data = content;
    if (size) {
        *size = content_size;
    }
    return 0;
}

int lf_file_mark(const char *path, int64_t *token, char **lock)
{
    struct guarded_file file;
    struct mark mark;
    int status = lfi_file_locate(&file, path);
    if (status == 0) {
        status = lfi_mark_read(&file, &mark);
    }
    if (status == LF_ENOTFOUND) {
        lfi_error_set(QUOTED_PATH " has no mark: nobody has claimed it", path);
    }
    if (status == 0 && lock) {
        char *copy = strdup(mark.lock);
        if (copy) {
            *lock = copy;
        } else {
            status = step_failed(&file, "read the mark of");
        }
    }
    if (status == 0 && token) {
        *token = mark.token;
    }
    return lfi_file_close(&file, status);
}

/* The mark goes in one step, so that a crash leaves no part of it. As a draft of token 0, what
 * remains is removed by any claim. An overlay cannot rename a directory of a lower layer (EXDEV),
 * so there the caller removes the mark piece by piece. */
static int retire_mark(struct guarded_file *file)
{
    char draft[SHORT_NAME_SIZE];
    file->sidecar = lfi_fs_open_directory(file->parent, file->sidecar_name);
    if (file->sidecar >= 0 && lfi_temporary_name(0, draft) == 0 &&
        renameat(file->sidecar, MARK_NAME, file->sidecar, draft) == 0) {
        return fsync(file->sidecar);
    }
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EXDEV ? 0 : -1;
}

int lf_file_reset(const char *path)
{
    struct guarded_file file;
    int status = lfi_file_locate(&file, path);
    if (status == 0 &&
        (retire_mark(&file) != 0 || lfi_fs_remove(file.parent, file.sidecar_name) != 0 ||
         fsync(file.parent) != 0)) {
        status = step_failed(&file, "reset the mark of");
    }
    return lfi_file_close(&file, status);
}
