/* A real etcd and the model, side by side. Every request goes to both, and the test fails unless
 * they answer alike. Revisions are the same on both sides, as both begin empty. */
#ifndef SIMULATION_COMPARISON_H
#define SIMULATION_COMPARISON_H

#include "etcd/messages.h"
#include "harness/cluster.h"

struct cluster *comparison_start(enum cluster_auth auth);
void comparison_stop(void);

/* Gives the model's reply, whose outcome must be `expected`. A login sets each side's token. */
struct etcd_reply comparison_call(struct etcd_request request, enum etcd_outcome expected);
void comparison_use_token(const char *token);

/* One watch at a time. Both wait for what the watch is to report, and compare all so far. */
void comparison_watch(struct etcd_watch_request request, enum etcd_outcome expected);
void comparison_expect_events(size_t total);

/* Waits until both sides serve requests again, over fresh connections. */
void comparison_reconnect(void);

#endif
