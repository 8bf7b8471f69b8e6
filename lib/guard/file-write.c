/* Replacing a guarded file: a draft is begun, filled, and then committed or aborted. */
#include "guard/attributes.h"
#include "guard/file.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    CHUNK_SIZE = 128 * 1024
};

struct lf_file_draft {
    struct guarded_file file;
    char lock[LF_NAME_MAX + 1];
    int64_t token;
    char name[SHORT_NAME_SIZE]; /* in the staging directory; empty while there is nothing there */
    int fd;
    pid_t creator;
    off_t size;
    int append_error; /* the errno of a failed append, or 0 */
    bool replaces;    /* there is a file, or was one, and `old` is what it had */
    struct attributes old;
    char path[];
};

/* Removes what is left of the draft and frees it. Returns the call's result. */
static int finish(lf_file_draft *draft, int status)
{
    lfi_fs_close(draft->fd);
    if (draft->name[0] && draft->creator == getpid()) {
        unlinkat(draft->file.staging, draft->name, 0);
    }
    status = lfi_file_close(&draft->file, status);
    lfi_attributes_clear(&draft->old);
    free(draft);
    return status;
}

/* For a step in the staging directory, which a later claim may have removed. */
static int staging_failed(lf_file_draft *draft, const char *step, int cause)
{
    return cause == ENOENT || cause == ESTALE
               ? lfi_claim_explain_loss(&draft->file, draft->lock, draft->token)
               : lfi_guard_fail_io(draft->path, step, cause);
}

static int read_old_attributes(lf_file_draft *draft)
{
    const int status =
        lfi_attributes_read(draft->file.parent, draft->file.name, draft->path, &draft->old);
    draft->replaces = draft->replaces || status == 0;
    return status == LF_ENOTFOUND ? 0 : status;
}

/* Tries the attributes on a nameless file, so that a refusal comes before the mark has changed and
 * the content is made. Without nameless files, the refusal comes at the commit. */
