/* Finds this process's children without /proc, by asking the kernel about one pid at a time.
 *
 * Asking about all four million pids takes too long for a deadline. So it keeps a set of
 * candidates: the pids that were issued after this process's own, and are still in use. */
#ifndef LF_TOOLS_PID_PROBE_H
#define LF_TOOLS_PID_PROBE_H

#include <sys/types.h>

/* Forgets the candidates. Call it first in each process. */
void pid_probe_reset(void);

/* Adds the pids that were issued since the last call, and drops those that are out of use. Call it
 * about once a second, so that the pids cannot wrap round twice in between. */
void pid_probe_refresh(void);

/* Makes every pid a candidate, for when a child is known to exist and was not found. */
void pid_probe_add_all(void);

/* Refreshes the candidates, and visits those that are children of this process. */
void pid_probe_children(void (*visit)(pid_t child, void *user), void *user);

#endif
