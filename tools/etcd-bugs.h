/* Bugs of etcd's releases that bear on leases and watches. */
#ifndef LF_TOOLS_ETCD_BUGS_H
#define LF_TOOLS_ETCD_BUGS_H

#include <stddef.h>

/* Prints a warning for each bug of that version, and gives their number. */
size_t etcd_bugs_print(const char *version);

#endif
