/* A client's events, from the core's notices to the caller's callbacks. The client's mutex guards
 * all of it. */
#ifndef LF_RUNTIME_EVENT_QUEUE_H
#define LF_RUNTIME_EVENT_QUEUE_H

#include "runtime/runtime.h"

/* Whose event it is. At most one is set. */
struct event_handles {
    lf_lock *lock;
    lf_election *election;
    lf_observer *observer;
    lf_shards *shards;
    int shard; /* with `shards`: the one that the event is about, or -1 */
};

struct lf_event {
    struct list link;          /* in the queue, or among a listener's spares */
    struct list listener_link; /* in its listener's events */
    struct listener *listener;
    uint64_t serial;
    const char *name;
    struct event_handles handles;
    lf_event_type type;
    int code;
    lf_loss loss;
    int64_t token;
    int64_t deadline;
    char *text; /* the error if there is a code, else the leader's value; may be NULL */
    size_t text_size;
    lf_result *result; /* may be NULL */
    void *spent;       /* a listener's memory, to free after the callback */
};

static inline bool is_report(lf_event_type type)
{
    return type == LF_EVENT_LEADER || type == LF_EVENT_LEADER_UNKNOWN;
}

/* A handle's callback, and its share of the event queue. */
struct listener {
    lf_event_fn callback; /* without one, events are dropped */
    void *user;
    const char *name;
    struct event_handles handles;

    /* Optional. Runs with the mutex held just before each callback, which false skips. */
    bool (*on_dispatch)(struct listener *listener, lf_event *event);

    struct list events;
    size_t event_count;
    struct list spares;
    size_t spare_count;
};

struct event_queue {
    int fd; /* readable while there are events, and once closed */
    struct list events;
    uint64_t posted;
    bool closed;
    bool dispatching;
    pthread_t dispatcher;
    const struct listener *running;
};

/* 0, or LF_ENOMEM with the cause recorded. */
int lfi_events_init(struct event_queue *queue);
void lfi_events_clear(struct event_queue *queue);

/* No callback starts afterwards. It waits until the deadline for one that is running. */
void lfi_events_close(struct event_queue *queue, struct runtime *runtime, int64_t deadline);

/* While unlocked. Only its wait for the first event is a cancellation point. */
int lfi_events_dispatch(struct event_queue *queue, struct runtime *runtime, int timeout_ms);

/* The notice's type becomes the event's, and its result is taken in any case. False if there was no
 * memory for the event. */
bool lfi_events_post(struct event_queue *queue, struct listener *listener,
                     const struct notice *notice);

void lfi_listener_init(struct listener *listener, const char *name);

/* Sets memory aside for the events that end a wait or a hold, which must not be lost. Gives 0, or
 * LF_ENOMEM with the cause recorded. */
int lfi_listener_reserve(struct listener *listener);

void lfi_listener_drop_events(struct listener *listener, struct event_queue *queue);

/* Drops its events, and waits for its callback unless that is the caller. */
void lfi_listener_clear(struct listener *listener, struct event_queue *queue,
                        struct runtime *runtime);

#endif
