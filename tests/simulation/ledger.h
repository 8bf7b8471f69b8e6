/* A holder's state in etcd: bursts of commits to a few keys, some of them cancelled or impatient.
 * Each must happen at most once, in order, under its token, and as its caller is told. */
#ifndef SIMULATION_LEDGER_H
#define SIMULATION_LEDGER_H

#include "caller.h"

/* The keys are the prefix and one of so many letters from "a". */
#define LEDGER_PREFIX "ledger-"
#define LEDGER_KEYS 20

void ledger_reset(void);

/* The hold is exclusive. The writer is its client, or one that was given the token. */
void ledger_work(struct hold *hold, struct client *writer);

void ledger_review(const struct change *change);

/* The key's last write at that revision, or 0 if it did not exist. */
int64_t ledger_key_revision(struct bytes key, int64_t revision);

#endif
