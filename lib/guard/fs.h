/* File system steps. They fail as system calls do, with -1 and errno. */
#ifndef LF_GUARD_FS_H
#define LF_GUARD_FS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Accepts -1, and keeps errno. */
void lfi_fs_close(int fd);

/* Does not follow a symbolic link in the last place. */
int lfi_fs_open_directory(int at, const char *name);

int lfi_fs_write(int fd, const void *data, size_t size, off_t offset);

/* Visits all but "." and "..". A result other than 0 ends the listing, which returns it. */
int lfi_fs_list(int directory, int (*visit)(int directory, const char *name, void *user),
                void *user);

/* Removes a file or a tree, even while others add to it. It is no failure if it is gone already.
 * EBUSY if it holds an open file, on a file system that cannot remove those. */
int lfi_fs_remove(int at, const char *name);

/* The same as clean-up after a failure: it keeps errno. */
void lfi_fs_discard(int at, const char *name);

/* Whether that errno value says that the file system lacks the feature. */
bool lfi_fs_is_unsupported(int cause);

/* As fgetxattr and flistxattr, but they also take a descriptor that was opened with O_PATH. */
ssize_t lfi_fs_get_attribute(int fd, const char *name, void *value, size_t room);
ssize_t lfi_fs_list_attributes(int fd, char *names, size_t room);

#endif