static int try_old_attributes(const lf_file_draft *draft)
{
    const int fd = openat(draft->file.parent, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    const int status = fd < 0 ? 0 : lfi_attributes_apply(&draft->old, fd, draft->path);
    lfi_fs_close(fd);
    return status;
}

/* A new file must inherit from its own directory. The staging directory stands in for that, unless
 * it differs: a user outside a group cannot give a directory the set-group-id bit, for example. */
static int create_draft(lf_file_draft *draft)
{
    const int parent = draft->file.parent;
    const int staging = draft->file.staging;
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    const mode_t mode = draft->replaces ? 0600 : 0666;
    if (lfi_temporary_name(draft->token, draft->name) != 0) {
        return -1;
    }
    if (lfi_permissions_inherited_alike(parent, staging)) {
        draft->fd = openat(staging, draft->name, flags, mode);
        return draft->fd < 0 ? -1 : 0;
    }
    char hidden[SHORT_NAME_SIZE + sizeof ".leasefence-"];
    snprintf(hidden, sizeof hidden, ".leasefence-%s", draft->name);
    draft->fd = openat(parent, hidden, flags, mode);
    if (draft->fd >= 0 && renameat(parent, hidden, staging, draft->name) == 0) {
        return 0;
    }
    lfi_fs_discard(parent, hidden);
    return -1;
}

int lf_file_begin(const char *path, const char *lock, int64_t token, lf_file_draft **out)
{
    if (!out) {
        return FAIL(LF_EINVAL, "lf_file_begin needs a place for the draft");
    }
    path = path ? path : "";
    const size_t path_size = strlen(path) + 1;
    lf_file_draft *draft = calloc(1, sizeof *draft + path_size);
    if (!draft) {
        return FAIL(LF_ENOMEM, "no memory for a draft of " QUOTED_PATH, path);
    }
    memcpy(draft->path, path, path_size);
    draft->token = token;
    draft->fd = -1;
    draft->creator = getpid();
    int status = lfi_file_locate_for_claim(&draft->file, draft->path, lock, token);
    if (status == 0) {
        memcpy(draft->lock, lock, strlen(lock) + 1);
        status = read_old_attributes(draft);
    }
    if (status == 0 && draft->replaces) {
        status = try_old_attributes(draft);
    }
    if (status == 0) {
        status = lfi_claim(&draft->file, lock, token);
    }
    if (status == 0 && create_draft(draft) != 0) {
        status = staging_failed(draft, "write", errno);
    }
    if (status != 0) {
        return finish(draft, status);
    }
    *out = draft;
    return 0;
}

static int check_content(const void *data, size_t size)
{
    return data || !size ? 0 : FAIL(LF_EINVAL, "the content is NULL, but its size is %zu", size);
}

int lf_file_append(lf_file_draft *draft, const void *data, size_t size)
{
    if (!draft) {
        return FAIL(LF_EINVAL, "the draft is NULL");
    }
    if (check_content(data, size) != 0) {
        draft->append_error = EINVAL;
        return LF_EINVAL;
    }
    /* The look at the name spares the rest of the work once a later claim has removed the draft. */
    if (!draft->append_error &&
        (fstatat(draft->file.staging, draft->name, &(struct stat){0}, 0) != 0 ||
         lfi_fs_write(draft->fd, data, size, draft->size) != 0)) {
        draft->append_error = errno;
    }
    if (draft->append_error) {
        return lfi_file_word_failure(&draft->file,
                                     staging_failed(draft, "write", draft->append_error));
    }
    draft->size += (off_t)size;
    return 0;
}

static int publish(lf_file_draft *draft)
{
    const struct guarded_file *file = &draft->file;
    if (draft->append_error) {
        return staging_failed(draft, "write", draft->append_error);
    }
    /* Read again, since a chmod while the content was being made must not be undone. */
    int status = read_old_attributes(draft);
    if (status == 0 && draft->replaces) {
        status = lfi_attributes_apply(&draft->old, draft->fd, draft->path);
    }
    if (status != 0) {
        return status;
    }
    if (fsync(draft->fd) != 0) {
        return staging_failed(draft, "write", errno);
    }
    if (renameat(file->staging, draft->name, file->parent, file->name) != 0) {
        return errno == EBUSY ? lfi_file_refuse_mount_point(file)
                              : staging_failed(draft, "replace", errno);
    }
    draft->name[0] = '\0';
    if (fsync(file->parent) != 0) {
        lfi_guard_fail_io(draft->path, "sync the directory of", errno);
        return FAIL(LF_EUNKNOWN, "%s; the new content is in place, but a crash may undo it",
                    lfi_error_text());
    }
    return 0;
}

int lf_file_commit(lf_file_draft *draft)
{
    return draft ? finish(draft, publish(draft)) : FAIL(LF_EINVAL, "the draft is NULL");
}

void lf_file_abort(lf_file_draft *draft)
{
    if (draft) {
        finish(draft, 0);
    }
}

int lf_file_write(const char *path, const char *lock, int64_t token, const void *data, size_t size)
{
    lf_file_draft *draft = NULL;
    int status = check_content(data, size);
    if (status == 0) {
        status = lf_file_begin(path, lock, token, &draft);
    }
    if (!draft) {
        return status;
    }
    status = lf_file_append(draft, data, size);
    return status == 0 ? lf_file_commit(draft) : finish(draft, status);
}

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

static int append_input(lf_file_draft *draft, int input)
{
    char *chunk = malloc(CHUNK_SIZE);
    int status = chunk ? 0 : lfi_guard_fail_io(draft->path, "write", ENOMEM);
    for (ssize_t size; status == 0 && (size = read_input(input, chunk)) != 0;) {
        status = size < 0 ? lfi_guard_fail_io(draft->path, "read the new content of", errno)
                          : lf_file_append(draft, chunk, (size_t)size);
    }
    free(chunk);
    return status;
}

int lf_file_write_fd(const char *path, const char *lock, int64_t token, int input)
{
    /* Checked now, before one of our own descriptors can take its number. */
    if (fcntl(input, F_GETFD) < 0) {
        return FAIL(LF_EINVAL, "the input, descriptor %d, is not open", input);
    }
    lf_file_draft *draft = NULL;
    int status = lfi_guard_check_input(input);
    if (status == 0) {
        status = lf_file_begin(path, lock, token, &draft);
    }
    if (!draft) {
        return status;
    }
    status = append_input(draft, input);
    return status == 0 ? lf_file_commit(draft) : finish(draft, status);
}
