/* A watch that is kept open: it follows the client from member to member, and retries. */
#ifndef LF_CORE_WATCH_H
#define LF_CORE_WATCH_H

#include "core/timer.h"
#include "etcd/transport.h"
#include "util/list.h"

struct watch;

/* It hears of each (re)creation, of events, and of a refusal. It may stop the watch. */
typedef void (*watch_listener)(struct core *core, struct watch *watch,
                               const struct etcd_watch_reply *reply);

/* Zeroed, it is stopped. */
struct watch {
    watch_listener listener;
    struct etcd_watch_request request; /* borrows from the owner */
    struct list link;
    struct exchange *exchange;
    struct timer timer; /* when to open it, or when to give up on its creation */
    size_t member;
    uint64_t login;
    unsigned failures;

    /* While live, every event in (from, reached] has been delivered. */
    bool live;
    int64_t from;
    int64_t reached;
};

void lfi_watch_start(struct core *core, struct watch *watch, struct etcd_watch_request request,
                     watch_listener listener);
void lfi_watch_stop(struct core *core, struct watch *watch);
void lfi_watch_reopen(struct core *core, struct watch *watch);
void lfi_watches_reopen(struct core *core);

#endif
