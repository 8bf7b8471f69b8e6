/* File system steps. They fail as system calls do, with -1 and errno. */
#ifndef LF_GUARD_FS_H
#define LF_GUARD_FS_H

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

/* Removes a file or a tree, even while others add to it. It is no failure if it is gone already. */
int lfi_fs_remove(int at, const char *name);

/* The same as clean-up after a failure: it keeps errno. */
void lfi_fs_discard(int at, const char *name);

/* Who may use a file. */
struct permissions {
    uid_t owner;
    gid_t group;
    mode_t mode;
    size_t acl_size; /* 0 if the mode says it all */
    char acl[4096];
};

int lfi_permissions_of_path(const char *path, struct permissions *out);
int lfi_permissions_of_fd(int fd, struct permissions *out);

/* Sets the owner and the group only where that is permitted. EPERM for another user's file. */
int lfi_permissions_apply(const struct permissions *permissions, int fd);

#endif
