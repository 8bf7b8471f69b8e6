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

#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RAISE_STEP "raise the mark of"

/* Keeps a staging directory from being empty, or a racing rename could replace it. */
#define ANCHOR_NAME "claimed"

enum {
    ATTEMPTS_MAX = 100
};

static int refuse_stale(const struct site *site, const char *lock, int64_t token, int64_t mark)
{
    lfi_guard_set_stale(site->path, lock, token, mark, "`leasefence file reset`");
    return LF_ESTALE;
}

static int judge(const struct site *site, const struct mark *mark, const char *lock, int64_t token)
{
    if (strcmp(mark->lock, lock) != 0) {
        return FAIL(LF_ECONFLICT,
                    QUOTED_PATH
                    " is guarded by lock \"%s\", not by \"%s\". Take that lock, or stop "
                    "its holders and run `leasefence file reset`",
                    site->path, mark->lock, lock);
    }
    return token < mark->token ? refuse_stale(site, lock, token, mark->token) : 0;
}

/* Returns it open. It stays empty until its permissions are set, so any successor can remove it. */
static int make_directory(int at, const char *name, const struct permissions *permissions)
{
    const int fd = mkdirat(at, name, 0700) == 0 ? lfi_fs_open_directory(at, name) : -1;
    if (fd >= 0 && lfi_permissions_apply(permissions, fd) != 0) {
        lfi_fs_close(fd);
        return -1;
    }
    return fd;
}

