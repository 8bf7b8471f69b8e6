#include "guard/permissions.h"

#include "guard/fs.h"

#include <sys/xattr.h> /* before the kernel's headers, which then leave out what it defines */

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_ACL_ATTRIBUTE "system.posix_acl_default"

/* The id of entries that name nobody. A user namespace shows it for users outside, too. */
#define NO_ID UINT32_MAX

enum {
    ALL_RIGHTS = ACL_READ | ACL_WRITE | ACL_EXECUTE,
    GROUPS_MAX = 1024,
    OVERFLOW_ID = 65534 /* what stat shows for an owner or group outside the user namespace */
};

struct stored_acl {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[ACL_ENTRIES_MAX + ACL_ENTRIES_ADDED];
};

static size_t stored_size(size_t count)
{
    return offsetof(struct stored_acl, entries) + count * sizeof(struct posix_acl_xattr_entry);
}

/* ---- Entries ---- */

/* The entry's index, or `count` if there is none. */
static size_t find(const struct permissions *acl, unsigned tag, uint32_t id)
{
    size_t i = 0;
    while (i < acl->count && (acl->entries[i].tag != tag || acl->entries[i].id != id)) {
        i++;
    }
    return i;
}

static bool has_mask(const struct permissions *acl)
{
    return find(acl, ACL_MASK, NO_ID) < acl->count;
}

/* The entry that the mode's group bits stand for. It bounds all but the owner and the others. */
static unsigned bounding_tag(const struct permissions *acl)
{
    return has_mask(acl) ? ACL_MASK : ACL_GROUP_OBJ;
}

static unsigned rights_of(const struct permissions *acl, unsigned tag, uint32_t id)
{
    const size_t i = find(acl, tag, id);
    return i < acl->count ? acl->entries[i].rights : 0;
}

static unsigned bound_of(const struct permissions *acl)
{
    return rights_of(acl, bounding_tag(acl), NO_ID);
}

/* Adds the entry if it is missing, in the order that the kernel demands. */
static void set_rights(struct permissions *acl, unsigned tag, uint32_t id, unsigned rights)
{
    size_t i = find(acl, tag, id);
    if (i == acl->count) {
        for (acl->count++; i > 0; i--) {
            const struct acl_entry before = acl->entries[i - 1];
            if (before.tag < tag || (before.tag == tag && before.id < id)) {
                break;
            }
            acl->entries[i] = before;
        }
    }
    acl->entries[i] = (struct acl_entry){tag, rights, id};
}

/* `tags` is a set, since each tag is a bit. */
static void limit_rights(struct permissions *acl, unsigned tags, unsigned limit)
{
    for (size_t i = 0; i < acl->count; i++) {
        if (acl->entries[i].tag & tags) {
            acl->entries[i].rights &= limit;
        }
    }
}

/* What a user without an entry may do, whichever groups that user is in. */
static unsigned rights_of_anyone(const struct permissions *acl)
{
    unsigned rights = ALL_RIGHTS;
    for (size_t i = 0; i < acl->count; i++) {
        if (acl->entries[i].tag & (ACL_GROUP_OBJ | ACL_GROUP | ACL_MASK | ACL_OTHER)) {
            rights &= acl->entries[i].rights;
        }
    }
    return rights;
}

static unsigned rights_of_group(const struct permissions *acl)
{
    return rights_of(acl, ACL_GROUP_OBJ, NO_ID) & bound_of(acl);
}

/* Gives a named user or group those rights, and leaves everybody else's as they are. */
static void grant(struct permissions *acl, unsigned tag, uint32_t id, unsigned rights)
{
    const unsigned bound = bound_of(acl);
    limit_rights(acl, ACL_USER | ACL_GROUP_OBJ | ACL_GROUP, bound);
    set_rights(acl, ACL_MASK, NO_ID, bound | rights);
    set_rights(acl, tag, id, rights_of(acl, tag, id) | rights);
}

