#include "runtime/event_queue.h"

#include "runtime/thread.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Past this many undispatched events of a handle, only those that end a wait or a hold are added.
 */
#define BACKLOG_MAX 1024

/* A grant, a loss and a release. */
#define SPARES 3

int lfi_events_init(struct event_queue *queue)
{
    *queue = (struct event_queue){.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    list_init(&queue->events);
    return queue->fd >= 0 ? 0 : FAIL(LF_ENOMEM, "cannot make a descriptor: %s", strerror(errno));
}

void lfi_events_clear(struct event_queue *queue)
{
    if (queue->fd >= 0) {
        close(queue->fd);
    }
}

static void set_readable(const struct event_queue *queue, bool readable)
{
    const int cancellation = defer_cancellation();
    eventfd_t count = 1;
    if (readable) {
        eventfd_write(queue->fd, count);
    } else {
        eventfd_read(queue->fd, &count);
    }
    restore_cancellation(cancellation);
}

static void take_out(struct event_queue *queue, lf_event *event)
{
    list_remove(&event->link);
    list_remove(&event->listener_link);
    event->listener->event_count--;
    if (list_empty(&queue->events) && !queue->closed) {
        set_readable(queue, false);
    }
}

static void keep_spare(struct listener *listener, lf_event *event)
{
    list_init(&event->link);
    list_append(&listener->spares, &event->link);
    listener->spare_count++;
}

static void recycle(lf_event *event)
{
    if (event->listener->spare_count < SPARES) {
        keep_spare(event->listener, event);
    } else {
        free(event);
    }
}

static lf_event *allocate(struct listener *listener, bool spare_will_do)
{
    lf_event *event = malloc(sizeof *event);
    struct list *spare = event || !spare_will_do ? NULL : list_pop(&listener->spares);
    if (spare) {
        listener->spare_count--;
        event = CONTAINER_OF(spare, lf_event, link);
    }
    return event;
}

static bool is_essential(lf_event_type type)
{
    return type != LF_EVENT_WAITING && type != LF_EVENT_AT_RISK && type != LF_EVENT_SAFE &&
           !is_report(type);
}

/* A watch's events are never dropped, but must leave the spares to its failure. */
static bool may_take_spare(lf_event_type type)
{
    return is_essential(type) && type != LF_EVENT_RESET && type != LF_EVENT_KEYS &&
           type != LF_EVENT_SYNCED;
}

bool lfi_events_post(struct event_queue *queue, struct listener *listener,
                     const struct notice *notice)
{
    const bool essential = is_essential(notice->type);
    const bool backlogged = !essential && listener->event_count >= BACKLOG_MAX;
    if (!listener->callback || queue->closed || (backlogged && !is_report(notice->type))) {
        free(notice->result);
        return true;
    }
    const bool has_value = is_report(notice->type) && notice->token != 0;
    const struct bytes source = notice->code != 0 ? bytes_of(notice->error) : notice->value;
    char *text = notice->code != 0 || has_value ? bytes_duplicate(source) : NULL;
    lf_event *event = has_value && !text ? NULL : allocate(listener, may_take_spare(notice->type));
    if (!event) {
        free(text);
        free(notice->result);
        return false;
    }
    lf_event *outdated =
        backlogged ? CONTAINER_OF(listener->events.previous, lf_event, listener_link) : NULL;
    *event = (lf_event){
        .listener = listener,
        .handles = listener->handles,
        .serial = ++queue->posted,
        .type = notice->type,
        .code = notice->code,
        .loss = notice->loss,
        .token = notice->token,
        .deadline = notice->deadline,
        .text = text,
        .text_size = source.size,
        .result = notice->result,
    };
    if (list_empty(&queue->events)) {
        set_readable(queue, true);
    }
    list_init(&event->link);
    list_init(&event->listener_link);
    list_append(&queue->events, &event->link);
    list_append(&listener->events, &event->listener_link);
    listener->event_count++;
    if (outdated) {
        take_out(queue, outdated);
        free(outdated->text);
        recycle(outdated);
    }
    return true;
}

static bool in_callback(const struct event_queue *queue)
{
    return queue->dispatching && pthread_equal(queue->dispatcher, pthread_self());
}

/* Locks again after the caller's code has run, unless that forked and this is the child. */
static bool relock(struct runtime *runtime)
{
    if (runtime_forked(runtime)) {
        return false;
    }
    lfi_runtime_lock(runtime);
    return true;
}

/* The callback gets a copy, as it may free the handle. The result is that of relock. */
static bool deliver(struct event_queue *queue, struct runtime *runtime, lf_event *posted)
{
    struct listener *listener = posted->listener;
    const lf_event_fn callback = listener->callback;
    void *user = listener->user;
    char name[LF_NAME_MAX + 1];
    take_out(queue, posted);
    lf_event event = *posted;
    event.name = bytes_store(name, bytes_of(listener->name)).data;
    recycle(posted);
    const bool wanted = !listener->on_dispatch || listener->on_dispatch(listener, &event);

    queue->running = listener;
    lfi_runtime_unlock(runtime);
    if (event.code != 0 && event.text) {
        lfi_error_set("%s", event.text);
    } else if (event.code != 0) {
        lfi_error_set("%s (no memory for the details)", lfi_error_summary(event.code));
    }
    if (callback && wanted) {
        /* A callback that never returned would keep the handle's free waiting for ever. */
        const int cancellation = defer_cancellation();
        callback(&event, user);
        restore_cancellation(cancellation);
    }
    free(event.text);
    free(event.result);
    free(event.spent);
    if (!relock(runtime)) {
        return false;
    }
    queue->running = NULL;
    lfi_runtime_broadcast(runtime);
    return true;
}

/* Events that come meanwhile wait for the next call, so the caller's loop gets its turn. */
static bool deliver_due(struct event_queue *queue, struct runtime *runtime)
{
    const uint64_t last = queue->posted;
    queue->dispatching = true;
    queue->dispatcher = pthread_self();
    while (!queue->closed && !list_empty(&queue->events)) {
        if (CONTAINER_OF(queue->events.next, lf_event, link)->serial > last) {
            /* The descriptor has been readable all along: an edge-triggered loop needs an edge. */
            set_readable(queue, true);
            break;
        }
        if (!deliver(queue, runtime, CONTAINER_OF(list_pop(&queue->events), lf_event, link))) {
            return false;
        }
    }
    queue->dispatching = false;
    lfi_runtime_broadcast(runtime);
    return true;
}

int lfi_events_dispatch(struct event_queue *queue, struct runtime *runtime, int timeout_ms)
{
    lfi_runtime_lock(runtime);
    if (in_callback(queue)) {
        lfi_runtime_unlock(runtime);
        return FAIL(LF_EINVAL, "a callback cannot call lf_client_dispatch");
    }
    const int64_t deadline = clock_after(clock_span(timeout_ms));
    if (list_empty(&queue->events) && timeout_ms != 0) {
        /* A signal ends this early, so that the caller's loop can look at its flags. */
        struct pollfd due = {.fd = queue->fd, .events = POLLIN};
        lfi_runtime_unlock(runtime);
        poll(&due, 1, timeout_ms);
        if (!relock(runtime)) {
            return runtime_check_parent(runtime);
        }
    }
    while (queue->dispatching && !queue->closed && lfi_runtime_await(runtime, deadline)) {
    }
    if (!queue->dispatching && !deliver_due(queue, runtime)) {
        return runtime_check_parent(runtime);
    }
    const bool closed = queue->closed;
    lfi_runtime_unlock(runtime);
    return closed ? FAIL(LF_ECANCELED, "the client is closed") : 0;
}

void lfi_events_close(struct event_queue *queue, struct runtime *runtime, int64_t deadline)
{
    queue->closed = true;
    set_readable(queue, true);
    lfi_runtime_broadcast(runtime);
    while (queue->running && !in_callback(queue) && lfi_runtime_await(runtime, deadline)) {
    }
}

void lfi_listener_init(struct listener *listener, const char *name)
{
    *listener = (struct listener){.name = name};
    list_init(&listener->events);
    list_init(&listener->spares);
}

int lfi_listener_reserve(struct listener *listener)
{
    while (listener->callback && listener->spare_count < SPARES) {
        lf_event *event = malloc(sizeof *event);
        if (!event) {
            return FAIL(LF_ENOMEM, "out of memory");
        }
        keep_spare(listener, event);
    }
    return 0;
}

void lfi_listener_drop_events(struct listener *listener, struct event_queue *queue)
{
    for (struct list *link; (link = list_pop(&listener->events));) {
        lf_event *event = CONTAINER_OF(link, lf_event, listener_link);
        take_out(queue, event);
        free(event->text);
        free(event->result);
        free(event);
    }
}

void lfi_listener_clear(struct listener *listener, struct event_queue *queue,
                        struct runtime *runtime)
{
    listener->callback = NULL;
    lfi_listener_drop_events(listener, queue);
    while (queue->running == listener && !in_callback(queue)) {
        lfi_runtime_await(runtime, NEVER);
    }
    for (struct list *link; (link = list_pop(&listener->spares));) {
        free(CONTAINER_OF(link, lf_event, link));
    }
}
