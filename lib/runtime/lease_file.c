#include "runtime/lease_file.h"

#include "runtime/clock.h"
#include "util/error.h"
#include "util/random.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "leasefence lease "
#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"
#define BOOT_ID_SIZE 36

/* A record is one line of fixed size: the lease, its cluster, a check of both, and the file. */
#define LEASE_FORMAT MAGIC "%016" PRIx64 " cluster %016" PRIx64 " check %016" PRIx64
#define IDENTITY_FORMAT " boot %.36s device %016" PRIx64 " inode %016" PRIx64 "\n"
#define LEASE_AT (sizeof MAGIC - 1)
#define CLUSTER_AT (LEASE_AT + 16 + sizeof " cluster " - 1)
#define IDENTITY_AT (CLUSTER_AT + 16 + sizeof " check " - 1 + 16)
#define IDENTITY_SIZE (sizeof " boot  device  inode \n" - 1 + BOOT_ID_SIZE + 16 + 16)
#define RECORD_SIZE (IDENTITY_AT + IDENTITY_SIZE)

/* A reaper has the lock for a moment, and a killed client's children take one to end. */
#define LOCK_PATIENCE SECOND
#define LOCK_RETRY_DELAY (5 * MILLISECOND)

struct lease_file {
    int fd;
    char identity[IDENTITY_SIZE + 1];
    char path[];
};

/* A file's first bytes, and a NUL. One more than a record's size shows that it is too long. */
struct content {
    char text[RECORD_SIZE + 2];
    size_t size;
};

static int fail_system(const struct lease_file *file, const char *action)
{
    return FAIL(errno == ENOMEM || errno == EMFILE || errno == ENFILE ? LF_ENOMEM : LF_EIO,
                "lease-file: cannot %s %s: %s", action, file->path, strerror(errno));
}

static int identify(struct lease_file *file)
{
    struct stat status;
    if (fstat(file->fd, &status) != 0) {
        return fail_system(file, "examine");
    }
    if (!S_ISREG(status.st_mode)) {
        return FAIL(LF_EINVAL, "lease-file: %s is not a regular file", file->path);
    }
    char boot_id[BOOT_ID_SIZE + 1] = "";
    const int fd = open(BOOT_ID_PATH, O_RDONLY | O_CLOEXEC);
    const int code = fd >= 0 && read(fd, boot_id, BOOT_ID_SIZE) == BOOT_ID_SIZE
                         ? 0
                         : fail_system(file, "read " BOOT_ID_PATH " for");
    if (fd >= 0) {
        close(fd);
    }
    snprintf(file->identity, sizeof file->identity, IDENTITY_FORMAT, boot_id,
             (uint64_t)status.st_dev, (uint64_t)status.st_ino);
    return code;
}

/* Close *out in either case. */
static int open_file(const char *path, int flags, struct lease_file **out)
{
    const size_t path_size = strlen(path) + 1;
    struct lease_file *file = *out = malloc(sizeof *file + path_size);
    if (!file) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    memcpy(file->path, path, path_size);
    /* Whoever can read the file can lock it, and so keep a client from starting. */
    file->fd = open(path, flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600);
    if (file->fd >= 0) {
        return identify(file);
    }
    return errno == ENOENT && !(flags & O_CREAT)
               ? FAIL(LF_ENOTFOUND, "lease-file: %s does not exist", path)
               : fail_system(file, "open");
}

/* An OFD lock belongs to the open file, so forked children share it. */
static int set_lock(const struct lease_file *file, short type, bool wait)
{
    const struct flock lock = {.l_type = type, .l_whence = SEEK_SET};
    if (TEMP_FAILURE_RETRY(fcntl(file->fd, wait ? F_OFD_SETLKW : F_OFD_SETLK, &lock)) == 0) {
        return 0;
    }
    return errno == EAGAIN || errno == EACCES
               ? FAIL(LF_EBUSY, "lease-file: %s is in use: its process, or a child of it, is alive",
                      file->path)
               : fail_system(file, "lock");
}

static int read_content(const struct lease_file *file, struct content *out)
{
    *out = (struct content){0};
    const ssize_t size = pread(file->fd, out->text, sizeof out->text - 1, 0);
    out->size = (size_t)max64(size, 0);
    return size < 0 ? fail_system(file, "read") : 0;
}