mode_t lfi_permissions_mode(const struct permissions *permissions)
{
    return permissions->special_bits | rights_of(permissions, ACL_USER_OBJ, NO_ID) << 6 |
           bound_of(permissions) << 3 | rights_of(permissions, ACL_OTHER, NO_ID);
}

void lfi_permissions_set_mode(struct permissions *permissions, mode_t mode)
{
    permissions->special_bits = mode & (S_ISUID | S_ISGID | S_ISVTX);
    set_rights(permissions, ACL_USER_OBJ, NO_ID, mode >> 6 & ALL_RIGHTS);
    set_rights(permissions, bounding_tag(permissions), NO_ID, mode >> 3 & ALL_RIGHTS);
    set_rights(permissions, ACL_OTHER, NO_ID, mode & ALL_RIGHTS);
}

/* ---- Reading and storing ---- */

/* Outside any user namespace, the map is one range of all ids. */
static bool leaves_ids_unmapped(const char *map_path)
{
    char map[64] = "";
    const int fd = open(map_path, O_RDONLY | O_CLOEXEC);
    const bool known = fd >= 0 && read(fd, map, sizeof map - 1) >= 0;
    lfi_fs_close(fd);
    return known && !strstr(map, "4294967295");
}

/* A container often has a user and a group with the overflow id too, and they must not be given
 * what belonged to someone outside. O_NOATIME is permitted only if the owner is mapped. */
static void read_owners(int fd, const struct stat *status, struct permissions *out)
{
    const bool unknown_owner = status->st_uid == OVERFLOW_ID &&
                               leaves_ids_unmapped("/proc/self/uid_map") &&
                               fcntl(fd, F_SETFL, O_NOATIME) != 0;
    const bool unknown_group =
        status->st_gid == OVERFLOW_ID && leaves_ids_unmapped("/proc/self/gid_map");
    out->owner = unknown_owner ? NO_ID : status->st_uid;
    out->group = unknown_group ? NO_ID : status->st_gid;
}

int lfi_permissions_read(int fd, struct permissions *out)
{
    struct stat status;
    struct stored_acl stored;
    if (fstat(fd, &status) != 0) {
        return -1;
    }
    const ssize_t size =
        lfi_fs_get_attribute(fd, ACCESS_ACL_ATTRIBUTE, &stored, stored_size(ACL_ENTRIES_MAX));
    if (size < 0 && errno != ENODATA && !lfi_fs_is_unsupported(errno)) {
        return -1;
    }
    read_owners(fd, &status, out);
    for (out->count = 0; (ssize_t)stored_size(out->count) < size; out->count++) {
        const struct posix_acl_xattr_entry *entry = &stored.entries[out->count];
        const unsigned tag = le16toh(entry->e_tag);
        out->entries[out->count] =
            (struct acl_entry){tag, le16toh(entry->e_perm),
                               tag & (ACL_USER | ACL_GROUP) ? le32toh(entry->e_id) : NO_ID};
    }
    lfi_permissions_set_mode(out, status.st_mode);
    return 0;
}

static int store_acl(const struct permissions *acl, int fd)
{
    struct stored_acl stored = {.header = {htole32(POSIX_ACL_XATTR_VERSION)}};
    for (size_t i = 0; i < acl->count; i++) {
        const struct acl_entry *entry = &acl->entries[i];
        stored.entries[i] = (struct posix_acl_xattr_entry){
            htole16((uint16_t)entry->tag), htole16((uint16_t)entry->rights), htole32(entry->id)};
    }
    return fsetxattr(fd, ACCESS_ACL_ATTRIBUTE, &stored, stored_size(acl->count), 0);
}

/* Makes only the calls that change something, since a file system may support no others. An ACL
 * that was inherited whole thus stays, even if it names users whom this process cannot name. */
