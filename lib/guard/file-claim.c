/*
 * Claiming a file without ever waiting for another writer. Three rules make it safe:
 *
 * - A claim opens its staging directory first, and only then looks for a higher one. Of two racing
 *   claims, either the lower sees the higher, or the higher sees the lower and removes it.
 * - A staging directory is removed only once a higher one is durable, so the mark never falls.
 * - They are removed lowest first. So a claim whose listing misses a higher one, because that was
 *   being replaced by one higher still, has lost its own by then.
 */
#include "guard/file.h"
#include "guard/permissions.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RAISE_STEP "raise the mark of"

/* Keeps a staging directory from being empty, or a racing rename could replace it. */
#define PLACEHOLDER_NAME "claimed"

enum {
    ATTEMPTS_MAX = 100
};

static int refuse_stale(const struct guarded_file *file, const char *lock, int64_t token,
                        int64_t mark)
{
    lfi_guard_set_stale(file->path, lock, token, mark, "`leasefence file reset`");
    return LF_ESTALE;
}

static int check_against_mark(const struct guarded_file *file, const struct mark *mark,
                              const char *lock, int64_t token)
{
    if (strcmp(mark->lock, lock) != 0) {
        return FAIL(LF_ECONFLICT,
                    QUOTED_PATH
                    " is guarded by lock \"%s\", not by \"%s\". Take that lock, or stop "
                    "its holders and run `leasefence file reset`",
                    file->path, mark->lock, lock);
    }
    return token < mark->token ? refuse_stale(file, lock, token, mark->token) : 0;
}

/* Returns it open. It stays empty until its permissions are set, so any successor can remove it. */
static int make_directory(int at, const char *name, const struct permissions *permissions)
{
    const int fd = mkdirat(at, name, 0700) == 0 ? lfi_fs_open_directory(at, name) : -1;
    if (fd >= 0 && lfi_permissions_imitate(permissions, fd) != 0) {
        lfi_fs_close(fd);
        return -1;
    }
    return fd;
}

