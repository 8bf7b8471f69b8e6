/* A watch that is kept open: it follows the client from member to member, and retries. */
#ifndef LF_CORE_CONN_WATCH_H
#define LF_CORE_CONN_WATCH_H

#include "core/conn/conn.h"
#include "util/list.h"

struct watch;

/* Hears of each (re)creation, of events, and of a refusal. It runs as the last thing in a step of
 * the connection, and may stop the watch. */
typedef void (*watch_listener)(struct watch *watch, const struct etcd_watch_reply *reply);

/* Zeroed, it is stopped. */
struct watch {
    struct etcd_watch_request request; /* borrows from the owner */

    /* With a start revision, it delivers each later revision once, whatever breaks. It then also
     * reports ETCD_COMPACTED and ETCD_BAD_REPLY, after which trying again may be in vain. */

    /* Without one: while it is live, every event in (from_rev, reached_rev] has been delivered. */
    bool live;
    int64_t from_rev;
    int64_t reached_rev;

    /* Private. */
    struct conn *conn;
    watch_listener listener;
    struct list link;
    struct exchange *exchange;
    struct timer timer; /* when to open it, or when to give up on its creation */
    size_t member;
    uint64_t login;
    uint64_t number;       /* of its creation */
    uint64_t created_then; /* the connection's newest_created, when the timer was armed */
    unsigned failures;
    unsigned slow_opens; /* in a row */
};

static inline bool watch_started(const struct watch *watch)
{
    return watch->listener != NULL;
}

void lfi_watch_start(struct conn *conn, struct watch *watch, struct etcd_watch_request request,
                     watch_listener listener);
void lfi_watch_stop(struct watch *watch);
void lfi_watch_reopen(struct watch *watch);

/* Takes the transport's reply; its tag is the watch. */
void lfi_watch_receive(struct watch *watch, const struct etcd_watch_reply *reply);

#endif