static int store(const struct permissions *wanted, const struct permissions *present, int fd)
{
    const mode_t mode = lfi_permissions_mode(wanted);
    struct permissions after_chmod = *present;
    lfi_permissions_set_mode(&after_chmod, mode);
    if (after_chmod.count == wanted->count &&
        memcmp(after_chmod.entries, wanted->entries, wanted->count * sizeof *wanted->entries) ==
            0) {
        return lfi_permissions_mode(present) == mode ? 0 : fchmod(fd, mode);
    }
    return store_acl(wanted, fd) == 0 ? fchmod(fd, mode) : -1;
}

/* EINVAL is the answer to a user or group outside this process's user namespace. */
static bool cannot_be_expressed(int cause)
{
    return cause == EINVAL || lfi_fs_is_unsupported(cause);
}

static int try_chown(int fd, uid_t owner, gid_t group)
{
    return fchown(fd, owner, group) == 0 || errno == EPERM || errno == EACCES ||
                   cannot_be_expressed(errno)
               ? 0
               : -1;
}

/* Sets the owner and the group where that is permitted, and reads what came of it. */
static int take_owners(const struct permissions *model, int fd, struct permissions *present)
{
    if (lfi_permissions_read(fd, present) != 0) {
        return -1;
    }
    if (present->group == model->group && present->owner == model->owner) {
        return 0;
    }
    if ((present->group != model->group && try_chown(fd, (uid_t)-1, model->group) != 0) ||
        (present->owner != model->owner && try_chown(fd, model->owner, (gid_t)-1) != 0)) {
        return -1;
    }
    return lfi_permissions_read(fd, present);
}

/* ---- Under another owner or group ---- */

/* Those of `needed` that the owner has, and may lose with the ownership. Root loses nothing. */
static unsigned rights_owner_may_lose(const struct permissions *acl, unsigned needed)
{
    const unsigned remaining = find(acl, ACL_USER, acl->owner) < acl->count
                                   ? rights_of(acl, ACL_USER, acl->owner) & bound_of(acl)
                                   : rights_of_anyone(acl);
    return acl->owner == 0 ? 0 : rights_of(acl, ACL_USER_OBJ, NO_ID) & needed & ~remaining;
}

static bool owner_reads_through_group(const struct permissions *acl)
{
    struct passwd user;
    struct passwd *found = NULL;
    char text[4096];
    gid_t groups[GROUPS_MAX];
    int count = GROUPS_MAX;
    if (!(rights_of_group(acl) & ACL_READ) || find(acl, ACL_USER, acl->owner) < acl->count ||
        getpwuid_r(acl->owner, &user, text, sizeof text, &found) != 0 || !found ||
        getgrouplist(user.pw_name, user.pw_gid, groups, &count) < 0) {
        return false;
    }
    while (count > 0 && groups[count - 1] != acl->group) {
        count--;
    }
    return count > 0;
}

/* The model for a file that has the owner and group of `present`. If `add_entries`, the former
 * group keeps its rights and the former owner gets `owner_rights`, both by name. */
static void translate(const struct permissions *model, const struct permissions *present,
                      bool add_entries, unsigned owner_rights, struct permissions *out)
{
    *out = *model;
    /* A set-id bit goes with its id, or it would hand out the writer's rights. */
    if (present->group != model->group) {
        out->special_bits &= ~(mode_t)S_ISGID;
        if (add_entries && rights_of_group(model) != rights_of_anyone(model)) {
            grant(out, ACL_GROUP, model->group, rights_of_group(model));
        }
        limit_rights(out, ACL_GROUP_OBJ, rights_of_anyone(model));
        limit_rights(out, ACL_OTHER, rights_of_group(model));
    }
    if (present->owner != model->owner) {
        out->special_bits &= ~(mode_t)S_ISUID;
        if (add_entries && owner_rights) {
            grant(out, ACL_USER, model->owner, owner_rights);
        }
    }
}

