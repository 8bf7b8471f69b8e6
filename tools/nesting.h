/* Finds the holds of the `run` and `elect` that enclose this process, so that it does not wait for
 * a lock which they can release only after it has ended. Calls give 0, or report and give the exit
 * status. */
#ifndef LF_TOOLS_NESTING_H
#define LF_TOOLS_NESTING_H

#include "command.h"

#include <leasefence.h>

#define NESTED_TEXT                                                                                \
    "lock \"%s\" is held by the `leasefence` that this one runs under, so waiting for it might "   \
    "never end"

/* Tells a command who its wrappers are. Call it before wrapper_open. */
int nesting_export(void);

/* Sets *out to the first of the call's names of which enclosing wrappers have that many permits, or
 * to NULL. A hold that is not counted has them all. It asks etcd, since an environment can outlive
 * its hold. Call it after wrapper_open, and before the request. */
int nesting_find(const struct invocation *call, lf_client *client, int64_t permits,
                 const char **out);

#endif
