/* True time, and all that is yet to happen. Nothing is taken back: an action checks whether it is
 * still wanted. Actions that are due together run in the order in which they were added. */
#ifndef SIMULATION_AGENDA_H
#define SIMULATION_AGENDA_H

#include "util/timer.h"

#define MICROSECOND (MILLISECOND / 1000)

typedef void (*action_fn)(void *subject);

void agenda_reset(void);
int64_t agenda_now(void);
void agenda_at(int64_t time, action_fn action, void *subject);
void agenda_in(int64_t delay, action_fn action, void *subject);

/* Runs the next action. If none is due by `limit`, moves time there and returns false. */
bool agenda_step(int64_t limit);

#endif
