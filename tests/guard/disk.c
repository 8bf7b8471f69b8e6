#include "disk.h"

#include <errno.h>
#include <sys/types.h>

static _Atomic disk_hook current;

void disk_set_hook(disk_hook hook)
{
    current = hook;
}

static int ask(const char *call, int fd)
{
    const disk_hook hook = current;
    const int cause = hook ? hook(call, fd) : 0;
    if (cause) {
        errno = cause;
    }
    return cause;
}

#define WRAP(type, function, parameters, arguments, call, fd)                                      \
    type __real_##function parameters;                                                             \
    type __wrap_##function parameters;                                                             \
    type __wrap_##function parameters                                                              \
    {                                                                                              \
        return ask((call), (fd)) ? -1 : __real_##function arguments;                               \
    }

/* clang-format off */
WRAP(int, fsync, (int fd), (fd), "sync", fd)
WRAP(int, fdatasync, (int fd), (fd), "sync", fd)
WRAP(ssize_t, pwrite64, (int fd, const void *data, size_t size, off64_t offset),
     (fd, data, size, offset), "write", fd)
WRAP(int, ftruncate64, (int fd, off64_t size), (fd, size), "truncate", fd)
WRAP(int, renameat, (int from, const char *old, int to, const char *name),
     (from, old, to, name), "rename", to)
WRAP(int, mkdirat, (int at, const char *name, mode_t mode), (at, name, mode), "create", at)
WRAP(int, unlinkat, (int at, const char *name, int flags), (at, name, flags), "remove", at)
/* clang-format on */
