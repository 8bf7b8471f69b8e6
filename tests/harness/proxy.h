/*
 * A TCP proxy on loopback that injects faults between a client and one member. It runs on a thread
 * of the process that started it, so start it inside the test, not in an unchecked fixture.
 *
 * Faults act on connections, as a network's do. The gateway uses a connection for each request in
 * flight; gRPC shares one among them, so there a held or dropped request stalls all behind it.
 */
#ifndef HARNESS_PROXY_H
#define HARNESS_PROXY_H

#include <stdbool.h>
#include <stddef.h>

struct proxy;

/* Forwards to 127.0.0.1:port. With a port of 0 it is a fake member, silent until told to answer. */
struct proxy *proxy_start(int port);

/* The same, listening on another loopback address and a given port, as one address of a name. */
struct proxy *proxy_start_at(const char *address, int own_port, int port);

/* Makes it a balancer: new connections go to its ports in turn, with no check of their health. */
void proxy_add_target(struct proxy *proxy, int port);

const char *proxy_endpoint(const struct proxy *proxy); /* http://127.0.0.1:port */
int proxy_port(const struct proxy *proxy);

/* ---- Faults on all connections, new ones included. Each lasts until proxy_heal. ---- */

enum proxy_direction {
    PROXY_REQUESTS = 1,
    PROXY_REPLIES = 2,
    PROXY_BOTH = 3
};

/* Resets every connection. */
void proxy_cut(struct proxy *proxy);

/* Accepts connections, and loses all bytes and hang-ups. A heal resets those that lost any. */
void proxy_black_hole(struct proxy *proxy);

/* Acts as a proxy that knows only HTTP/1.1. HTTP/2 gets this text, or a hang-up if it is empty. */
void proxy_refuse_http2(struct proxy *proxy, const char *answer);

void proxy_delay(struct proxy *proxy, enum proxy_direction direction, int delay_ms);

/* Keeps bytes back. A heal delivers them, also if their sender has hung up since. */
void proxy_hold(struct proxy *proxy, enum proxy_direction direction);

/* These reset the open connections, and then answer each request in the member's place, in the
 * protocol that it came in: with a gRPC status, with success and these bytes as the message, or
 * with these bytes and no protocol around them. */
void proxy_answer_error(struct proxy *proxy, int grpc_code, const char *message);
void proxy_answer_body(struct proxy *proxy, const void *body, size_t size);
void proxy_answer_garbage(struct proxy *proxy, const void *bytes, size_t size);

/* Ends every fault and trap, and delivers what was held. */
void proxy_heal(struct proxy *proxy);

/* Resets the connections, old and new, whose first request contains the text; or stops doing so. */
void proxy_set_barred(struct proxy *proxy, const char *text, bool barred);

/* ---- Traps: faults that one request sets off, on its own connection. Cleartext only. ---- */

enum proxy_rpc {
    PROXY_RPC_ANY,
    PROXY_RPC_RANGE,
    PROXY_RPC_TXN,
    PROXY_RPC_GRANT,
    PROXY_RPC_REVOKE,
    PROXY_RPC_KEEPALIVE,
    PROXY_RPC_WATCH,
    PROXY_RPC_AUTHENTICATE,
    PROXY_RPC_OTHER
};

enum proxy_action {
    PROXY_CUT_REQUEST,   /* a reset; etcd never gets the request */
    PROXY_DROP_REQUEST,  /* silence; etcd never gets the request */
    PROXY_HOLD_REQUEST,  /* silence; etcd gets the request at the heal */
    PROXY_STEAL_REQUEST, /* a reset; etcd gets the request at the heal all the same */
    PROXY_CUT_REPLY,     /* etcd gets the request; a reset comes in place of the reply */
    PROXY_DROP_REPLY,    /* etcd gets the request; silence */
    PROXY_HOLD_REPLY     /* etcd gets the request; the reply comes at the heal */
};

struct proxy_trap {
    enum proxy_action action;
    enum proxy_rpc rpc;
    /* If set, the request must contain this text, as it is or at the start of a base64 field. So
     * the start of a key matches on both transports, if it has three bytes or more. */
    const char *pattern;
    int times; /* how many requests it catches: 1 by default, or -1 for all */
};

/* Sets the trap, in place of the one before. */
void proxy_set_trap(struct proxy *proxy, struct proxy_trap trap);

/* ---- What it has seen ---- */

struct proxy_counts {
    int accepted;                      /* connections since the start */
    int open;                          /* those that the client still has open */
    int most_open;                     /* the peak of that */
    int trapped;                       /* requests that the latest trap has caught */
    int requests[PROXY_RPC_OTHER + 1]; /* by kind, whatever became of them; ANY is the sum */
    size_t held_bytes;                 /* received and not yet passed on */
};

struct proxy_counts proxy_counts(struct proxy *proxy);

#endif
