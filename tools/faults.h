/* Faults of etcd's releases that bear on leases and watches. */
#ifndef LF_TOOLS_FAULTS_H
#define LF_TOOLS_FAULTS_H

#include <stddef.h>

/* Prints a warning for each fault of that version, and gives their number. */
size_t faults_print(const char *version);

#endif
