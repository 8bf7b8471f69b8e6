/* A client's events, from the core's notices to the caller's callbacks. The client's mutex guards
 * all of it. */
#ifndef LF_API_MAILBOX_H
#define LF_API_MAILBOX_H

#include "runtime/runtime.h"

/* A handle's callback, and its share of the mailbox. */
struct listener {
    lf_event_fn callback; /* without one, events are dropped */
    void *user;
    const char *name;
    struct list events;
    size_t event_count;
    struct list spares;
    size_t spare_count;
};

struct mailbox {
    int fd; /* readable while there are events, and once closed */
    struct list events;
    uint64_t posted;
    bool closed;
    bool dispatching;
    pthread_t dispatcher;
    const struct listener *running;
};

/* 0, or LF_ENOMEM with the cause recorded. */
int lfi_mailbox_init(struct mailbox *mailbox);
void lfi_mailbox_clear(struct mailbox *mailbox);

/* No callback starts afterwards. It waits until the deadline for one that is running. */
void lfi_mailbox_close(struct mailbox *mailbox, struct runtime *runtime, int64_t deadline);

/* While unlocked. Only its wait for the first event is a cancellation point. */
int lfi_mailbox_dispatch(struct mailbox *mailbox, struct runtime *runtime, int timeout_ms);

/* The notice's type becomes the event's. False if there was no memory for the event. */
bool lfi_mailbox_post(struct mailbox *mailbox, struct listener *listener,
                      const struct notice *notice);

void lfi_listener_init(struct listener *listener, const char *name);

/* Sets memory aside for the events that end a wait or a hold, which must not be lost. Gives 0, or
 * LF_ENOMEM with the cause recorded. */
int lfi_listener_reserve(struct listener *listener);

/* Drops its events, and waits for its callback unless that is the caller. */
void lfi_listener_clear(struct listener *listener, struct mailbox *mailbox,
                        struct runtime *runtime);

#endif
