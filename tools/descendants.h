/* The descendants of this process, called its tree. As their subreaper it inherits every orphan
 * among them, so none escapes by setsid or a double fork, and the tree is gone when it has no child
 * left.
 *
 * /proc may hide processes, or be missing. But a process can always find its own children, and
 * killing those makes their children its own, until none is left. */
#ifndef LF_TOOLS_DESCENDANTS_H
#define LF_TOOLS_DESCENDANTS_H

#include <stdbool.h>

#define DESCENDANTS_REFRESH_MS 1000

/* Becomes the subreaper. Children that exist already, such as a shell's process substitutions, are
 * no part of the tree. False, with errno, on failure. */
bool descendants_adopt(void);

/* Keeps the search for children quick where /proc does not list them. Call it at least every
 * DESCENDANTS_REFRESH_MS while a deadline depends on descendants_kill. */
void descendants_refresh(void);

/* Sends TERM once to each process, and CONT so that stopped ones act on it. It misses a process
 * only if /proc shows neither it nor its parent, and that parent is not the caller. */
void descendants_terminate(void);

/* Kills and reaps the tree, and does not return while any of it lives. False if a process outlived
 * its KILL, because it belongs to another user or was stuck in the kernel. */
bool descendants_kill(void);

#endif
