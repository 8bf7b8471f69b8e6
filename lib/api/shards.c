/* A member of a group of shards. */
#include "api/client.h"
#include "api/validity.h"
#include "util/holder_info.h"

#include <stdio.h>

struct shard_handle {
    struct validity validity;
    struct listener listener;
    char *name; /* of its lock */
};

struct lf_shards {
    struct group_owner owner;
    lf_client *client;
    struct group *group;      /* NULL once the core has ended it */
    struct listener listener; /* for the end of the membership */
    struct listener pulse;    /* its event shows that the caller still dispatches */
    struct shard_handle *each;
    int count; /* of those that are set up */
    char name[];
};

static struct bytes stamp(const lf_client *client, char value[HOLDER_VALUE_MAX])
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const int64_t unix_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / MILLISECOND;
    return lfi_holder_info_stamp(client->holder_info, unix_ms, value);
}

static void notify(struct group_owner *owner, int shard, const struct notice *notice)
{
    lf_shards *shards = CONTAINER_OF(owner, lf_shards, owner);
    struct event_queue *events = &shards->client->events;
    struct notice event = *notice;
    if (notice->last) {
        shards->group = NULL;
        lfi_events_post(events, &shards->listener, notice);
    } else if (shard == WHOLE_GROUP) {
        /* A type that is never dropped. */
        lfi_events_post(events, &shards->pulse, &(struct notice){.type = LF_EVENT_DONE});
    } else {
        struct validity *validity = &shards->each[shard].validity;
        if (notice->type == LF_EVENT_ACQUIRED) {
            validity_begin(validity, notice->token, notice->deadline);
        }
        event.deadline = atomic_load(&validity->deadline);
        lfi_events_post(events, &shards->each[shard].listener, &event);
    }
}

static bool move_deadline(struct group_owner *owner, int shard, int64_t deadline)
{
    return validity_move(&CONTAINER_OF(owner, lf_shards, owner)->each[shard].validity, deadline);
}

/* The caller does not see this event. */
static bool proceed(struct listener *listener, lf_event *event)
{
    (void)event;
    const lf_shards *shards = CONTAINER_OF(listener, lf_shards, pulse);
    char value[HOLDER_VALUE_MAX];
    if (shards->group) {
        lfi_runtime_proceed_in_group(&shards->client->runtime, shards->group,
                                     stamp(shards->client, value));
    }
    return false;
}

static void init_listener(struct listener *listener, const char *name, lf_shards *shards, int shard,
                          lf_event_fn callback, void *user)
{
    lfi_listener_init(listener, name);
    listener->callback = callback;
    listener->user = user;
    listener->handles = (struct event_handles){.shards = shards, .shard = shard};
}

/* False without memory. */
static bool add_shard(lf_shards *shards)
{
    struct shard_handle *shard = &shards->each[shards->count];
    char name[LF_NAME_MAX + 1];
    snprintf(name, sizeof name, "%s/%d", shards->name, shards->count);
    shard->name = bytes_duplicate(bytes_of(name));
    if (!shard->name || !lfi_mirror_open(&shards->client->mirrors, &shard->validity.mirror)) {
        free(shard->name);
        return false;
    }
    init_listener(&shard->listener, shard->name, shards, shards->count++, shards->listener.callback,
                  shards->listener.user);
    return lfi_listener_reserve(&shard->listener) == 0;
}

static int join(lf_shards *shards, int count)
{
    shards->each = calloc((size_t)count, sizeof *shards->each);
    bool ready = shards->each && lfi_listener_reserve(&shards->listener) == 0 &&
                 lfi_listener_reserve(&shards->pulse) == 0;
    while (ready && shards->count < count) {
        ready = add_shard(shards);
    }
    char value[HOLDER_VALUE_MAX];
    const struct group_spec spec = {shards->name, count, stamp(shards->client, value),
                                    &shards->owner};
    const int code =
        ready ? lfi_runtime_join_group(&shards->client->runtime, &spec, &shards->group) : LF_ENOMEM;
    if (code == LF_EINVAL) {
        return FAIL(code, "group \"%s\": this client is a member already", shards->name);
    }
    return code == 0 ? 0 : FAIL(code, "out of memory");
}

/* A callback that is still running may use any shard, so all the listeners go first. */
static void destroy(lf_shards *shards)
{
    lf_client *client = shards->client;
    for (int i = 0; i < shards->count; i++) {
        shards->each[i].listener.callback = NULL;
    }
    lfi_listener_clear(&shards->listener, &client->events, &client->runtime);
    lfi_listener_clear(&shards->pulse, &client->events, &client->runtime);
    for (int i = 0; i < shards->count; i++) {
        lfi_listener_clear(&shards->each[i].listener, &client->events, &client->runtime);
    }
    for (int i = 0; i < shards->count; i++) {
        lfi_mirror_close(&client->mirrors, &shards->each[i].validity.mirror);
        free(shards->each[i].name);
    }
    free(shards->each);
    free(shards);
}