int lfi_permissions_keep_readers(const struct permissions *model, int fd, const char **lost)
{
    struct permissions present;
    *lost = "permissions";
    if (take_owners(model, fd, &present) != 0) {
        return -1;
    }
    const bool new_owner = present.owner != model->owner;
    const bool new_group = present.group != model->group;
    const unsigned anyone = rights_of_anyone(model);
    const bool group_decides = new_group && (rights_of_group(model) & ~anyone & ACL_READ);
    const bool group_denies = new_group && (rights_of(model, ACL_OTHER, NO_ID) & ~anyone);
    /* Users who share a file by ACL need have no group in common, so only they may change it. */
    if (group_denies || (group_decides && !(new_owner && has_mask(model)))) {
        *lost = "group";
        errno = EPERM;
        return -1;
    }
    unsigned owner_rights = new_owner ? rights_owner_may_lose(model, ACL_READ) : 0;
    if (owner_rights && owner_reads_through_group(model)) {
        owner_rights = 0;
    }

    struct permissions wanted;
    translate(model, &present, true, owner_rights, &wanted);
    int status = store(&wanted, &present, fd);
    if (status != 0 && cannot_be_expressed(errno)) {
        if (owner_rights || group_decides) {
            *lost = owner_rights ? "owner" : "group";
            errno = EPERM;
            return -1;
        }
        translate(model, &present, false, 0, &wanted);
        status = store(&wanted, &present, fd);
    }
    if (status != 0) {
        *lost = has_mask(model) ? "ACL" : "mode";
    }
    return status;
}

/* Such an entry may be there to deny. So wherever its user could end up is limited to its rights.
 */
static void drop_unmapped_entries(struct permissions *acl)
{
    for (size_t i = acl->count; i-- > 0;) {
        const struct acl_entry entry = acl->entries[i];
        if (entry.id == NO_ID && (entry.tag & (ACL_USER | ACL_GROUP))) {
            limit_rights(acl, ACL_OTHER | (entry.tag == ACL_USER ? ACL_GROUP_OBJ | ACL_GROUP : 0),
                         entry.rights & bound_of(acl));
            acl->count--;
            memmove(&acl->entries[i], &acl->entries[i + 1], (acl->count - i) * sizeof entry);
        }
    }
}

int lfi_permissions_imitate(const struct permissions *model, int fd)
{
    static const struct {
        bool add_entries;
        bool drop_unmapped;
    } best_first[] = {{true, false}, {false, false}, {true, true}, {false, true}};
    struct permissions present;
    if (take_owners(model, fd, &present) != 0) {
        return -1;
    }
    const unsigned owner_rights =
        rights_owner_may_lose(model, ALL_RIGHTS) ? rights_of(model, ACL_USER_OBJ, NO_ID) : 0;
    for (size_t i = 0; i < sizeof best_first / sizeof *best_first; i++) {
        struct permissions wanted;
        translate(model, &present, best_first[i].add_entries, owner_rights, &wanted);
        if (best_first[i].drop_unmapped) {
            drop_unmapped_entries(&wanted);
        }
        if (store(&wanted, &present, fd) == 0) {
            break;
        }
        if (!cannot_be_expressed(errno)) {
            return -1;
        }
    }
    return 0;
}

bool lfi_permissions_inherited_alike(int directory, int other)
{
    const int fds[2] = {directory, other};
    gid_t groups[2];
    struct stored_acl acls[2];
    ssize_t sizes[2];
    for (int i = 0; i < 2; i++) {
        struct stat status;
        if (fstat(fds[i], &status) != 0) {
            return false;
        }
        groups[i] = status.st_mode & S_ISGID ? status.st_gid : getegid();
        sizes[i] = fgetxattr(fds[i], DEFAULT_ACL_ATTRIBUTE, &acls[i], sizeof acls[i]);
    }
    return groups[0] == groups[1] && sizes[0] == sizes[1] &&
           (sizes[0] < 0 || memcmp(&acls[0], &acls[1], (size_t)sizes[0]) == 0);
}
