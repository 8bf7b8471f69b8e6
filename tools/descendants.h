/* The descendants of this process. As their subreaper it inherits every orphan among them, so none
 * escapes by setsid or a double fork, and the tree is gone when it has no child left. */
#ifndef LF_TOOLS_DESCENDANTS_H
#define LF_TOOLS_DESCENDANTS_H

#include <stdbool.h>

/* Becomes the subreaper. Children that exist already, such as a shell's process substitutions, are
 * no part of the tree. False, with errno, on failure; ESRCH if /proc shows another namespace. */
bool descendants_adopt(void);

/* Sends TERM once to each process, and CONT so that stopped ones act on it. */
void descendants_terminate(void);

/* Kills and reaps the tree. It does not return while any of it lives. */
void descendants_kill(void);

#endif