static int make_staging(int at, const char *name, const struct permissions *permissions)
{
    const int fd = make_directory(at, name, permissions);
    const int placeholder =
        fd < 0 ? -1 : openat(fd, PLACEHOLDER_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    lfi_fs_close(placeholder);
    lfi_fs_close(fd);
    return placeholder < 0 ? -1 : 0;
}

static int make_mark(int at, const char *name, const struct permissions *permissions,
                     const char *lock, const char *staging_name)
{
    const int fd = make_directory(at, name, permissions);
    const bool made = fd >= 0 && lfi_mark_write_record(fd, lock) == 0 &&
                      make_staging(fd, staging_name, permissions) == 0 && fsync(fd) == 0;
    lfi_fs_close(fd);
    return made ? 0 : -1;
}

/* The mark's directories are open to those who may replace the file, whatever the umask. In a
 * sticky directory that is one user: the owner of the sidecar, which must be open. */
static int choose_permissions(const struct guarded_file *file, struct permissions *out)
{
    struct stat sidecar;
    if (lfi_permissions_read(file->parent, out) != 0 || fstat(file->sidecar, &sidecar) != 0) {
        return -1;
    }
    mode_t mode = lfi_permissions_mode(out) | S_IRWXU;
    if (mode & S_ISVTX) {
        mode &= ~(mode_t)(S_ISVTX | S_IWGRP | S_IWOTH);
        out->owner = sidecar.st_uid == 0 ? out->owner : sidecar.st_uid;
    }
    lfi_permissions_set_mode(out, mode);
    return 0;
}

/* Drafts the token's staging directory, within a whole mark if there is none yet, and renames it
 * into place. So nobody sees a part, and of two lock names that race only one wins. */
static int publish(struct guarded_file *file, const char *lock, int64_t token,
                   const char *staging_name)
{
    struct permissions permissions;
    char draft[SHORT_NAME_SIZE];
    if (choose_permissions(file, &permissions) != 0 || lfi_temporary_name(token, draft) != 0) {
        return step_failed(file, RAISE_STEP);
    }
    if (file->mark >= 0) {
        /* The directory's permissions may have changed. Only the mark's owner and root can follow
         * that, so a failure here is none of the claim. */
        lfi_permissions_imitate(&permissions, file->sidecar);
        lfi_permissions_imitate(&permissions, file->mark);
    }
    const bool published =
        file->mark < 0 ? make_mark(file->sidecar, draft, &permissions, lock, staging_name) == 0 &&
                             renameat(file->sidecar, draft, file->sidecar, MARK_NAME) == 0
                       : make_staging(file->sidecar, draft, &permissions) == 0 &&
                             renameat(file->sidecar, draft, file->mark, staging_name) == 0;
    if (!published) {
        lfi_fs_discard(file->sidecar, draft);
        return step_failed(file, RAISE_STEP);
    }
    return 0;
}

/* Harmless at any time: a sidecar that holds a mark or a draft stays. */
static void remove_empty_sidecar(const struct guarded_file *file)
{
    unlinkat(file->parent, file->sidecar_name, AT_REMOVEDIR);
}

/* In a sticky directory such as /tmp, a stranger who made the sidecar could swap the content. */
static int check_sidecar_owner(struct guarded_file *file)
{
    struct stat parent;
    struct stat sidecar;
    struct stat target;
    if (fstat(file->parent, &parent) != 0 || fstat(file->sidecar, &sidecar) != 0) {
        return step_failed(file, RAISE_STEP);
    }
    if (!(parent.st_mode & S_ISVTX) || sidecar.st_uid == geteuid() ||
        sidecar.st_uid == parent.st_uid ||
        (fstatat(file->parent, file->name, &target, 0) == 0 && sidecar.st_uid == target.st_uid)) {
        return 0;
    }
    errno = EPERM;
    return step_failed(file, "trust another user's mark, in a sticky directory, for");
}

static int prepare_sidecar(struct guarded_file *file)
{
    lfi_file_close_mark(file);
    if (mkdirat(file->parent, file->sidecar_name, 0700) != 0 && errno != EEXIST) {
        return step_failed(file, RAISE_STEP);
    }
    file->sidecar = lfi_fs_open_directory(file->parent, file->sidecar_name);
    const int status =
        file->sidecar < 0 ? step_failed(file, RAISE_STEP) : check_sidecar_owner(file);
    if (status != 0) {
        return status;
    }
    struct permissions permissions;
    if (choose_permissions(file, &permissions) != 0 ||
        lfi_permissions_imitate(&permissions, file->sidecar) != 0) {
        if (errno != EPERM) {
            return step_failed(file, RAISE_STEP);
        }
        /* Another user's. If it is empty, its maker may have stalled before opening it up. */
        remove_empty_sidecar(file);
    }
    return 0;
}

static int open_staging(struct guarded_file *file, const char *lock, int64_t token)
{
    char name[SHORT_NAME_SIZE];
    lfi_staging_name(token, name);
    struct mark mark;
    int status = lfi_mark_read(file, &mark);
    if (status == LF_ENOTFOUND) {
        status = prepare_sidecar(file);
        if (status == 0) {
            status = publish(file, lock, token, name);
        }
        if (status == 0) {
            status = lfi_mark_read(file, &mark);
        }
    }
    if (status == 0) {
        status = check_sidecar_owner(file);
    }
    if (status == 0) {
        status = check_against_mark(file, &mark, lock, token);
    }
    if (status == 0 && token > mark.token) {
        status = publish(file, lock, token, name);
    }
    if (status == 0) {
        file->staging = lfi_fs_open_directory(file->mark, name);
    }
    /* LF_ENOTFOUND here means a reset since the mark was published; errno is ENOENT. */
    return status == LF_ENOTFOUND || (status == 0 && file->staging < 0)
               ? step_failed(file, RAISE_STEP)
               : status;
}

static bool may_be_a_race(int cause)
{
    return cause == ENOENT || cause == ESTALE || cause == EEXIST || cause == ENOTEMPTY ||
           cause == EACCES;
}

/* One that holds an open file is left for a later claim. Its maker is refused all the same. */
static int remove_lower_draft(int sidecar, const char *name, void *user)
{
    const int64_t token = lfi_temporary_token(name);
    const bool is_lower = token >= 0 && token < *(const int64_t *)user;
    return is_lower && lfi_fs_remove(sidecar, name) != 0 && errno != EBUSY ? -1 : 0;
}

static int move_entry(int from, const char *name, void *to)
{
    return renameat(from, name, *(const int *)to, name) == 0 || errno == ENOENT ? 0 : -1;
}

/* Where an open file cannot be removed, a frozen writer's draft would keep its staging directory
 * alive. It can still be moved, into a draft of token 0. */
static int remove_staging(const struct guarded_file *file, int64_t token)
{
    char name[SHORT_NAME_SIZE];
    lfi_staging_name(token, name);
    const int status = lfi_fs_remove(file->mark, name);
    if (status == 0 || errno != EBUSY) {
        return status;
    }
    char draft_name[SHORT_NAME_SIZE];
    struct permissions permissions;
    if (choose_permissions(file, &permissions) != 0 || lfi_temporary_name(0, draft_name) != 0) {
        return -1;
    }
    int draft = make_directory(file->sidecar, draft_name, &permissions);
    const int staging = lfi_fs_open_directory(file->mark, name);
    if (draft >= 0 && staging >= 0) {
        lfi_fs_list(staging, move_entry, &draft); /* the removal below shows whether it worked */
    }
    lfi_fs_close(staging);
    lfi_fs_close(draft);
    return lfi_fs_remove(file->mark, name);
}

/* Removes all that is below `token`, whose staging directory has been seen to exist. *highest is
 * the mark afterwards. */
static int remove_lower_tokens(struct guarded_file *file, int64_t token, int64_t *highest)
{
    if (fsync(file->mark) != 0) {
        return step_failed(file, RAISE_STEP);
    }
    for (;;) {
        struct token_range range;
        const int status = lfi_mark_tokens(file, &range);
        if (status != 0) {
            return status;
        }
        if (range.lowest == 0 || range.lowest >= token) {
            *highest = range.highest;
            break;
        }
        if (remove_staging(file, range.lowest) != 0) {
            return step_failed(file, "shut out the earlier writers of");
        }
    }
    return lfi_fs_list(file->sidecar, remove_lower_draft, &token) == 0
               ? 0
               : step_failed(file, "shut out the earlier writers of");
}

int lfi_claim(struct guarded_file *file, const char *lock, int64_t token)
{
    int status = 0;
    for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
        status = open_staging(file, lock, token);
        if (status != LF_EIO) {
            break;
        }
        remove_empty_sidecar(file);
        if (!may_be_a_race(file->cause)) {
            break;
        }
    }
    /* An equal token removes and syncs too: the claim that raised the mark may have died. */
    int64_t highest = 0;
    if (status == 0) {
        file->failed_step = NULL; /* of an attempt that lost a race */
        status = remove_lower_tokens(file, token, &highest);
    }
    if (status != 0) {
        return status;
    }
    if (highest > token) {
        const int64_t mark = highest;
        remove_lower_tokens(file, mark, &highest); /* only to take our directory away again */
        return refuse_stale(file, lock, token, mark);
    }
    if (highest < token) {
        return lfi_claim_explain_loss(file, lock, token);
    }
    /* The parent comes last: what a predecessor renamed in must be durable before it is read. */
    return fsync(file->sidecar) == 0 && fsync(file->parent) == 0 ? 0
                                                                 : step_failed(file, RAISE_STEP);
}

int lfi_claim_explain_loss(struct guarded_file *file, const char *lock, int64_t token)
{
    struct mark mark;
    int status = lfi_mark_read(file, &mark);
    if (status == 0) {
        status = check_against_mark(file, &mark, lock, token);
    }
    if (status != 0 && status != LF_ENOTFOUND) {
        return status;
    }
    return FAIL(LF_ESTALE,
                "the mark of " QUOTED_PATH " was reset while token %" PRId64
                " of lock \"%s\" was using it",
                file->path, token, lock);
}
