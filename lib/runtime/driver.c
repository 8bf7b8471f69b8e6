/* The runtime's thread: it runs the core and waits for the transport, in turn. A transport keeps
 * its endpoints and certificates for life, so a change of them is a switch to a new one. */
#include "runtime/runtime.h"

#include <unistd.h>

/* A transport's clock stops in a suspend, so the thread looks at ours this often. */
#define WAIT_MAX SECOND

#define SWITCH_RETRY_DELAY SECOND

/* A transport, and what it borrows. */
struct open_transport {
    struct conn_settings *settings; /* the given endpoints, then the advertised ones */
    size_t given_count;
    size_t opener; /* which of the runtime's */
    struct transport_options options;
    struct transport *transport;
};

static void receive_reply(void *context, void *tag, const struct etcd_reply *reply)
{
    struct runtime *runtime = context;
    lfi_runtime_lock(runtime);
    runtime->asleep = false;
    lfi_core_reply(runtime->core, tag, reply);
    lfi_runtime_unlock(runtime);
}

static void receive_watch_reply(void *context, void *tag, const struct etcd_watch_reply *reply)
{
    struct runtime *runtime = context;
    lfi_runtime_lock(runtime);
    runtime->asleep = false;
    lfi_core_watch_reply(runtime->core, tag, reply);
    lfi_runtime_unlock(runtime);
}

static struct bytes optional(const char *text)
{
    return text ? bytes_of(text) : (struct bytes){0};
}

static void close_transport(struct open_transport *open)
{
    if (open) {
        if (open->transport) {
            open->transport->destroy(open->transport);
        }
        lfi_conn_settings_free(open->settings);
        free(open);
    }
}

/* Takes the settings, which are NULL if there was no memory for them. */
static int open_transport(struct runtime *runtime, struct conn_settings *settings, size_t opener,
                          struct open_transport **out)
{
    struct open_transport *open = settings ? malloc(sizeof *open) : NULL;
    if (!open) {
        lfi_conn_settings_free(settings);
        return FAIL(LF_ENOMEM, "out of memory");
    }
    *open = (struct open_transport){
        .settings = settings,
        .given_count = runtime->given->endpoint_count,
        .opener = opener,
        .options = {.endpoints = settings->endpoints,
                    .endpoint_count = settings->endpoint_count,
                    .cacert = optional(settings->cacert),
                    .cert = optional(settings->cert),
                    .key = optional(settings->key),
                    .receiver = {runtime, receive_reply, receive_watch_reply}},
    };
    const int code = runtime->options.openers[opener](&open->options, &open->transport);
    if (code != 0) {
        close_transport(open);
        return code;
    }
    *out = open;
    return 0;
}

static struct conn_options conn_options_of(const struct runtime *runtime,
                                           const struct open_transport *open)
{
    const struct conn_settings *settings = open->settings;
    return (struct conn_options){
        .transport = open->transport,
        .endpoints = settings->endpoints,
        .endpoint_count = settings->endpoint_count,
        .given_count = open->given_count,
        .user = settings->user,
        .password = settings->password,
        .password_may_change = settings->password_from_file,
        .discover = settings->discover,
        .connect_timeout = runtime->options.connect_timeout,
        .has_fallback = runtime->options.openers[1] != NULL,
    };
}

/* Locked, and not asleep, so no wake-up begins; this waits for one that has. */
static void publish_transport(struct runtime *runtime, struct transport *transport)
{
    pthread_mutex_lock(&runtime->transport_mutex);
    runtime->transport = transport;
    pthread_mutex_unlock(&runtime->transport_mutex);
    if (transport) {
        runtime->transport_name = transport->name;
    }
}

/* The given settings, with the endpoints that members advertise. NULL without memory. */
static struct conn_settings *merge_settings(const struct runtime *runtime, const char *advertised)
{
    struct conn_settings *merged = lfi_conn_settings_copy(runtime->given);
    for (const char *url = advertised; merged && merged->discover && url && *url;) {
        const size_t size = strcspn(url, " ");
        runtime->options.add_advertised(merged, runtime->given, (struct bytes){url, size});
        url += size + (url[size] == ' ');
    }
    return merged;
}

/* What the thread remembers from one turn to the next. */
struct driver {
    struct runtime *runtime;
    struct open_transport *open;
    char *advertised;
    struct conn_settings *wanted; /* while a switch is due */
    int64_t retry_at;
    int64_t recorded_lease;
};

static void notice_changes(struct driver *driver)
{
    struct runtime *runtime = driver->runtime;
    struct conn *conn = lfi_core_conn(runtime->core);
    const char *advertised = lfi_conn_take_advertised(conn);
    char *copy = advertised ? strdup(advertised) : NULL;
    if (copy) {
        free(driver->advertised);
        driver->advertised = copy;
    }
    const bool falls_back = lfi_conn_wants_fallback(conn);
    runtime->settings_changed |= copy || (falls_back && !driver->wanted);
    if (!runtime->settings_changed || clock_now() < driver->retry_at) {
        return;
    }
    lfi_conn_settings_free(driver->wanted);
    driver->wanted = merge_settings(runtime, driver->advertised);
    runtime->settings_changed = !driver->wanted;
    if (driver->wanted && !falls_back &&
        driver->open->given_count == runtime->given->endpoint_count &&
        lfi_conn_settings_equal(driver->wanted, driver->open->settings)) {
        lfi_conn_settings_free(driver->wanted);
        driver->wanted = NULL;
    }
    if (!driver->wanted) {
        lfi_conn_switch(conn, NULL);
    }
}

