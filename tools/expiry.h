#ifndef LF_TOOLS_EXPIRY_H
#define LF_TOOLS_EXPIRY_H

#include <stdbool.h>

/* Prints one of doctor's warnings if a certificate in the PEM file has expired, is not valid yet,
 * or expires soon. Of authorities, one that is valid is enough. `path` may be NULL. */
bool expiry_warn(const char *setting, const char *path, bool authorities);

#endif
