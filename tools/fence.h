/* The lock and token under which a subcommand reads and writes. */
#ifndef LF_TOOLS_FENCE_H
#define LF_TOOLS_FENCE_H

#include "command.h"

#include <leasefence.h>

#define LOCK_VARIABLE "LEASEFENCE_LOCK"
#define TOKEN_VARIABLE "LEASEFENCE_TOKEN"

enum {
    FENCE_FLAG_LOCK,
    FENCE_FLAG_TOKEN
};

#define FENCE_FLAGS                                                                                \
    [FENCE_FLAG_LOCK] = {"lock", 0, "NAME", "the lock's name, instead of $" LOCK_VARIABLE},        \
    [FENCE_FLAG_TOKEN] = {"token", 0, "TOKEN", "the token, instead of $" TOKEN_VARIABLE}

struct fence {
    const char *lock;
    int64_t token;
};

/* Gives 0, or reports and gives the exit status. */
int fence_read(const struct invocation *call, struct fence *out);

/* Whether nothing names a token. A shared or counted hold exports 0, which is none. */
bool fence_is_absent(const struct invocation *call);

/* Asks etcd. Gives the library's code, which is LF_ESTALE if the token does not hold. */
int fence_holds(lf_client *client, const struct fence *fence);

/* How often the name is among those that fence_export_names has exported. */
size_t fence_count_held(const char *name);

/* Tells a command the names of the locks that it runs under: those of this invocation, in addition
 * to those of enclosing ones. Gives 0, or reports and gives the exit status. */
int fence_export_names(const struct invocation *call);

/* Refuses a key that would join the queue of a lock that this process runs under. Gives 0, or
 * reports and gives the exit status. */
int fence_check_key(const char *key);

#endif
