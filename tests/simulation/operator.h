/* The operations that look at a lock from outside, or break it, checked against the store. */
#ifndef SIMULATION_OPERATOR_H
#define SIMULATION_OPERATOR_H

#include "client.h"

/* The client must be open. */
void operator_list(struct client *client, const char *name);
void operator_ask_leader(struct client *client, const char *name);
void operator_break(struct client *client, const char *name, bool at_once);
void operator_inspect(struct client *client);
void operator_reap(struct client *client, int64_t lease);
void operator_advance(struct client *client, int64_t past);

struct transfer_outcome {
    bool ended;
    int code;
    const char *error;
};

/* A NULL value means the next in line. */
const struct transfer_outcome *operator_transfer(struct client *client, const char *name,
                                                 const char *value, int64_t timeout);

#endif