static struct content format_record(const struct lease_file *file, struct lease_record record)
{
    uint64_t state = (uint64_t)record.lease;
    const uint64_t check = random_next(&state) ^ record.cluster_id;
    struct content content = {.size = RECORD_SIZE};
    snprintf(content.text, sizeof content.text, LEASE_FORMAT "%s", (uint64_t)record.lease,
             record.cluster_id, check, file->identity);
    return content;
}

/* A record is sound only if it is, to the byte, what a client would write to this file. */
static int parse_record(const struct lease_file *file, const struct content *content,
                        struct lease_record *out)
{
    const struct lease_record record = {
        .lease = (int64_t)strtoull(content->text + LEASE_AT, NULL, 16),
        .cluster_id = strtoull(content->text + CLUSTER_AT, NULL, 16),
    };
    const struct content sound = format_record(file, record);
    if (content->size != RECORD_SIZE || memcmp(content->text, sound.text, IDENTITY_AT) != 0) {
        return FAIL(LF_ECORRUPT, "lease-file: %s is damaged, or is no lease file", file->path);
    }
    if (memcmp(content->text, sound.text, RECORD_SIZE) != 0) {
        return FAIL(LF_ECONFLICT,
                    "lease-file: %s is a copy, or is from another host or an earlier boot, so it "
                    "does not show that its process is dead",
                    file->path);
    }
    *out = record;
    return 0;
}

/* A crash of the host can leave part of a record, or zeros in its place. */
static bool may_overwrite(const struct content *content)
{
    static const char zeros[RECORD_SIZE];
    return memcmp(content->text, MAGIC, content->size < LEASE_AT ? content->size : LEASE_AT) == 0 ||
           (content->size <= RECORD_SIZE && memcmp(content->text, zeros, content->size) == 0);
}

static int lock_for_client(const struct lease_file *file)
{
    const int64_t deadline = clock_after(LOCK_PATIENCE);
    int code = 0;
    while ((code = set_lock(file, F_WRLCK, false)) == LF_EBUSY && clock_now() < deadline) {
        nanosleep(&(struct timespec){.tv_nsec = LOCK_RETRY_DELAY}, NULL);
    }
    return code;
}

/* A sound record stays until the client has a lease of its own, so a reaper can still use it. */
static int take_over(const struct lease_file *file, struct lease_record *previous)
{
    struct content content;
    const int code = read_content(file, &content);
    if (code != 0 || parse_record(file, &content, previous) == 0) {
        return code;
    }
    if (!may_overwrite(&content)) {
        return FAIL(LF_EINVAL,
                    "lease-file: %s holds something else, and is left alone: remove it, or name "
                    "another file",
                    file->path);
    }
    *previous = (struct lease_record){0};
    return ftruncate(file->fd, 0) == 0 ? lfi_lease_file_write(file, *previous)
                                       : fail_system(file, "write");
}

int lfi_lease_file_open(const char *path, struct lease_file **out, struct lease_record *previous)
{
    struct lease_file *file = NULL;
    int code = open_file(path, O_RDWR | O_CREAT, &file);
    code = code != 0 ? code : lock_for_client(file);
    code = code != 0 ? code : take_over(file, previous);
    if (code != 0) {
        lfi_lease_file_close(file);
        return code;
    }
    *out = file;
    return 0;
}

int lfi_lease_file_write(const struct lease_file *file, struct lease_record record)
{
    const struct content content = format_record(file, record);
    errno = ENOSPC; /* the cause of a short write */
    return pwrite(file->fd, content.text, content.size, 0) == (ssize_t)content.size
               ? 0
               : fail_system(file, "write");
}

int lfi_lease_file_fd(const struct lease_file *file)
{
    return file->fd;
}

void lfi_lease_file_close(struct lease_file *file)
{
    if (file && file->fd >= 0) {
        fcntl(file->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_SET});
        close(file->fd);
    }
    free(file);
}

int lfi_lease_file_read_abandoned(const char *path, bool wait, struct lease_record *out)
{
    struct lease_file *file = NULL;
    struct content content = {0};
    int code = open_file(path, O_RDONLY, &file);
    code = code != 0 ? code : set_lock(file, F_RDLCK, wait);
    code = code != 0 ? code : read_content(file, &content);
    if (code == 0 && content.size == 0) {
        *out = (struct lease_record){0};
    } else if (code == 0) {
        code = parse_record(file, &content, out);
    }
    lfi_lease_file_close(file);
    return code;
}
