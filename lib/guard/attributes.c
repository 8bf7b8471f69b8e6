#include "guard/attributes.h"

#include "guard/fs.h"
#include "guard/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define READ_STEP "read the attributes of"

/* The flags that an owner chooses, and that can be set on a file with content. */
#define KEPT_FLAGS                                                                                 \
    (FS_SECRM_FL | FS_UNRM_FL | FS_COMPR_FL | FS_SYNC_FL | FS_NODUMP_FL | FS_NOATIME_FL)

struct extended_attribute {
    struct extended_attribute *next;
    char name[XATTR_NAME_MAX + 1];
    size_t size;
    char value[]; /* and as much room again, to read a value for comparison */
};

static int fail_for_attribute(const char *name, const char *path)
{
    const int cause = errno;
    char step[XATTR_NAME_MAX + 64];
    snprintf(step, sizeof step, "keep the extended attribute \"%s\" of", name);
    return lfi_guard_fail_io(path, step, cause);
}

/* The ACL goes with the permissions. The other two vouch for the old content and inode. */
static bool is_copied(const char *name)
{
    return strcmp(name, ACCESS_ACL_ATTRIBUTE) != 0 && strcmp(name, "security.ima") != 0 &&
           strcmp(name, "security.evm") != 0;
}

static int read_value(int fd, const char *name, char buffer[XATTR_SIZE_MAX],
                      struct extended_attribute **list)
{
    const ssize_t size = lfi_fs_get_attribute(fd, name, buffer, XATTR_SIZE_MAX);
    if (size < 0) {
        return errno == ENODATA ? 0 : -1; /* removed since it was listed */
    }
    struct extended_attribute *attribute = malloc(sizeof *attribute + 2 * (size_t)size);
    if (!attribute) {
        return -1;
    }
    attribute->next = *list;
    snprintf(attribute->name, sizeof attribute->name, "%s", name);
    attribute->size = (size_t)size;
    memcpy(attribute->value, buffer, attribute->size);
    *list = attribute;
    return 0;
}

static int read_extended(int fd, const char *path, struct extended_attribute **list)
{
    char *names = malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);
    const ssize_t size = names ? lfi_fs_list_attributes(fd, names, XATTR_LIST_MAX) : -1;
    int status =
        size >= 0 || lfi_fs_is_unsupported(errno) ? 0 : lfi_guard_fail_io(path, READ_STEP, errno);
    for (ssize_t at = 0; status == 0 && at < size; at += (ssize_t)strlen(names + at) + 1) {
        if (is_copied(names + at) &&
            read_value(fd, names + at, names + XATTR_LIST_MAX, list) != 0) {
            status = fail_for_attribute(names + at, path);
        }
    }
    free(names);
    return status;
}

/* 0 where the file system has none. */
static int flags_of(int fd)
{
    int flags = 0;
    return ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 ? flags : 0;
}

int lfi_attributes_read(int directory, const char *name, const char *path,
                        struct attributes *attributes)
{
    /* A writer need not be allowed to read the file. */
    int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && errno != ENOENT) {
        fd = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    }
    if (fd < 0) {
        return errno == ENOENT ? LF_ENOTFOUND : lfi_guard_fail_io(path, READ_STEP, errno);
    }
    lfi_attributes_clear(attributes);
    int status = lfi_guard_check_regular(fd, path);
    if (status == 0 && lfi_permissions_read(fd, &attributes->permissions) != 0) {
        status = lfi_guard_fail_io(path, READ_STEP, errno);
    }
    if (status == 0) {
        attributes->flags = flags_of(fd) & KEPT_FLAGS;
        status = read_extended(fd, path, &attributes->extended);
    }
    lfi_fs_close(fd);
    return status;
}

/* A change of owner clears capabilities, so they come after the permissions. The rest come before,
 * while this process may still write to the file. */
static int apply_extended(struct extended_attribute *list, bool capabilities, int fd,
                          const char *path)
{
    for (struct extended_attribute *at = list; at; at = at->next) {
        if ((strcmp(at->name, "security.capability") == 0) != capabilities ||
            fsetxattr(fd, at->name, at->value, at->size, 0) == 0) {
            continue;
        }
        /* A security label that may not be set is often the one that the file was created with. */
        const int cause = errno;
        char *present = at->value + at->size;
        if (fgetxattr(fd, at->name, present, at->size) != (ssize_t)at->size ||
            memcmp(present, at->value, at->size) != 0) {
            errno = cause;
            return fail_for_attribute(at->name, path);
        }
    }
    return 0;
}

static int apply_permissions(const struct permissions *permissions, int fd, const char *path)
{
    const char *lost = NULL;
    if (lfi_permissions_keep_readers(permissions, fd, &lost) == 0) {
        return 0;
    }
    const int cause = errno;
    char step[64];
    snprintf(step, sizeof step, "keep the %s of", lost);
    const int status = lfi_guard_fail_io(path, step, cause);
    if (cause != EPERM && cause != EINVAL) {
        return status;
    }
    return FAIL(status,
                "%s. A write would change who can read it. Write as its owner and a member of its "
                "group, outside any user namespace, or give the file a group that all its writers "
                "are in",
                lfi_error_text());
}

int lfi_attributes_apply(const struct attributes *attributes, int fd, const char *path)
{
    int flags = attributes->flags ? flags_of(fd) | attributes->flags : 0;
    if (flags && ioctl(fd, FS_IOC_SETFLAGS, &flags) != 0) {
        return lfi_guard_fail_io(path, "keep the chattr flags of", errno);
    }
    int status = apply_extended(attributes->extended, false, fd, path);
    if (status == 0) {
        status = apply_permissions(&attributes->permissions, fd, path);
    }
    return status == 0 ? apply_extended(attributes->extended, true, fd, path) : status;
}

void lfi_attributes_clear(struct attributes *attributes)
{
    while (attributes->extended) {
        struct extended_attribute *first = attributes->extended;
        attributes->extended = first->next;
        free(first);
    }
}
