#include "guard/guard.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define SINGLE_HOST_VARIABLE "LEASEFENCE_SINGLE_HOST"

/* Each host caches these, and may miss a mark that another has raised. FUSE can be anything. */
static const struct {
    uint32_t magic;
    const char *name;
} unsafe_file_systems[] = {
    {0x00006969, "NFS"},
    {0x0000517b, "SMB"},
    {0xff534d42, "SMB (CIFS)"},
    {0xfe534d42, "SMB"},
    {0x01021997, "9p"},
    {0x65735546, "FUSE"},
    {0x5346414f, "AFS"},
    {0x6b414653, "AFS"},
    {0x73757245, "Coda"},
    {0x786f4256, "a VirtualBox shared folder"},
    {0xbacbacbc, "a VMware shared folder"},
    {0x7c7c6673, "a Parallels shared folder"},
};

const char *lf_guard_strerror(int code)
{
    return lfi_error_summary(code);
}

const char *lf_guard_last_error(void)
{
    return lfi_error_text();
}

int lfi_guard_check(const char *lock, int64_t token)
{
    const int status = lfi_check_name(lock);
    if (status == 0 && token < 1) {
        return FAIL(LF_EINVAL,
                    "token %" PRId64 " of lock \"%s\" is no fencing token: tokens start at 1, and "
                    "only an exclusive hold has one",
                    token, lock);
    }
    return status;
}

int lfi_guard_check_input(int input)
{
    struct stat info;
    const bool spent = fstat(input, &info) == 0 && S_ISREG(info.st_mode) && info.st_size > 0 &&
                       lseek(input, 0, SEEK_CUR) >= info.st_size;
    return spent ? FAIL(LF_EINVAL, "the input is already at the end of its file, so the new "
                                   "content would be empty: rewind it, or open it again")
                 : 0;
}

int lfi_guard_check_regular(int fd, const char *path)
{
    struct stat status;
    if (fstat(fd, &status) != 0) {
        return lfi_guard_fail_io(path, "look up", errno);
    }
    return S_ISREG(status.st_mode) ? 0
                                   : FAIL(LF_EINVAL, QUOTED_PATH " is not a regular file", path);
}

static bool is_single_host(void)
{
    const char *value = secure_getenv(SINGLE_HOST_VARIABLE);
    return value && (strcmp(value, "true") == 0 || strcmp(value, "1") == 0);
}

int lfi_guard_check_file_system(int directory, const char *path)
{
    struct statfs file_system;
    if (is_single_host()) {
        return 0;
    }
    if (fstatfs(directory, &file_system) != 0) {
        return lfi_guard_fail_io(path, "identify the file system of", errno);
    }
    for (size_t i = 0; i < sizeof unsafe_file_systems / sizeof *unsafe_file_systems; i++) {
        if ((uint32_t)file_system.f_type == unsafe_file_systems[i].magic) {
            return FAIL(LF_EINVAL,
                        QUOTED_PATH
                        " is on %s, where a stale holder on another host cannot be shut "
                        "out. Use a local file system, S3 or a database. If all holders use "
                        "this one mount on this one host, set " SINGLE_HOST_VARIABLE
                        "=true (for `leasefence file`, --single-host)",
                        path, unsafe_file_systems[i].name);
        }
    }
    return 0;
}

void lfi_guard_set_stale(const char *path, const char *lock, int64_t token, int64_t mark,
                         const char *reset)
{
    lfi_error_set("stale token %" PRId64 " for lock \"%s\": " QUOTED_PATH " has seen token %" PRId64
                  ", so a later holder has taken over. If etcd was restored from a snapshot "
                  "instead, restore it with --bump-revision, or stop all holders and either run "
                  "`leasefence advance` or reset the mark with %s",
                  token, lock, path, mark, reset);
}

int lfi_guard_fail_io(const char *path, const char *step, int cause)
{
    char text[128];
    const int code = cause == ENOMEM || cause == EMFILE || cause == ENFILE ? LF_ENOMEM : LF_EIO;
    return FAIL(code, "cannot %s " QUOTED_PATH ": %s", step, path,
                strerror_r(cause, text, sizeof text));
}

uint64_t lfi_guard_checksum(const void *data, size_t size)
{
    const unsigned char *bytes = data;
    uint64_t sum = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++) {
        sum = (sum ^ bytes[i]) * UINT64_C(0x100000001b3);
    }
    return sum;
}
