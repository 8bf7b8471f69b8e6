/* Who may use a file or directory, and how to give a new one the same users. */
#ifndef LF_GUARD_PERMISSIONS_H
#define LF_GUARD_PERMISSIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define ACCESS_ACL_ATTRIBUTE "system.posix_acl_access"

enum {
    ACL_ENTRIES_MAX = 511,
    ACL_ENTRIES_ADDED = 3 /* a former owner, a former group, and the mask that they need */
};

struct acl_entry {
    unsigned tag; /* the constants are those of <linux/posix_acl.h> */
    unsigned rights;
    uint32_t id;
};

struct permissions {
    uid_t owner; /* each is -1 if it may lie outside this process's user namespace */
    gid_t group;
    mode_t special_bits; /* set-user-id, set-group-id and sticky */
    size_t count;        /* a mode without an ACL is three entries: owner, group and others */
    struct acl_entry entries[ACL_ENTRIES_MAX + ACL_ENTRIES_ADDED];
};

/* Calls that return an int fail with -1 and errno. */
int lfi_permissions_read(int fd, struct permissions *out);

/* As stat and chmod see them: with an ACL, the group's bits are its mask. */
mode_t lfi_permissions_mode(const struct permissions *permissions);
void lfi_permissions_set_mode(struct permissions *permissions, mode_t mode);

/* Both calls below give `fd` the model's owner and group where this process may. Where it may not,
 * they name that user or group in an ACL. Nobody but the writer ever gains a right. */

/* Fails if someone could no longer read. *lost then names what cannot be kept. */
int lfi_permissions_keep_readers(const struct permissions *model, int fd, const char **lost);

/* Leaves out the rights that cannot be given here. EPERM for another user's file. */
int lfi_permissions_imitate(const struct permissions *model, int fd);

/* Whether a new file gets the same group and ACL in either directory. */
bool lfi_permissions_inherited_alike(int directory, int other);

#endif
