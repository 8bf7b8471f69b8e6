/* A candidate: an exclusive request with the caller's value, which joins again after a loss. */
#include "api/acquisition.h"
#include "api/commit.h"

#include <inttypes.h>

#define OUTAGE_CHECK_PERIOD (50 * MILLISECOND)

struct lf_election {
    lf_lock lock;
};

static lf_lock *lock_of(lf_election *election)
{
    return election ? &election->lock : NULL;
}

int lf_election_new(lf_client *client, const char *name, lf_election **out)
{
    if (!out) {
        return FAIL(LF_EINVAL, "lf_election_new needs a place for the election");
    }
    lf_lock *lock = NULL;
    const int code = lfi_handle_new(client, name, sizeof(lf_election), &lock);
    if (code == 0) {
        lock->is_election = true;
        *out = CONTAINER_OF(lock, lf_election, lock);
        lock->listener.handles = (struct event_handles){.election = *out};
    }
    return code;
}

int lf_election_set_callback(lf_election *election, lf_event_fn callback, void *user)
{
    return lf_lock_set_callback(lock_of(election), callback, user);
}

int lf_election_set_max_hold(lf_election *election, int64_t limit_ms)
{
    return lf_lock_set_max_hold(lock_of(election), limit_ms);
}

int lf_election_set_transferable(lf_election *election, bool transferable)
{
    lf_lock *lock = lock_of(election);
    int code = handle_enter(lock);
    if (code != 0) {
        return code;
    }
    if (lock->acquisition) {
        code = FAIL(LF_EINVAL, "election \"%s\": options cannot change during a campaign",
                    lock->names[0]);
    } else {
        lock->transferable = transferable;
    }
    return lfi_client_leave(lock->client, code);
}

void lf_election_free(lf_election *election)
{
    lf_lock_free(lock_of(election));
}

static int check_value(const void *value, size_t size)
{
    if (!value && size > 0) {
        return FAIL(LF_EINVAL, "the candidate's value is NULL, but its size is not 0");
    }
    if (size > LF_ELECTION_VALUE_MAX) {
        return FAIL(LF_ELIMIT, "the candidate's value is too large: the limit is %d bytes",
                    LF_ELECTION_VALUE_MAX);
    }
    return 0;
}

int lf_election_campaign(lf_election *election, const void *value, size_t size)
{
    lf_lock *lock = lock_of(election);
    int code = check_value(value, size);
    code = code != 0 ? code : handle_enter(lock);
    if (code != 0) {
        return code;
    }
    code = lock->freeing ? FAIL(LF_ECANCELED, "the handle was freed")
                         : lfi_client_check_open(lock->client);
    if (code == 0 && lock->acquisition) {
        code =
            FAIL(LF_EINVAL, "election \"%s\": this handle is a candidate already", lock->names[0]);
    }
    if (code == 0 && lock->transferable && !lock->listener.callback) {
        code = FAIL(LF_EINVAL, "election \"%s\": a transferable candidate needs a callback",
                    lock->names[0]);
    }
    code = code != 0 ? code : lfi_acquisition_start(lock, (struct bytes){value, size}, NEVER, NULL);
    return lfi_client_leave(lock->client, code);
}

static int why_campaign_ended(const lf_lock *lock)
{
    if (lock->freeing) {
        return FAIL(LF_ECANCELED, "the handle was freed");
    }
    if (lock->failures == 0) {
        return FAIL(LF_EINVAL, "election \"%s\": campaign before waiting", lock->names[0]);
    }
    return FAIL(lock->failure, "%s",
                lock->failure_text ? lock->failure_text : lfi_error_summary(lock->failure));
}

/* As for a lock: a wait lasts at least until etcd has shown where the candidate stands, or is out
 * of reach, and an outage is not reported as contention. */
