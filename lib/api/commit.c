#include "api/commit.h"

/* It is sent as the two ends of a range. */
#define LISTED_PREFIX_MAX (LF_TXN_BYTES_MAX / 2)

/* It lives until its event is dispatched. */
struct async_commit {
    struct async_call call;
    struct commit commit;
    struct etcd_op ops[]; /* then the compares, and then the strings */
};

static int check_fence(const char *lock, int64_t token, bool writes)
{
    if (lock || token != 0) {
        return lfi_check_token(lock, token);
    }
    return writes ? FAIL(LF_EINVAL, "a write needs a lock and its token; only a read does not") : 0;
}

int lfi_check_listing(const char *lock, int64_t token, const char *prefix)
{
    if (!prefix) {
        return FAIL(LF_EINVAL, "the prefix is NULL");
    }
    return strnlen(prefix, LISTED_PREFIX_MAX + 1) > LISTED_PREFIX_MAX
               ? FAIL(LF_ELIMIT, "the prefix is too long: the limit is %ld bytes",
                      LISTED_PREFIX_MAX)
               : check_fence(lock, token, false);
}

int lfi_make_op(enum etcd_op_kind kind, const char *key, struct bytes value, size_t room,
                struct etcd_op *out)
{
    if (!key || !*key) {
        return FAIL(LF_EINVAL, "the key is empty");
    }
    if (!value.data && value.size > 0) {
        return FAIL(LF_EINVAL, "the value for \"%.1100s\" is NULL, but its size is not 0", key);
    }
    const size_t key_size = strnlen(key, room + 1);
    if (key_size > room || value.size > room - key_size) {
        return FAIL(LF_ELIMIT,
                    "\"%.200s\" is too large: the limit is %ld bytes for the keys and values of "
                    "one fenced call",
                    key, LF_TXN_BYTES_MAX);
    }
    *out = (struct etcd_op){.kind = kind, .key = {key, key_size}, .value = value};
    return 0;
}

int lfi_make_commit(const char *lock, int64_t token, struct steps steps, struct commit *out)
{
    *out = (struct commit){.operation.kind = OPERATION_COMMIT,
                           .name = lock ? lock : "",
                           .token = token,
                           .steps = steps};
    const int code = check_fence(lock, token, steps_write(&steps));
    return code == 0 && !lock && steps.op_count + steps.compare_count == 0
               ? FAIL(LF_EINVAL, "the txn is empty, and there is no token to check")
               : code;
}

static struct async_call *async_at(struct list *link)
{
    return CONTAINER_OF(link, struct async_call, link);
}

void lfi_async_report(struct async_call *async, struct notice notice)
{
    notice.type = LF_EVENT_DONE;
    async->ended = true;
    lfi_events_post(&async->client->events, &async->listener, &notice);
}

static void report(struct operation *operation, int code, const char *error)
{
    struct async_commit *async = operation->context;
    lfi_async_report(&async->call, (struct notice){.code = code,
                                                   .error = error,
                                                   .token = async->commit.token,
                                                   .result = async->commit.result});
}

static void retire(struct async_call *async)
{
    lf_client *client = async->client;
    list_remove(&async->link);
    client->async_commits.count--;
    client->async_commits.bytes -= async->bytes;
    lfi_listener_clear(&async->listener, &client->events, &client->runtime);
}

/* It makes room before the callback runs, so that one can commit again. */
static bool on_dispatch(struct listener *listener, lf_event *event)
{
    struct async_call *async = CONTAINER_OF(listener, struct async_call, listener);
    retire(async);
    event->spent = async;
    return true;
}

/* NULL without memory. */
static struct async_commit *copy_of(const struct commit *commit, size_t bytes)
{
    const struct steps *steps = &commit->steps;
    const struct bytes name = bytes_of(commit->name);
    struct async_commit *async =
        malloc(sizeof *async + steps->op_count * sizeof *steps->ops +
               steps->compare_count * sizeof *steps->compares + bytes + name.size + 2);
    if (!async) {
        return NULL;
    }
    *async = (struct async_commit){.call = {.operation = &async->commit.operation, .bytes = bytes},
                                   .commit = *commit};
    struct etcd_compare *compares = (struct etcd_compare *)(async->ops + steps->op_count);
    char *text = (char *)(compares + steps->compare_count);
    async->commit.steps = (struct steps){.compares = compares, .ops = async->ops};
    steps_append(&async->commit.steps, steps, &text);
    async->commit.proclaimed = bytes_push(&text, commit->proclaimed);
    async->commit.name = bytes_push(&text, name).data;
    return async;
}

static int check_room(const lf_client *client, size_t bytes)
{
    return client->async_commits.count < LF_ASYNC_MAX &&
                   client->async_commits.bytes + bytes <= LF_ASYNC_BYTES_MAX
               ? lfi_client_check_open(client)
               : FAIL(LF_ELIMIT,
                      "too many async commits await their callback: the limit is %d, of %ld bytes "
                      "in all",
                      LF_ASYNC_MAX, LF_ASYNC_BYTES_MAX);
}

int lfi_async_submit(lf_client *client, struct async_call *async, const char *name,
                     lf_event_fn callback, void *user)
{
    int code = check_room(client, async->bytes);
    async->client = client;
    lfi_listener_init(&async->listener, name);
    async->listener.callback = callback;
    async->listener.user = user;
    async->listener.on_dispatch = on_dispatch;
    list_init(&async->link);
    list_append(&client->async_commits.all, &async->link);
    client->async_commits.count++;
    client->async_commits.bytes += async->bytes;
    code = code != 0 ? code : lfi_listener_reserve(&async->listener);
    if (code != 0) {
        retire(async);
        free(async);
        return code;
    }
    lfi_runtime_submit_async(&client->runtime, async->operation);
    return 0;
}

int lfi_commit_async(lf_client *client, const struct commit *commit, lf_event_fn callback,
                     void *user)
{
    struct async_commit *async =
        copy_of(commit, steps_text_size(&commit->steps) + commit->proclaimed.size);
    if (!async) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    struct operation *operation = &async->commit.operation;
    async->commit.wants_result = true;
    async->commit.waits_its_turn = operation->timeout == 0;
    operation->timeout = operation->timeout ? operation->timeout : client->timeout;
    operation->done = report;
    operation->context = async;
    return lfi_async_submit(client, &async->call, async->commit.name, callback, user);
}

int lf_client_cancel(lf_client *client, const void *user)
{
    const int code = lfi_client_enter(client);
    if (code != 0) {
        return code;
    }
    LIST_EACH (link, &client->async_commits.all) {
        struct async_call *async = async_at(link);
        if (async->listener.user == user && !async->ended) {
            lfi_runtime_cancel_operation(&client->runtime, async->operation);
        }
    }
    return lfi_client_leave(client, 0);
}

void lfi_commits_forget(lf_client *client)
{
    for (struct list *link; (link = list_pop(&client->async_commits.all));) {
        retire(async_at(link));
        free(async_at(link));
    }
}
