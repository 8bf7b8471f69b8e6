/* Inside the harness: the TLS and auth side of starting a cluster. */
#ifndef HARNESS_CREDENTIALS_H
#define HARNESS_CREDENTIALS_H

#include "cluster.h"

/* Makes the keys and certificates that the options call for, and gives etcd's flags for them. */
const char *const *credentials_prepare(struct cluster *cluster);

/* Adds the user root and turns auth on, if the options call for it. */
void credentials_enable_auth(const struct cluster *cluster);

#endif
