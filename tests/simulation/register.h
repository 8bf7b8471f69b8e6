/* What holders do with their tokens: read, modify and write a register. A write that is accepted
 * must be based on the write before it, or an update has been lost. */
#ifndef SIMULATION_REGISTER_H
#define SIMULATION_REGISTER_H

#include "caller.h"

void registers_reset(void);

/* These take an exclusive hold, and go on for some rounds or until it ends. */

/* In a storage of its own, behind a guard that keeps the highest token. */
void register_work_guarded(struct hold *hold);

/* In etcd, by the core's fenced txns, through any client. */
void register_work_fenced(struct hold *hold, struct client *writer);

/* Replaces a leader's value in the same way. */
void register_proclaim(struct hold *hold);

void registers_review(const struct change *change);

#endif