/* Gives the transport that is no longer in use, if the switch has succeeded. */
static struct open_transport *switch_transport(struct driver *driver)
{
    struct runtime *runtime = driver->runtime;
    struct conn *conn = lfi_core_conn(runtime->core);
    struct open_transport *old = driver->open;
    const int code = open_transport(runtime, driver->wanted,
                                    old->opener ^ lfi_conn_wants_fallback(conn), &driver->open);
    driver->wanted = NULL;
    if (code != 0) {
        lfi_conn_switch(conn, NULL);
        runtime->settings_changed = true;
        driver->retry_at = clock_after(SWITCH_RETRY_DELAY);
        return NULL;
    }
    const struct conn_options options = conn_options_of(runtime, driver->open);
    lfi_conn_switch(conn, &options);
    publish_transport(runtime, options.transport);
    return old;
}

static void revoke_abandoned_lease(struct runtime *runtime)
{
    struct lease_record *abandoned = &runtime->options.abandoned;
    if (abandoned->lease != 0 &&
        abandoned->cluster_id == lfi_core_facts(runtime->core).cluster_id) {
        lfi_core_revoke(runtime->core, abandoned->lease);
        abandoned->lease = 0;
    }
}

/* Comes right before a run, so a new lease is on record before its first key. A client has one
 * lease at a time, so nothing is held while this writes, and no renewal of a hold can wait for it.
 */
static void record_lease(struct driver *driver)
{
    struct runtime *runtime = driver->runtime;
    const struct client_facts facts = lfi_core_facts(runtime->core);
    if (facts.lease == 0 || facts.lease == driver->recorded_lease) {
        return;
    }
    lfi_runtime_unlock(runtime);
    const int code = lfi_lease_file_write(runtime->options.lease_file,
                                          (struct lease_record){facts.cluster_id, facts.lease});
    lfi_runtime_lock(runtime);
    if (code == 0) {
        driver->recorded_lease = facts.lease;
    } else {
        lfi_locks_fail_joining(lfi_core_locks(runtime->core), code, lfi_error_text(), false);
    }
}

/* One fork in each turn, so that no stream of them holds up a renewal. */
static void pause_for_fork(struct runtime *runtime)
{
    runtime->fork_pause = FORK_PAUSE_OFFERED;
    lfi_runtime_broadcast(runtime);
    while (runtime->fork_pause != FORK_PAUSE_NONE) {
        lfi_runtime_await(runtime, NEVER);
    }
}

/* False once the core has ended. */
static bool take_turn(struct driver *driver)
{
    struct runtime *runtime = driver->runtime;
    struct open_transport *old = NULL;
    lfi_runtime_lock(runtime);
    runtime->asleep = false;
    /* A switch that is due must match the given settings, also during a close. */
    if (lfi_core_phase(runtime->core) == CORE_OPEN || driver->wanted) {
        notice_changes(driver);
    }
    if (driver->wanted && lfi_conn_drain(lfi_core_conn(runtime->core))) {
        old = switch_transport(driver);
    }
    if (runtime->options.lease_file) {
        revoke_abandoned_lease(runtime);
        record_lease(driver);
    }
    int64_t next = lfi_core_run(runtime->core);
    if (runtime->forks_waiting > 0) {
        pause_for_fork(runtime);
        next = 0; /* other threads may have changed the core meanwhile */
    }
    const bool ended = lfi_core_phase(runtime->core) == CORE_ENDED;
    if (runtime->awaits_etcd) {
        lfi_runtime_broadcast(runtime);
    }
    runtime->asleep = !ended;
    lfi_runtime_unlock(runtime);
    close_transport(old);
    if (!ended) {
        struct transport *transport = driver->open->transport;
        const int64_t left = max64(0, min64(next - clock_now(), WAIT_MAX));
        transport->wait(transport, (int)((left + MILLISECOND - 1) / MILLISECOND));
    }
    return !ended;
}

static int start(struct driver *driver)
{
    struct runtime *runtime = driver->runtime;
    struct core_options options = {.ttl_s = runtime->options.ttl_s, .log = runtime->options.log};
    if (getentropy(&options.seed, sizeof options.seed) != 0) {
        return FAIL(LF_ENOMEM, "the system gives no random bytes for a lease id");
    }
    const int code = open_transport(runtime, merge_settings(runtime, NULL), 0, &driver->open);
    if (code != 0) {
        return code;
    }
    options.conn = conn_options_of(runtime, driver->open);
    publish_transport(runtime, options.conn.transport);
    runtime->core = lfi_core_new(&options, clock_now());
    return runtime->core ? 0 : FAIL(LF_ENOMEM, "out of memory");
}

void *lfi_runtime_drive(void *argument)
{
    struct runtime *runtime = argument;
    struct driver driver = {.runtime = runtime};
    lfi_liveness_begin(runtime->liveness);
    lfi_runtime_lock(runtime);
    const int code = start(&driver);
    lfi_completion_finish(runtime->starter, code, lfi_error_text());
    lfi_runtime_unlock(runtime);
    while (code == 0 && take_turn(&driver)) {
    }
    publish_transport(runtime, NULL);
    close_transport(driver.open);
    lfi_conn_settings_free(driver.wanted);
    free(driver.advertised);
    lfi_liveness_end(runtime->liveness);
    return NULL;
}