static int make_staging(int at, const char *name, const struct permissions *permissions)
{
    const int fd = make_directory(at, name, permissions);
    const int status = fd < 0 ? -1 : mknodat(fd, ANCHOR_NAME, S_IFREG | 0644, 0);
    lfi_fs_close(fd);
    return status;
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

/* Drafts the token's staging directory, within a whole mark if there is none yet, and renames it
 * into place. So nobody sees a part, and of two lock names that race only one wins. */
static int publish(struct site *site, const char *lock, int64_t token, const char *staging_name)
{
    struct permissions permissions;
    char draft[SHORT_NAME_SIZE];
    if (lfi_permissions_of_fd(site->home, &permissions) != 0 || lfi_draft_name(token, draft) != 0) {
        return site_failed(site, RAISE_STEP);
    }
    const bool published =
        site->mark < 0 ? make_mark(site->home, draft, &permissions, lock, staging_name) == 0 &&
                             renameat(site->home, draft, site->home, MARK_NAME) == 0
                       : make_staging(site->home, draft, &permissions) == 0 &&
                             renameat(site->home, draft, site->mark, staging_name) == 0;
    if (!published) {
        lfi_fs_discard(site->home, draft);
        return site_failed(site, RAISE_STEP);
    }
    return 0;
}

/* Harmless at any time: a home that holds a mark or a draft stays. */
static void remove_empty_home(const struct site *site)
{
    unlinkat(site->parent, site->home_name, AT_REMOVEDIR);
}

/* In a sticky directory such as /tmp, a stranger who made the home could swap the content. */
static int check_home_owner(struct site *site)
{
    struct stat parent;
    struct stat home;
    struct stat file;
    if (fstat(site->parent, &parent) != 0 || fstat(site->home, &home) != 0) {
        return site_failed(site, RAISE_STEP);
    }
    if (!(parent.st_mode & S_ISVTX) || home.st_uid == geteuid() || home.st_uid == parent.st_uid ||
        (fstatat(site->parent, site->name, &file, 0) == 0 && home.st_uid == file.st_uid)) {
        return 0;
    }
    errno = EPERM;
    return site_failed(site, "trust another user's mark, in a sticky directory, for");
}

/* Opens the home to those who may replace the file, whatever the umask. */
static int prepare_home(struct site *site)
{
    struct permissions permissions;
    lfi_site_rewind(site);
    if (lfi_permissions_of_fd(site->parent, &permissions) != 0 ||
        (mkdirat(site->parent, site->home_name, 0700) != 0 && errno != EEXIST)) {
        return site_failed(site, RAISE_STEP);
    }
    site->home = lfi_fs_open_directory(site->parent, site->home_name);
    const int status = site->home < 0 ? site_failed(site, RAISE_STEP) : check_home_owner(site);
    if (status != 0) {
        return status;
    }
    if (permissions.mode & S_ISVTX) {
        permissions.mode &= ~(mode_t)(S_ISVTX | S_IWGRP | S_IWOTH);
    }
    permissions.mode |= S_IRWXU;
    if (lfi_permissions_apply(&permissions, site->home) != 0) {
        if (errno != EPERM) {
            return site_failed(site, RAISE_STEP);
        }
        /* Another user's. If it is empty, its maker may have stalled before opening it up. */
        remove_empty_home(site);
    }
    return 0;
}

static int open_staging(struct site *site, const char *lock, int64_t token)
{
    char name[SHORT_NAME_SIZE];
    lfi_staging_name(token, name);
    struct mark mark;
    int status = lfi_mark_read(site, &mark);
    if (status == LF_ENOTFOUND) {
        status = prepare_home(site);
        if (status == 0) {
            status = publish(site, lock, token, name);
        }
        if (status == 0) {
            status = lfi_mark_read(site, &mark);
        }
    }
    if (status == 0) {
        status = check_home_owner(site);
    }
    if (status == 0) {
        status = judge(site, &mark, lock, token);
    }
    if (status == 0 && token > mark.token) {
        status = publish(site, lock, token, name);
    }
    if (status == 0) {
        site->staging = lfi_fs_open_directory(site->mark, name);
    }
    /* LF_ENOTFOUND here means a reset since the mark was published; errno is ENOENT. */
    return status == LF_ENOTFOUND || (status == 0 && site->staging < 0)
               ? site_failed(site, RAISE_STEP)
               : status;
}

static bool may_be_a_race(int cause)
{
    return cause == ENOENT || cause == EEXIST || cause == ENOTEMPTY || cause == EACCES;
}

static int remove_lower_draft(int home, const char *name, void *user)
{
    const int64_t token = lfi_draft_token(name);
    return token >= 0 && token < *(const int64_t *)user ? lfi_fs_remove(home, name) : 0;
}

/* Removes all that is below `token`, whose staging directory has been seen to exist. *highest is
 * the mark afterwards. */
static int sweep(struct site *site, int64_t token, int64_t *highest)
{
    if (fsync(site->mark) != 0) {
        return site_failed(site, RAISE_STEP);
    }
    for (;;) {
        struct token_range range;
        const int status = lfi_mark_tokens(site, &range);
        if (status != 0) {
            return status;
        }
        if (range.lowest == 0 || range.lowest >= token) {
            *highest = range.highest;
            break;
        }
        char name[SHORT_NAME_SIZE];
        lfi_staging_name(range.lowest, name);
        if (lfi_fs_remove(site->mark, name) != 0) {
            return site_failed(site, "shut out the earlier writers of");
        }
    }
    return lfi_fs_list(site->home, remove_lower_draft, &token) == 0
               ? 0
               : site_failed(site, "shut out the earlier writers of");
}

int lfi_claim(struct site *site, const char *lock, int64_t token)
{
    int status = 0;
    for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
        status = open_staging(site, lock, token);
        if (status != LF_EIO) {
            break;
        }
        remove_empty_home(site);
        if (!may_be_a_race(site->cause)) {
            break;
        }
    }
    /* An equal token sweeps and syncs too: the claim that raised the mark may have died. */
    int64_t highest = 0;
    if (status == 0) {
        status = sweep(site, token, &highest);
    }
    if (status != 0) {
        return status;
    }
    if (highest > token) {
        const int64_t mark = highest;
        sweep(site, mark, &highest); /* only to take our directory away again */
        return refuse_stale(site, lock, token, mark);
    }
    if (highest < token) {
        return lfi_claim_explain_loss(site, lock, token);
    }
    /* The parent comes last: what a predecessor renamed in must be durable before it is read. */
    return fsync(site->home) == 0 && fsync(site->parent) == 0 ? 0 : site_failed(site, RAISE_STEP);
}

int lfi_claim_explain_loss(struct site *site, const char *lock, int64_t token)
{
    struct mark mark;
    int status = lfi_mark_read(site, &mark);
    if (status == 0) {
        status = judge(site, &mark, lock, token);
    }
    if (status != 0 && status != LF_ENOTFOUND) {
        return status;
    }
    return FAIL(LF_ESTALE,
                "the mark of " QUOTED_PATH " was reset while token %" PRId64
                " of lock \"%s\" was using it",
                site->path, token, lock);
}
