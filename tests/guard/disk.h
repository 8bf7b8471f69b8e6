/* Stands between the guard and the calls that need disk space; see local.mk. */
#ifndef TESTS_GUARD_DISK_H
#define TESTS_GUARD_DISK_H

/* Sees each call by name: "sync", "write", "rename", "create", "remove" or "truncate".
 * `fd` is the file or directory that it changes. It gives an errno value to fail it with, or 0. */
typedef int (*disk_hook)(const char *call, int fd);

/* NULL ends it. */
void disk_set_hook(disk_hook hook);

#endif