static int await_term(lf_lock *lock, int timeout_ms)
{
    struct runtime *runtime = &lock->client->runtime;
    const int64_t deadline = clock_after(clock_span(timeout_ms));
    const int64_t try_ends = clock_after(clock_span(lock->client->settings.connect_timeout_ms));
    const uint64_t failures = lock->failures;
    for (;;) {
        if (!lock->acquisition || lock->failures != failures) {
            return why_campaign_ended(lock);
        }
        if (validity_left(lock->validity) > 0) {
            return 0;
        }
        const int64_t now = clock_now();
        const bool blocked = acquisition_status(lock->acquisition).blocked;
        const enum reach reach = lfi_runtime_facts(runtime).reach;
        if (now >= deadline && blocked && reach == REACH_FINE) {
            return FAIL(timeout_ms == 0 ? LF_EBUSY : LF_ETIMEDOUT,
                        "election \"%s\": another candidate leads", lock->names[0]);
        }
        if (now >= deadline && (reach == REACH_LOST || now >= try_ends)) {
            return FAIL(LF_EUNAVAILABLE, "election \"%s\": timed out waiting for etcd",
                        lock->names[0]);
        }
        lfi_handle_await(lock, now < deadline ? deadline : now + OUTAGE_CHECK_PERIOD);
    }
}

int lf_election_wait(lf_election *election, int timeout_ms, int64_t *token)
{
    lf_lock *lock = lock_of(election);
    int code = handle_enter(lock);
    if (code != 0) {
        return code;
    }
    code = await_term(lock, timeout_ms);
    if (code == 0 && token) {
        *token = lf_lock_token(lock);
    }
    return lfi_client_leave(lock->client, code);
}

static int not_running(const lf_lock *lock, int64_t token)
{
    return FAIL(LF_ELOST, "election \"%s\": the term with token %" PRId64 " is not running",
                lock->names[0], token);
}

int lf_election_drained(lf_election *election, int64_t token)
{
    lf_lock *lock = lock_of(election);
    int code = handle_enter(lock);
    if (code != 0) {
        return code;
    }
    if (!lf_lock_holds(lock, token)) {
        code = not_running(lock, token);
    } else if (!lfi_runtime_drained(&lock->client->runtime, lock->acquisition->request)) {
        code =
            FAIL(LF_EINVAL, "election \"%s\": no LF_EVENT_DRAIN awaits an answer", lock->names[0]);
    }
    return lfi_client_leave(lock->client, code);
}

/* Without a callback, it waits for the result. */
static int proclaim(lf_lock *lock, int64_t token, struct bytes value, lf_event_fn callback,
                    void *user)
{
    int code = check_value(value.data, value.size);
    code = code != 0 ? code : handle_enter(lock);
    if (code != 0) {
        return code;
    }
    lf_client *client = lock->client;
    if (!lf_lock_holds(lock, token)) {
        return lfi_client_leave(client, not_running(lock, token));
    }
    /* Another thread may free the handle meanwhile. */
    char name[LF_NAME_MAX + 1];
    struct commit commit = {
        .operation.kind = OPERATION_COMMIT,
        .name = bytes_store(name, bytes_of(lock->names[0])).data,
        .token = token,
        .proclaims = true,
        .proclaimed = value,
    };
    return callback ? lfi_client_leave(client, lfi_commit_async(client, &commit, callback, user))
                    : lfi_client_submit_and_wait(client, &commit.operation);
}

int lf_election_proclaim(lf_election *election, int64_t token, const void *value, size_t size)
{
    return proclaim(lock_of(election), token, (struct bytes){value, size}, NULL, NULL);
}

int lf_election_proclaim_async(lf_election *election, int64_t token, const void *value, size_t size,
                               lf_event_fn callback, void *user)
{
    return callback
               ? proclaim(lock_of(election), token, (struct bytes){value, size}, callback, user)
               : FAIL(LF_EINVAL, "lf_election_proclaim_async needs a callback");
}

static int check_stands(const lf_lock *lock)
{
    if (lock->acquisition) {
        return 0;
    }
    const int code = lfi_client_check_open(lock->client);
    return code != 0
               ? code
               : FAIL(LF_EINVAL, "election \"%s\": this handle is no candidate", lock->names[0]);
}

int lf_election_resign(lf_election *election)
{
    lf_lock *lock = lock_of(election);
    int code = handle_enter(lock);
    if (code != 0) {
        return code;
    }
    struct completion completion;
    lfi_completion_init(&completion, &lock->client->runtime);
    code = check_stands(lock);
    return code == 0 && lfi_acquisition_release(lock, &completion, &code)
               ? lfi_client_leave_and_wait(lock->client, &completion)
               : lfi_client_leave(lock->client, code);
}

