/* Inside the harness: one proxied connection, and the bytes that wait in it. */
#ifndef HARNESS_CONNECTION_H
#define HARNESS_CONNECTION_H

#include "wire.h"

/* How long etcd gets to act on a request before it learns that the client has given up. */
#define CONNECTION_LINGER_MS 500

struct flow_chunk;

/* One direction of a connection. */
struct flow {
    struct flow_chunk *first;
    struct flow_chunk *last;
    size_t bytes; /* that wait */
    bool held;
    bool dropping;
    bool blocked; /* the receiver's socket is full */
};

struct proxied_connection {
    struct proxied_connection *next;
    int client; /* -1 once closed */
    int server; /* likewise, and for a fake member */
    struct flow requests;
    struct flow replies;
    bool lost_bytes;
    char first_bytes[1024]; /* the start of the first request */
    struct wire_reader reader;
    int latest[PROXY_RPC_OTHER + 1]; /* the requests that began in the latest read that had any */
};

/* Accepts a connection and, unless the port is 0, connects it there. NULL if either fails. */
struct proxied_connection *connection_accept(int listener, int port);
void connection_free(struct proxied_connection *connection);

/* Closes a socket so that its peer notices, even if a fork has a copy of it. */
void connection_hang_up(int *fd);

/* Hangs up on both sides and forgets what waits. */
void connection_reset(struct proxied_connection *connection);

/* The time after that delay, as flows count it: in microseconds, so that a delay of 1 ms is one. */
int64_t due_in(int64_t delay_ms);

/* Queues bytes, or with a size of 0 a hang-up. */
void flow_add(struct flow *flow, const void *bytes, size_t size, int64_t due);

/* Lets the first chunk go now, and the others only when it has had time to take effect. */
void flow_stagger(struct flow *flow);

/* Sends what is due to *fd, and gives the time of its next work, or INT64_MAX. */
int64_t flow_deliver(struct flow *flow, int *fd);

#endif
