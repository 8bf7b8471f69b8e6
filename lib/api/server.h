/* Facts about the member that a client is using. */
#ifndef LF_API_SERVER_H
#define LF_API_SERVER_H

#include "leasefence.h"

#include <time.h>

/* Free *version with free(). It is NULL if etcd does not tell this user. */
int lfi_server_read_version(lf_client *client, char **version);

/* For measuring how long etcd takes, and how old an answer is. */
static inline int64_t stopwatch_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

#endif
