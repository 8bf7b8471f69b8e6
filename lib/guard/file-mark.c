/* The stored form of a file's mark. */
#include "guard/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_STEP "read the mark of"

enum {
    LOCK_OFFSET = 17, /* a record is 16 hex digits, a space, the lock's name and a newline */
    RECORD_MAX = LOCK_OFFSET + LF_NAME_MAX + 1
};

/* What a visitor of a listing may find. */
enum {
    FOUND_UNKNOWN_ENTRY = 1,
    FOUND_NEWER_FORMAT
};

static int damaged(const struct guarded_file *file, const char *how)
{
    return FAIL(LF_ECORRUPT,
                "the mark of " QUOTED_PATH " is damaged: \"%s\" %s. Stop all holders and reset it "
                "with `leasefence file reset`",
                file->path, file->sidecar_name, how);
}

/* The plain decimal number that fills `text` up to `terminator`, or -1. */
static int64_t parse_number(const char *text, char terminator)
{
    const size_t digits = strspn(text, "0123456789");
    if (digits == 0 || text[digits] != terminator || (text[0] == '0' && digits > 1)) {
        return -1;
    }
    const unsigned long long number = strtoull(text, NULL, 10);
    return number <= INT64_MAX ? (int64_t)number : -1;
}

void lfi_staging_name(int64_t token, char name[SHORT_NAME_SIZE])
{
    snprintf(name, SHORT_NAME_SIZE, "%" PRId64, token);
}

int lfi_temporary_name(int64_t token, char name[SHORT_NAME_SIZE])
{
    uint64_t unique = 0;
    if (getentropy(&unique, sizeof unique) != 0) {
        return -1;
    }
    snprintf(name, SHORT_NAME_SIZE, TEMPORARY_PREFIX "%" PRId64 "-%016" PRIx64, token, unique);
    return 0;
}

int64_t lfi_temporary_token(const char *name)
{
    const size_t prefix = strlen(TEMPORARY_PREFIX);
    return strncmp(name, TEMPORARY_PREFIX, prefix) == 0 ? parse_number(name + prefix, '-') : -1;
}

static size_t format_record(const char *lock, char record[RECORD_MAX + 1])
{
    return (size_t)snprintf(record, RECORD_MAX + 1, "%016" PRIx64 " %s\n",
                            lfi_guard_checksum(lock, strlen(lock)), lock);
}

int lfi_mark_write_record(int directory, const char *lock)
{
    const int fd = openat(directory, RECORD_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) {
        return -1;
    }
    /* Readable whatever the umask: the directories around it decide who gets here. */
    char record[RECORD_MAX + 1];
    const bool written =
        lfi_fs_write(fd, record, format_record(lock, record), 0) == 0 &&
        (fchmod(fd, 0644) == 0 || errno == EPERM || lfi_fs_is_unsupported(errno)) && fsync(fd) == 0;
    lfi_fs_close(fd);
    return written ? 0 : -1;
}

static int read_record(struct guarded_file *file, char lock[LF_NAME_MAX + 1])
{
    char record[RECORD_MAX + 1];
    const int fd = openat(file->mark, RECORD_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    const ssize_t size = fd < 0 ? -1 : read(fd, record, sizeof record);
    lfi_fs_close(fd);
    if (size < 0 && errno != ENOENT && errno != ELOOP && errno != EISDIR) {
        return step_failed(file, READ_STEP);
    }
    if (size > LOCK_OFFSET + 1 && size <= RECORD_MAX) {
        const size_t lock_size = (size_t)size - LOCK_OFFSET - 1;
        memcpy(lock, record + LOCK_OFFSET, lock_size);
        lock[lock_size] = '\0';
        char expected[RECORD_MAX + 1];
        if (format_record(lock, expected) == (size_t)size &&
            memcmp(record, expected, (size_t)size) == 0) {
            return 0;
        }
    }
    return damaged(file, "has no valid record of the lock's name");
}

static int scan(struct guarded_file *file, int directory, int (*visit)(int, const char *, void *),
                void *user)
{
    switch (lfi_fs_list(directory, visit, user)) {
    case 0:
        return 0;
    case FOUND_UNKNOWN_ENTRY:
        return damaged(file, "holds an entry that is no part of a mark");
    case FOUND_NEWER_FORMAT:
        return FAIL(LF_ECORRUPT,
                    "the mark of " QUOTED_PATH " has a newer format than this release reads: "
                    "upgrade leasefence",
                    file->path);
    default:
        return step_failed(file, READ_STEP);
    }
}

static int check_sidecar_entry(int sidecar, const char *name, void *user)
{
    (void)sidecar;
    (void)user;
    if (strcmp(name, MARK_NAME) == 0 || lfi_temporary_token(name) >= 0) {
        return 0;
    }
    return name[0] == 'v' && parse_number(name + 1, '\0') > 1 ? FOUND_NEWER_FORMAT
                                                              : FOUND_UNKNOWN_ENTRY;
}

static int widen_range(int mark, const char *name, void *user)
{
    (void)mark;
    struct token_range *range = user;
    const int64_t token = parse_number(name, '\0');
    if (token < 1) {
        return strcmp(name, RECORD_NAME) == 0 ? 0 : FOUND_UNKNOWN_ENTRY;
    }
    if (range->lowest == 0 || token < range->lowest) {
        range->lowest = token;
    }
    if (token > range->highest) {
        range->highest = token;
    }
    return 0;
}

int lfi_mark_tokens(struct guarded_file *file, struct token_range *out)
{
    *out = (struct token_range){0};
    return scan(file, file->mark, widen_range, out);
}

/* A listing that a claim overtakes can miss both the old token and the new, so two must agree. */
static int read_token(struct guarded_file *file, int64_t *token)
{
    struct token_range range = {.highest = -1};
    int status = 0;
    do {
        *token = range.highest;
        status = lfi_mark_tokens(file, &range);
    } while (status == 0 && range.highest != *token);
    return status == 0 && *token == 0 ? damaged(file, "holds no token") : status;
}

static int open_part(struct guarded_file *file, int at, const char *name, int *fd)
{
    *fd = lfi_fs_open_directory(at, name);
    if (*fd >= 0) {
        return 0;
    }
    if (errno == ENOTDIR || errno == ELOOP) {
        return damaged(file, "is or holds a file in place of a directory");
    }
    return errno == ENOENT ? LF_ENOTFOUND : step_failed(file, READ_STEP);
}

int lfi_mark_read(struct guarded_file *file, struct mark *out)
{
    lfi_file_close_mark(file);
    int status = open_part(file, file->parent, file->sidecar_name, &file->sidecar);
    if (status == 0) {
        status = scan(file, file->sidecar, check_sidecar_entry, NULL);
    }
    if (status == 0) {
        status = open_part(file, file->sidecar, MARK_NAME, &file->mark);
    }
    if (status == 0) {
        status = read_record(file, out->lock);
    }
    return status == 0 ? read_token(file, &out->token) : status;
}
