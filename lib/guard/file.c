/* The file guard's public calls. */
#include "guard/file.h"

#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    CHUNK_SIZE = 128 * 1024
};

struct content {
    int input; /* -1 if the content is `data` */
    const void *data;
    size_t size;
};

static ssize_t read_input(int input, char *chunk)
{
    for (;;) {
        const ssize_t size = read(input, chunk, CHUNK_SIZE);
        if (size >= 0 || (errno != EINTR && errno != EAGAIN)) {
            return size;
        }
        struct pollfd readable = {.fd = input, .events = POLLIN};
        if (poll(&readable, 1, -1) < 0 && errno != EINTR) {
            return -1;
        }
    }
}

static bool is_unlinked(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 && file.st_nlink == 0;
}

/* Stops early once a successor has removed the draft, whose rename is then bound to fail. */
static int stream(struct site *site, int input, int draft)
{
    char *chunk = malloc(CHUNK_SIZE);
    int status = chunk ? 0 : site_failed(site, "write");
    for (off_t offset = 0; status == 0 && !is_unlinked(draft);) {
        const ssize_t size = read_input(input, chunk);
        if (size == 0) {
            break;
        }
        if (size < 0) {
            status = site_failed(site, "read the new content of");
        } else if (lfi_fs_write(draft, chunk, (size_t)size, offset) != 0) {
            status = site_failed(site, "write");
        }
        offset += size;
    }
    free(chunk);
    return status;
}

static int write_draft(struct site *site, const char *name, const struct content *content)
{
    struct permissions old;
    const bool exists = lfi_permissions_of_path(site->path, &old) == 0;
    if (!exists && errno != ENOENT) {
        return site_failed(site, "read the permissions of");
    }
    const int fd =
        openat(site->staging, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666);
    if (fd < 0) {
        return site_failed(site, "write");
    }
    int status = 0;
    if (content->input >= 0) {
        status = stream(site, content->input, fd);
    } else if (lfi_fs_write(fd, content->data, content->size, 0) != 0) {
        status = site_failed(site, "write");
    }
    if (status == 0 && exists && lfi_permissions_apply(&old, fd) != 0) {
        status = site_failed(site, "keep the permissions of");
    }
    if (status == 0 && fsync(fd) != 0) {
        status = site_failed(site, "write");
    }
    lfi_fs_close(fd);
    return status;
}

static int replace(struct site *site, const char *lock, int64_t token,
                   const struct content *content)
{
    char name[SHORT_NAME_SIZE];
    if (lfi_draft_name(token, name) != 0) {
        return site_failed(site, "write");
    }
    int status = write_draft(site, name, content);
    if (status == 0 && renameat(site->staging, name, site->parent, site->name) != 0) {
        status = site_failed(site, "replace");
    }
    if (status != 0) {
        unlinkat(site->staging, name, 0);
        return site->cause == ENOENT ? lfi_claim_explain_loss(site, lock, token) : status;
    }
    if (fsync(site->parent) != 0) {
        lfi_guard_fail_io(site->path, "sync the directory of", errno);
        return FAIL(LF_EUNKNOWN, "%s; the new content is in place, but a crash may undo it",
                    lfi_error_text());
    }
    return 0;
}

static int claim_and_write(const char *path, const char *lock, int64_t token,
                           const struct content *content)
{
    int status = lfi_guard_check(lock, token);
    if (status != 0) {
        return status;
    }
    struct site site;
    status = lfi_site_open(&site, path);
    if (status == 0) {
        status = lfi_claim(&site, lock, token);
    }
    if (status == 0 && content) {
        status = replace(&site, lock, token, content);
    }
    return lfi_site_close(&site, status);
}

int lf_file_claim(const char *path, const char *lock, int64_t token)
{
    return claim_and_write(path, lock, token, NULL);
}

int lf_file_write(const char *path, const char *lock, int64_t token, const void *data, size_t size)
{
    if (!data && size) {
        return FAIL(LF_EINVAL, "the content is NULL, but its size is %zu", size);
    }
    return claim_and_write(path, lock, token, &(struct content){-1, data, size});
}

int lf_file_write_fd(const char *path, const char *lock, int64_t token, int input)
{
    /* Checked now, before one of our own descriptors can take its number. */
    if (fcntl(input, F_GETFD) < 0) {
        return FAIL(LF_EINVAL, "the input, descriptor %d, is not open", input);
    }
    return claim_and_write(path, lock, token, &(struct content){.input = input});
}

int lf_file_mark(const char *path, int64_t *token, char **lock)
{
    struct site site;
    struct mark mark;
    int status = lfi_site_open(&site, path);
    if (status == 0) {
        status = lfi_mark_read(&site, &mark);
    }
    if (status == LF_ENOTFOUND) {
        lfi_error_set(QUOTED_PATH " has no mark: nobody has claimed it", path);
    }
    if (status == 0 && lock) {
        char *copy = strdup(mark.lock);
        if (copy) {
            *lock = copy;
        } else {
            status = site_failed(&site, "read the mark of");
        }
    }
    if (status == 0 && token) {
        *token = mark.token;
    }
    return lfi_site_close(&site, status);
}

/* The mark goes in one step, so that a crash leaves no part of it. As a draft of token 0, what
 * remains is swept away by any claim. */
static int retire_mark(struct site *site)
{
    char draft[SHORT_NAME_SIZE];
    site->home = lfi_fs_open_directory(site->parent, site->home_name);
    if (site->home >= 0 && lfi_draft_name(0, draft) == 0 &&
        renameat(site->home, MARK_NAME, site->home, draft) == 0) {
        return fsync(site->home);
    }
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : -1;
}

int lf_file_reset(const char *path)
{
    struct site site;
    int status = lfi_site_open(&site, path);
    if (status == 0 &&
        (retire_mark(&site) != 0 || lfi_fs_remove(site.parent, site.home_name) != 0 ||
         fsync(site.parent) != 0)) {
        status = site_failed(&site, "reset the mark of");
    }
    return lfi_site_close(&site, status);
}
