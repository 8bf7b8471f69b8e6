/* All that a file has besides its content, and that a replacement must carry over. */
#ifndef LF_GUARD_ATTRIBUTES_H
#define LF_GUARD_ATTRIBUTES_H

#include "guard/permissions.h"

struct attributes {
    struct permissions permissions;
    struct extended_attribute *extended; /* a list, owned */
    int flags;                           /* those of chattr(1) */
};

/* These return 0, or an LF_E* code with the cause recorded. `path` is for the message. */

/* Replaces *attributes, which starts zeroed. If there is no such file, it is left as it is, and
 * the result is LF_ENOTFOUND without a text. */
int lfi_attributes_read(int directory, const char *name, const char *path,
                        struct attributes *attributes);

/* `fd` is a new file of this process. Write its content first, since that clears set-id bits. */
int lfi_attributes_apply(const struct attributes *attributes, int fd, const char *path);

void lfi_attributes_clear(struct attributes *attributes);

#endif