static int check_group(const char *name, int count)
{
    const int code = lfi_check_name(name);
    if (code != 0) {
        return code;
    }
    if (strlen(name) > LF_NAME_MAX - GROUP_SUFFIX_MAX) {
        return FAIL(LF_ELIMIT, "a group's name has at most %zu bytes",
                    LF_NAME_MAX - GROUP_SUFFIX_MAX);
    }
    if (count < 1 || count > LF_SHARDS_MAX) {
        return FAIL(count < 1 ? LF_EINVAL : LF_ELIMIT,
                    "group \"%s\": a group has 1 to %d shards, not %d", name, LF_SHARDS_MAX, count);
    }
    return 0;
}

int lf_shards_join(lf_client *client, const char *name, int count, lf_event_fn callback, void *user,
                   lf_shards **out)
{
    if (!callback || !out) {
        return FAIL(LF_EINVAL, "lf_shards_join needs a callback and a place for the handle");
    }
    int code = check_group(name, count);
    code = code != 0 ? code : lfi_client_enter(client);
    if (code != 0) {
        return code;
    }
    code = lfi_client_check_open(client);
    lf_shards *shards = code == 0 ? calloc(1, sizeof *shards + strlen(name) + 1) : NULL;
    if (!shards) {
        return lfi_client_leave(client, code != 0 ? code : FAIL(LF_ENOMEM, "out of memory"));
    }
    shards->owner = (struct group_owner){notify, move_deadline};
    shards->client = client;
    bytes_store(shards->name, bytes_of(name));
    init_listener(&shards->listener, shards->name, shards, WHOLE_GROUP, callback, user);
    init_listener(&shards->pulse, shards->name, shards, WHOLE_GROUP, callback, user);
    shards->pulse.on_dispatch = proceed;
    code = join(shards, count);
    if (code != 0) {
        destroy(shards);
        return lfi_client_leave(client, code);
    }
    lfi_client_retain(client);
    *out = shards;
    return lfi_client_leave(client, 0);
}

static int enter(const lf_shards *shards)
{
    return shards ? lfi_client_enter(shards->client) : FAIL(LF_EINVAL, "the handle is NULL");
}

static int64_t time_left(const lf_shards *shards, int shard, int64_t token)
{
    if (!shards || shard < 0 || shard >= shards->count) {
        return 0;
    }
    struct validity *validity = &shards->each[shard].validity;
    if (!client_forked(shards->client)) {
        return validity_left_under(validity, token);
    }
    return runtime_ended_in_parent(&shards->client->runtime)
               ? 0
               : lfi_mirror_left(&validity->mirror, &token);
}

bool lf_shards_holds(const lf_shards *shards, int shard, int64_t token)
{
    return time_left(shards, shard, token) > 0;
}

int64_t lf_shards_remaining_ms(const lf_shards *shards, int shard, int64_t token)
{
    return time_left(shards, shard, token) / MILLISECOND;
}

int lf_shards_release(lf_shards *shards, int shard, int64_t token)
{
    int code = enter(shards);
    if (code != 0) {
        return code;
    }
    if (shard < 0 || shard >= shards->count) {
        return lfi_client_leave(
            shards->client, FAIL(LF_EINVAL, "group \"%s\" has no shard %d", shards->name, shard));
    }
    if (!lf_shards_holds(shards, shard, token)) {
        code = FAIL(LF_ELOST, "that hold of lock \"%s\" has ended", shards->each[shard].name);
    }
    if (shards->group) {
        lfi_runtime_release_shard(&shards->client->runtime, shards->group, shard, token);
    }
    return lfi_client_leave(shards->client, code);
}

int lf_shards_leave(lf_shards *shards)
{
    const int code = enter(shards);
    if (code != 0) {
        return code;
    }
    if (shards->group) {
        lfi_runtime_leave_group(&shards->client->runtime, shards->group);
    }
    return lfi_client_leave(shards->client, 0);
}

void lf_shards_free(lf_shards *shards)
{
    if (!shards || client_forked(shards->client)) {
        return;
    }
    lf_client *client = shards->client;
    lfi_runtime_lock(&client->runtime);
    if (shards->group) {
        lfi_runtime_abandon_group(&client->runtime, shards->group);
        shards->group = NULL;
    }
    destroy(shards);
    lfi_runtime_unlock(&client->runtime);
    lfi_client_drop(client);
}