int lf_election_resign_async(lf_election *election)
{
    lf_lock *lock = lock_of(election);
    int code = handle_enter(lock);
    if (code != 0) {
        return code;
    }
    code = check_stands(lock);
    if (code == 0) {
        lfi_acquisition_release(lock, NULL, &code);
    }
    return lfi_client_leave(lock->client, code);
}

bool lf_election_leads(const lf_election *election, int64_t token)
{
    return election && lf_lock_holds(&election->lock, token);
}

int64_t lf_election_remaining_ms(const lf_election *election, int64_t token)
{
    return election ? lfi_handle_left(&election->lock, &token) / MILLISECOND : 0;
}

int64_t lf_election_token(const lf_election *election)
{
    const int64_t token = election ? lf_lock_token(&election->lock) : 0;
    return lf_election_leads(election, token) ? token : 0;
}

lf_loss lf_election_loss(lf_election *election)
{
    return lf_lock_loss(lock_of(election));
}

/* ---- Asking for a transfer ---- */

/* It lives until its event is dispatched. */
struct async_transfer {
    struct async_call call;
    struct transfer transfer;
    char strings[];
};

static int check_transfer(const char *name, const void *value, size_t size, int timeout_ms)
{
    int code = lfi_check_name(name);
    code = code != 0 ? code : check_value(value, size);
    return code == 0 && timeout_ms == 0
               ? FAIL(LF_EINVAL, "a transfer takes time, so its timeout cannot be 0")
               : code;
}

int lf_transfer(lf_client *client, const char *name, const void *value, size_t size, int timeout_ms,
                int64_t *token)
{
    struct transfer transfer = {
        .operation = {.kind = OPERATION_TRANSFER, .timeout = clock_span(timeout_ms)},
        .name = name,
        .to = {value, size},
    };
    int code = check_transfer(name, value, size, timeout_ms);
    code = code != 0 ? code : lfi_client_perform(client, &transfer.operation);
    if (code == 0 && token) {
        *token = transfer.token;
    }
    return code;
}

static void report_transfer(struct operation *operation, int code, const char *error)
{
    struct async_transfer *async =
        CONTAINER_OF(operation, struct async_transfer, transfer.operation);
    lfi_async_report(&async->call,
                     (struct notice){.code = code, .error = error, .token = async->transfer.token});
}

int lf_transfer_async(lf_client *client, const char *name, const void *value, size_t size,
                      int timeout_ms, lf_event_fn callback, void *user)
{
    int code = callback ? check_transfer(name, value, size, timeout_ms)
                        : FAIL(LF_EINVAL, "lf_transfer_async needs a callback");
    code = code != 0 ? code : lfi_client_enter(client);
    if (code != 0) {
        return code;
    }
    struct async_transfer *async = calloc(1, sizeof *async + strlen(name) + size + 2);
    if (!async) {
        return lfi_client_leave(client, FAIL(LF_ENOMEM, "out of memory"));
    }
    char *strings = async->strings;
    struct transfer *transfer = &async->transfer;
    transfer->operation = (struct operation){
        .kind = OPERATION_TRANSFER, .timeout = clock_span(timeout_ms), .done = report_transfer};
    transfer->name = bytes_push(&strings, bytes_of(name)).data;
    transfer->to = value ? bytes_store(strings, (struct bytes){value, size}) : (struct bytes){0};
    async->call = (struct async_call){.operation = &transfer->operation, .bytes = size};
    return lfi_client_leave(client,
                            lfi_async_submit(client, &async->call, transfer->name, callback, user));
}

int lf_leader_get(lf_client *client, const char *name, char **value, size_t *size, int64_t *token)
{
    struct holder_lookup leader = {.operation.kind = OPERATION_LEADER, .name = name};
    int code = lfi_check_name(name);
    code = code != 0 ? code : lfi_client_perform(client, &leader.operation);
    if (code != 0) {
        return code;
    }
    const int64_t term = leader.entry->create_rev;
    code = hand_out_value(leader.entry, value, size);
    if (code == 0 && token) {
        *token = term;
    }
    return code;
}
