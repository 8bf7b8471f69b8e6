/* Judges holds against the store and against each other. It shares no logic with the core. */
#ifndef SIMULATION_REFEREE_H
#define SIMULATION_REFEREE_H

#include "caller.h"

extern struct referee {
    struct list clients;
    bool faultless; /* set for a run without faults, in which nothing may fail or be slow */

    unsigned era;
    size_t reviewed; /* changes in the store's log */
    struct granted_token *tokens;
    int64_t *broken; /* tokens that an operator has asked to break */
    size_t broken_count;
} referee;

void referee_reset(void);

/* Looks at what is new in the store. Call it after every action. */
void referee_review(void);

void referee_check_deadline(const struct hold *hold);
void referee_check_grant(const struct hold *hold);

/* False if a restore lies between the attempt's lease and now: etcd has then broken every promise.
 */
bool referee_trusts(const struct attempt *attempt);

/* After a restore, a client takes a repeated token for that of its own earlier hold. */
bool referee_token_repeats(const struct client *client, const struct hold *hold);

/* Whether a waiter has reason to leave this attempt, now that its client has that lease. */
bool referee_may_rejoin(const struct attempt *attempt, const struct stored_lease *lease);

/* The key with this token may be deleted by a client other than its own. */
void referee_expect_break(int64_t token);
bool referee_saw_break(const struct attempt *attempt);

static inline bool is_transfer_state(struct bytes value)
{
    return bytes_start_with(value, bytes_of("transfer "));
}

/* Whether others were in the way when the caller joined. */
bool referee_was_blocked(const struct caller *caller);

/* A key on a lease that no request of a running client owns, or NULL. */
const char *referee_ownerless_key(void);

/* The keys directly under a name, at a revision and in no order. Valid until the next range. */
struct key_set queue_at(const char *name, int64_t revision);

#endif
