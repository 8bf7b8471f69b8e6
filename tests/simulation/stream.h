/* Watches, from the member that serves them to the host. Each delivers in order. */
#ifndef SIMULATION_STREAM_H
#define SIMULATION_STREAM_H

#include "etcd/transport.h"

void streams_reset(void);
struct exchange *stream_open(struct transport *transport, const struct route *route,
                             const struct etcd_watch_request *request);

/* Passes on what is new in the store. Call it after every action. */
void streams_feed(void);

#endif
