#include "api/mailbox.h"

#include "api/event.h"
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

int lfi_mailbox_init(struct mailbox *mailbox)
{
    *mailbox = (struct mailbox){.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    list_init(&mailbox->events);
    return mailbox->fd >= 0 ? 0 : FAIL(LF_ENOMEM, "cannot make a descriptor: %s", strerror(errno));
}

void lfi_mailbox_clear(struct mailbox *mailbox)
{
    if (mailbox->fd >= 0) {
        close(mailbox->fd);
    }
}

static void set_readable(const struct mailbox *mailbox, bool readable)
{
    const int cancellation = defer_cancellation();
    eventfd_t count = 1;
    if (readable) {
        eventfd_write(mailbox->fd, count);
    } else {
        eventfd_read(mailbox->fd, &count);
    }
    restore_cancellation(cancellation);
}

static void take_out(struct mailbox *mailbox, lf_event *event)
{
    list_remove(&event->link);
    list_remove(&event->listener_link);
    event->listener->event_count--;
    if (list_empty(&mailbox->events) && !mailbox->closed) {
        set_readable(mailbox, false);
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

static lf_event *allocate(struct listener *listener, bool essential)
{
    lf_event *event = malloc(sizeof *event);
    struct list *spare = event || !essential ? NULL : list_pop(&listener->spares);
    if (spare) {
        listener->spare_count--;
        event = CONTAINER_OF(spare, lf_event, link);
    }
    return event;
}

static bool is_essential(lf_event_type type)
{
    return type != LF_EVENT_WAITING && type != LF_EVENT_AT_RISK && type != LF_EVENT_SAFE &&
           type != LF_EVENT_LEADER;
}

bool lfi_mailbox_post(struct mailbox *mailbox, struct listener *listener,
                      const struct notice *notice)
{
    const bool essential = is_essential(notice->type);
    const bool backlogged = !essential && listener->event_count >= BACKLOG_MAX;
    if (!listener->callback || mailbox->closed || (backlogged && notice->type != LF_EVENT_LEADER)) {
        return true;
    }
    const bool has_value = notice->type == LF_EVENT_LEADER && notice->token != 0;
    const struct bytes source = notice->code != 0 ? bytes_of(notice->error) : notice->value;
    char *text = notice->code != 0 || has_value ? bytes_duplicate(source) : NULL;
    lf_event *event = has_value && !text ? NULL : allocate(listener, essential);
    if (!event) {
        free(text);
        return false;
    }
    lf_event *outdated =
        backlogged ? CONTAINER_OF(listener->events.previous, lf_event, listener_link) : NULL;
    *event = (lf_event){
        .listener = listener,
        .serial = ++mailbox->posted,
        .type = notice->type,
        .code = notice->code,
        .loss = notice->loss,
        .token = notice->token,
        .deadline = notice->deadline,
        .text = text,
        .text_size = source.size,
    };
    if (list_empty(&mailbox->events)) {
        set_readable(mailbox, true);
    }
    list_init(&event->link);
    list_init(&event->listener_link);
    list_append(&mailbox->events, &event->link);
    list_append(&listener->events, &event->listener_link);
    listener->event_count++;
    if (outdated) {
        take_out(mailbox, outdated);
        free(outdated->text);
        recycle(outdated);
    }
    return true;
}

static bool in_callback(const struct mailbox *mailbox)
{
    return mailbox->dispatching && pthread_equal(mailbox->dispatcher, pthread_self());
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
static bool deliver(struct mailbox *mailbox, struct runtime *runtime, lf_event *posted)
{
    const struct listener *listener = posted->listener;
    const lf_event_fn callback = listener->callback;
    void *user = listener->user;
    char name[LF_NAME_MAX + 1];
    take_out(mailbox, posted);
    lf_event event = *posted;
    event.name = bytes_store(name, bytes_of(listener->name)).data;
    recycle(posted);

    mailbox->running = listener;
    lfi_runtime_unlock(runtime);
    if (event.code != 0) {
        lfi_error_set("%s", event.text ? event.text : lfi_error_summary(event.code));
    }
    if (callback) {
        /* A callback that never returned would keep the handle's free waiting for ever. */
        const int cancellation = defer_cancellation();
        callback(&event, user);
        restore_cancellation(cancellation);
    }
    free(event.text);
    if (!relock(runtime)) {
        return false;
    }
    mailbox->running = NULL;
    lfi_runtime_announce(runtime);
    return true;
}

/* Events that come meanwhile wait for the next call, so the caller's loop gets its turn. */
static bool deliver_due(struct mailbox *mailbox, struct runtime *runtime)
{
    const uint64_t last = mailbox->posted;
    mailbox->dispatching = true;
    mailbox->dispatcher = pthread_self();
    while (!mailbox->closed && !list_empty(&mailbox->events)) {
        if (CONTAINER_OF(mailbox->events.next, lf_event, link)->serial > last) {
            /* The descriptor has been readable all along: an edge-triggered loop needs an edge. */
            set_readable(mailbox, true);
            break;
        }
        if (!deliver(mailbox, runtime, CONTAINER_OF(list_pop(&mailbox->events), lf_event, link))) {
            return false;
        }
    }
    mailbox->dispatching = false;
    lfi_runtime_announce(runtime);
    return true;
}

int lfi_mailbox_dispatch(struct mailbox *mailbox, struct runtime *runtime, int timeout_ms)
{
    lfi_runtime_lock(runtime);
    if (in_callback(mailbox)) {
        lfi_runtime_unlock(runtime);
        return FAIL(LF_EINVAL, "a callback cannot call lf_client_dispatch");
    }
    const int64_t deadline = clock_after(clock_span(timeout_ms));
    if (list_empty(&mailbox->events) && timeout_ms != 0) {
        /* A signal ends this early, so that the caller's loop can look at its flags. */
        struct pollfd due = {.fd = mailbox->fd, .events = POLLIN};
        lfi_runtime_unlock(runtime);
        poll(&due, 1, timeout_ms);
        if (!relock(runtime)) {
            return runtime_check_parent(runtime);
        }
    }
    while (mailbox->dispatching && !mailbox->closed && lfi_runtime_await(runtime, deadline)) {
    }
    if (!mailbox->dispatching && !deliver_due(mailbox, runtime)) {
        return runtime_check_parent(runtime);
    }
    const bool closed = mailbox->closed;
    lfi_runtime_unlock(runtime);
    return closed ? FAIL(LF_ECANCELED, "the client is closed") : 0;
}

void lfi_mailbox_close(struct mailbox *mailbox, struct runtime *runtime, int64_t deadline)
{
    mailbox->closed = true;
    set_readable(mailbox, true);
    lfi_runtime_announce(runtime);
    while (mailbox->running && !in_callback(mailbox) && lfi_runtime_await(runtime, deadline)) {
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

void lfi_listener_clear(struct listener *listener, struct mailbox *mailbox, struct runtime *runtime)
{
    listener->callback = NULL;
    for (struct list *link; (link = list_pop(&listener->events));) {
        lf_event *event = CONTAINER_OF(link, lf_event, listener_link);
        take_out(mailbox, event);
        free(event->text);
        free(event);
    }
    while (mailbox->running == listener && !in_callback(mailbox)) {
        lfi_runtime_await(runtime, NEVER);
    }
    for (struct list *link; (link = list_pop(&listener->spares));) {
        free(CONTAINER_OF(link, lf_event, link));
    }
}
