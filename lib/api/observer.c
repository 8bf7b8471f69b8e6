#include "api/client.h"

struct lf_observer {
    struct owner owner;
    lf_client *client;
    struct observer *observer; /* NULL once the core has ended it */
    struct listener listener;
    bool failed;
    char name[];
};

static void notify(struct owner *owner, const struct notice *notice)
{
    lf_observer *observer = CONTAINER_OF(owner, lf_observer, owner);
    struct event_queue *events = &observer->client->events;
    if (notice->last) {
        observer->observer = NULL;
    }
    /* Going on after a lost event would leave the caller with the wrong leader. */
    if (!observer->failed && !lfi_events_post(events, &observer->listener, notice)) {
        const struct notice failure = {
            .type = LF_EVENT_FAILED, .code = LF_ENOMEM, .error = "out of memory"};
        observer->failed = true;
        lfi_events_post(events, &observer->listener, &failure);
    }
}

static int observe(lf_observer *observer)
{
    lf_client *client = observer->client;
    int code = lfi_client_check_open(client);
    code = code != 0 ? code : lfi_listener_reserve(&observer->listener);
    if (code != 0) {
        return code;
    }
    observer->observer = lfi_runtime_observe(&client->runtime, observer->name, &observer->owner);
    return observer->observer ? 0 : FAIL(LF_ENOMEM, "out of memory");
}

int lf_observer_new(lf_client *client, const char *name, lf_event_fn callback, void *user,
                    lf_observer **out)
{
    if (!callback || !out) {
        return FAIL(LF_EINVAL, "lf_observer_new needs a callback and a place for the observer");
    }
    int code = lfi_check_name(name);
    code = code != 0 ? code : lfi_client_enter(client);
    if (code != 0) {
        return code;
    }
    lf_observer *observer = calloc(1, sizeof *observer + strlen(name) + 1);
    if (!observer) {
        return lfi_client_leave(client, FAIL(LF_ENOMEM, "out of memory"));
    }
    observer->owner.notify = notify;
    observer->client = client;
    lfi_listener_init(&observer->listener, bytes_store(observer->name, bytes_of(name)).data);
    observer->listener.callback = callback;
    observer->listener.user = user;
    observer->listener.handles.observer = observer;
    code = observe(observer);
    if (code != 0) {
        lfi_listener_clear(&observer->listener, &client->events, &client->runtime);
        free(observer);
        return lfi_client_leave(client, code);
    }
    lfi_client_retain(client);
    *out = observer;
    return lfi_client_leave(client, 0);
}

void lf_observer_free(lf_observer *observer)
{
    if (!observer || client_forked(observer->client)) {
        return;
    }
    lf_client *client = observer->client;
    lfi_runtime_lock(&client->runtime);
    if (observer->observer) {
        lfi_runtime_stop_observing(&client->runtime, observer->observer);
    }
    lfi_listener_clear(&observer->listener, &client->events, &client->runtime);
    lfi_runtime_unlock(&client->runtime);
    free(observer);
    lfi_client_drop(client);
}
