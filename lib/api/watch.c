/* A watch on the keys under a prefix. */
#include "api/commit.h"

struct lf_watch {
    struct owner owner;
    lf_client *client;
    struct prefix_watch *watch; /* NULL once the core has ended it */
    struct listener listener;
    bool failed;
    char name[];
};

static void notify(struct owner *owner, const struct notice *notice)
{
    lf_watch *watch = CONTAINER_OF(owner, lf_watch, owner);
    struct event_queue *events = &watch->client->events;
    if (notice->last) {
        watch->watch = NULL;
    }
    if (notice->code == LF_ESTALE && !watch->failed) {
        lfi_listener_drop_events(&watch->listener, events);
    }
    if (watch->failed) {
        free(notice->result);
    } else if (!lfi_events_post(events, &watch->listener, notice)) {
        /* Going on after a lost event would leave the caller with the wrong keys. */
        const struct notice failure = {
            .type = LF_EVENT_FAILED, .code = LF_ENOMEM, .error = "out of memory"};
        watch->failed = true;
        lfi_events_post(events, &watch->listener, &failure);
    }
}

/* A process that wakes from a stall may dispatch before its client's thread has seen the time. */
static bool on_dispatch(struct listener *listener, lf_event *event)
{
    lf_watch *watch = CONTAINER_OF(listener, lf_watch, listener);
    return !watch->watch || event->type == LF_EVENT_FAILED ||
           lfi_runtime_consume(&watch->client->runtime, watch->watch, event->result);
}

static int start(lf_watch *watch, const char *prefix, int64_t token)
{
    int code = lfi_client_check_open(watch->client);
    code = code != 0 ? code : lfi_listener_reserve(&watch->listener);
    if (code != 0) {
        return code;
    }
    const struct prefix_watch_spec spec = {.prefix = prefix,
                                           .name = watch->name,
                                           .token = token,
                                           .buffer = LF_WATCH_BUFFER_BYTES,
                                           .owner = &watch->owner};
    watch->watch = lfi_runtime_watch(&watch->client->runtime, &spec);
    return watch->watch ? 0 : FAIL(LF_ENOMEM, "out of memory");
}

int lf_watch_new(lf_client *client, const char *lock, int64_t token, const char *prefix,
                 lf_event_fn callback, void *user, lf_watch **out)
{
    if (!callback || !out) {
        return FAIL(LF_EINVAL, "lf_watch_new needs a callback and a place for the watch");
    }
    int code = lfi_check_listing(lock, token, prefix);
    code = code != 0 ? code : lfi_client_enter(client);
    if (code != 0) {
        return code;
    }
    const struct bytes name = bytes_of(lock ? lock : "");
    lf_watch *watch = calloc(1, sizeof *watch + name.size + 1);
    if (!watch) {
        return lfi_client_leave(client, FAIL(LF_ENOMEM, "out of memory"));
    }
    watch->owner.notify = notify;
    watch->client = client;
    lfi_listener_init(&watch->listener, bytes_store(watch->name, name).data);
    watch->listener.callback = callback;
    watch->listener.user = user;
    watch->listener.on_dispatch = on_dispatch;
    code = start(watch, prefix, token);
    if (code != 0) {
        lfi_listener_clear(&watch->listener, &client->events, &client->runtime);
        free(watch);
        return lfi_client_leave(client, code);
    }
    lfi_client_retain(client);
    *out = watch;
    return lfi_client_leave(client, 0);
}

void lf_watch_free(lf_watch *watch)
{
    if (!watch || client_forked(watch->client)) {
        return;
    }
    lf_client *client = watch->client;
    lfi_runtime_lock(&client->runtime);
    if (watch->watch) {
        lfi_runtime_stop_watching(&client->runtime, watch->watch);
    }
    lfi_listener_clear(&watch->listener, &client->events, &client->runtime);
    lfi_runtime_unlock(&client->runtime);
    free(watch);
    lfi_client_drop(client);
}
