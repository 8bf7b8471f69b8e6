/* From a caller's path to the directory and the name that it stands for. */
#include "guard/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HOME_SUFFIX ".leasefence"

enum {
    LINKS_MAX = 40,
    WHOLE_NAME_MAX = NAME_MAX - sizeof HOME_SUFFIX,
    SHORTENED_NAME = 200
};

static void name_home(struct site *site)
{
    const size_t size = strlen(site->name);
    if (size <= WHOLE_NAME_MAX) {
        snprintf(site->home_name, sizeof site->home_name, ".%.*s" HOME_SUFFIX, WHOLE_NAME_MAX,
                 site->name);
        return;
    }
    /* Some file systems refuse a name that ends in part of a UTF-8 character. */
    int kept = SHORTENED_NAME;
    while (kept > 0 && (site->name[kept] & 0xc0) == 0x80) {
        kept--;
    }
    snprintf(site->home_name, sizeof site->home_name, ".%.*s" HOME_SUFFIX "-%016" PRIx64, kept,
             site->name, lfi_guard_checksum(site->name, size));
}

/* Moves the site along `path`, which it cuts in two. */
static int walk(struct site *site, char *path)
{
    char *slash = strrchr(path, '/');
    char *name = slash ? slash + 1 : path;
    if (!*name) {
        return FAIL(LF_EINVAL, QUOTED_PATH " names a directory, not a file", site->path);
    }
    if (strlen(name) > NAME_MAX) {
        errno = ENAMETOOLONG;
        return site_failed(site, "look up");
    }
    memcpy(site->name, name, strlen(name) + 1);
    *name = '\0';
    const int parent = openat(site->parent < 0 ? AT_FDCWD : site->parent, slash ? path : ".",
                              O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    lfi_fs_close(site->parent);
    site->parent = parent;
    return parent < 0 ? site_failed(site, "open the directory of") : 0;
}

int lfi_site_open(struct site *site, const char *path)
{
    *site = (struct site){.path = path, .parent = -1, .home = -1, .mark = -1, .staging = -1};
    if (!path || !*path) {
        return FAIL(LF_EINVAL, "the file's path is empty");
    }
    /* The kernel follows the links first, so that its protections apply. */
    struct stat file;
    if (stat(path, &file) != 0) {
        if (errno != ENOENT) {
            return site_failed(site, "look up");
        }
    } else if (!S_ISREG(file.st_mode)) {
        return FAIL(LF_EINVAL, QUOTED_PATH " is not a regular file", path);
    }

    char next[PATH_MAX];
    snprintf(next, sizeof next, "%s", path);
    for (int links = 0; links <= LINKS_MAX; links++) {
        const int status = walk(site, next);
        if (status != 0) {
            return status;
        }
        const ssize_t size = readlinkat(site->parent, site->name, next, sizeof next - 1);
        if (size < 0) {
            name_home(site);
            return errno == EINVAL || errno == ENOENT ? 0 : site_failed(site, "look up");
        }
        next[size] = '\0';
    }
    errno = ELOOP;
    return site_failed(site, "look up");
}

void lfi_site_rewind(struct site *site)
{
    lfi_fs_close(site->staging);
    lfi_fs_close(site->mark);
    lfi_fs_close(site->home);
    site->staging = site->mark = site->home = -1;
}

int lfi_site_close(struct site *site, int status)
{
    lfi_site_rewind(site);
    lfi_fs_close(site->parent);
    return status == LF_EIO ? lfi_guard_fail_io(site->path, site->failed_step, site->cause)
                            : status;
}
