/* A watch on the ledger. What it has reported must always be the ledger at one revision. */
#ifndef SIMULATION_CHECKED_WATCH_H
#define SIMULATION_CHECKED_WATCH_H

#include "caller.h"

void checked_watches_reset(void);

/* The client must be open. The watch is tied to the hold, unless that is NULL. */
void checked_watch_start(struct client *client, const struct hold *hold, int64_t duration);

/* The client of a watch that has yet to show the present ledger, or to end with its hold; or NULL.
 */
const char *checked_watch_behind(void);

#endif
