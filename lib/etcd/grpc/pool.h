/* A transport's connections, and the loop that serves them. Each member has a main connection, and
 * a second one for writes that would otherwise hold up renewals. Each opens when it is first
 * needed.
 */
#ifndef LF_ETCD_GRPC_POOL_H
#define LF_ETCD_GRPC_POOL_H

#include "etcd/grpc/connection.h"
#include "etcd/poller.h"

/* Either connection may be NULL, retired or superseded. */
struct member_connections {
    struct grpc_connection *main;
    struct grpc_connection *bulk;
    struct dial_history history;
};

struct grpc_pool {
    struct poller poller;
    const struct transport_options *options;
    struct list connections; /* the retired ones too, until their last stream is released */
    struct list ready;       /* streams with news */
    struct member_connections members[TRANSPORT_MEMBERS_MAX];
};

/* 0, or LF_ENOMEM with the cause recorded. */
int lfi_pool_open(struct grpc_pool *pool, const struct transport_options *options);

/* Every stream must have been released. */
void lfi_pool_close(struct grpc_pool *pool);

/* Gives the stream a session. Its request leaves in the next turn. False without memory. */
bool lfi_pool_start(struct grpc_pool *pool, struct grpc_stream *stream, size_t member, bool writes);

/* For a call that is about to be released without an answer. If its connection has been silent
 * for most of the call's time, it may be a black hole, so later requests get a new one. */
void lfi_pool_note_unanswered(struct grpc_pool *pool, const struct grpc_stream *stream);

/* For a call whose server is there but cannot serve it: later requests get a new connection. */
void lfi_pool_leave_server(struct grpc_pool *pool, const struct grpc_stream *stream);

/* Sends, waits for input until the deadline, and reads. True if it was woken. */
bool lfi_pool_turn(struct grpc_pool *pool, int64_t deadline_ms);

/* Takes the next stream that has news, or gives NULL. */
struct grpc_stream *lfi_pool_next_ready(struct grpc_pool *pool);

#endif
