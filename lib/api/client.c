#include "api/client.h"

#include "api/commit.h"
#include "api/endpoints.h"
#include "api/reloader.h"
#include "runtime/logger.h"
#include "runtime/thread.h"
#include "util/holder_info.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

const char *lf_version(void)
{
    return PACKAGE_VERSION;
}

const char *lf_strerror(int code)
{
    return lfi_error_summary(code);
}

const char *lf_last_error(void)
{
    return lfi_error_text();
}

/* Says who the client is, in its keys from now on and in its log. It is unlocked. */
static int set_label(lf_client *client, const char *label)
{
    struct holder_info who = {.pid = getpid()};
    gethostname(who.host, sizeof who.host - 1);
    snprintf(who.label, sizeof who.label, "%s", label);
    char *prepared = lfi_holder_info_prepare(&who);
    if (!prepared) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    char holder[LOG_HOLDER_MAX];
    snprintf(holder, sizeof holder, "%s:%" PRId64 "%s%s", who.host, who.pid, *who.label ? " " : "",
             who.label);
    lfi_runtime_lock(&client->runtime);
    free(client->holder_info);
    client->holder_info = prepared;
    if (client->logger && !client->events.closed) {
        lfi_logger_set_holder(client->logger, holder);
    }
    lfi_runtime_unlock(&client->runtime);
    return 0;
}

static void add_advertised(struct conn_settings *merged, const struct conn_settings *given,
                           struct bytes url)
{
    struct endpoint found;
    if (merged->endpoint_count == TRANSPORT_MEMBERS_MAX ||
        lfi_endpoint_parse_advertised(url, given, &found) != NULL) {
        return;
    }
    for (size_t i = 0; i < merged->endpoint_count; i++) {
        if (same_text(merged->endpoints[i].address, found.address)) {
            lfi_endpoints_clear(&found, 1);
            return;
        }
    }
    merged->endpoints[merged->endpoint_count++] = found;
}

static int start(lf_client *client, struct lease_record abandoned)
{
    const struct settings *settings = &client->settings;
    struct runtime_options options = {
        .ttl_s = settings->ttl_s,
        .connect_timeout = settings->connect_timeout_ms * MILLISECOND,
        .log = {client->logger ? (int)settings->log_level : 0, lfi_logger_post, client->logger},
        .openers = {lfi_gateway_open},
        .lease_file = client->lease_file,
        .abandoned = abandoned,
        .add_advertised = add_advertised,
    };
#ifdef HAVE_GRPC
    if (settings->transport != TRANSPORT_GATEWAY) {
        options.openers[0] = lfi_grpc_open;
        options.openers[1] = settings->transport == TRANSPORT_AUTO ? lfi_gateway_open : NULL;
    }
#endif
    const struct conn_settings conn = conn_settings_of(settings);
    const int code = lfi_reloader_new(&client->runtime, options.log, &client->reloader);
    return code != 0 ? code : lfi_runtime_start(&client->runtime, &options, &conn);
}

static void destroy(lf_client *client)
{
    lfi_reloader_drop(client->reloader);
    lfi_commits_forget(client);
    lfi_runtime_clear(&client->runtime);
    lfi_listener_clear(&client->listener, &client->events, &client->runtime);
    lfi_events_clear(&client->events);
    lfi_settings_clear(&client->settings);
    lfi_mirror_pool_clear(&client->mirrors);
    free(client->holder_info);
    free(client);
}

void lfi_client_drop(lf_client *client)
{
    if (!client_forked(client) && atomic_fetch_sub(&client->references, 1) == 1) {
        const int cancellation = defer_cancellation();
        destroy(client);
        restore_cancellation(cancellation);
    }
}

static int start_client(const lf_config *config, bool uses_lease_file, lf_client **out)
{
    lf_client *client = calloc(1, sizeof *client);
    if (!client) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    int code = lfi_settings_resolve(config, &client->settings);
    if (code != 0) {
        free(client);
        return code;
    }
    atomic_init(&client->references, 1);
    client->events.fd = -1;
    client->timeout = clock_span(client->settings.connect_timeout_ms);
    list_init(&client->async_commits.all);
    lfi_listener_init(&client->listener, "");
    code = lfi_runtime_init(&client->runtime);
    code = code != 0 ? code : lfi_events_init(&client->events);
    if (code == 0 && client->settings.log_hook) {
        code =
            lfi_logger_start(client->settings.log_hook, client->settings.log_user, &client->logger);
    }
    code = code != 0 ? code : set_label(client, client->settings.label);
    struct lease_record abandoned = {0};
    if (code == 0 && uses_lease_file && client->settings.lease_file) {
        code = lfi_lease_file_open(client->settings.lease_file, &client->lease_file, &abandoned);
    }
    code = code != 0 ? code : start(client, abandoned);
    if (code != 0) {
        lfi_lease_file_close(client->lease_file);
        lfi_logger_stop(client->logger);
        destroy(client);
        return code;
    }
    const struct conn_settings conn = conn_settings_of(&client->settings);
    code = lfi_reloader_apply(client->reloader, &conn, client->settings.paths);
    if (code != 0) {
        lf_client_close(client);
        return code;
    }
    *out = client;
    return 0;
}

int lf_client_start(const lf_config *config, lf_client **out)
{
    if (!config || !out) {
        return FAIL(LF_EINVAL, "a new client needs a config and a place for the client");
    }
    const int cancellation = defer_cancellation();
    const int code = start_client(config, true, out);
    restore_cancellation(cancellation);
    return code;
}

/* Hands out a client that has started, once etcd has answered. */
static int finish_open(lf_client *client, lf_client **out)
{
    const int code = lfi_runtime_await_etcd(&client->runtime);
    if (code == 0) {
        *out = client;
    } else {
        lf_client_close(client);
    }
    return code;
}

int lf_client_open(const lf_config *config, lf_client **out)
{
    lf_client *client = NULL;
    const int code = lf_client_start(config, out ? &client : NULL);
    return code != 0 ? code : finish_open(client, out);
}

int lfi_client_open_without_lease_file(const lf_config *config, lf_client **out)
{
    lf_client *client = NULL;
    const int code = start_client(config, false, &client);
    return code != 0 ? code : finish_open(client, out);
}

static int reconfigure(lf_client *client, const lf_config *config)
{
    struct settings settings;
    int code = lfi_settings_resolve(config, &settings);
    if (code == 0) {
        const struct conn_settings conn = conn_settings_of(&settings);
        code = set_label(client, settings.label);
        code = code != 0 ? code : lfi_reloader_apply(client->reloader, &conn, settings.paths);
        lfi_settings_clear(&settings);
    }
    return code;
}

int lf_client_reconfigure(lf_client *client, const lf_config *config)
{
    int code = lfi_client_enter(client);
    if (code != 0) {
        return code;
    }
    code = lfi_client_check_open(client);
    lfi_runtime_unlock(&client->runtime);
    const int cancellation = defer_cancellation();
    code = code != 0 ? code : reconfigure(client, config);
    restore_cancellation(cancellation);
    lfi_client_drop(client);
    return code;
}

void lf_client_close(lf_client *client)
{
    if (!client || client_forked(client)) {
        return;
    }
    const int cancellation = defer_cancellation();
    const int64_t deadline = clock_after(clock_span(client->settings.connect_timeout_ms));
    /* Callbacks stop at once. One that is running may be in a wait that only the close ends. */
    lfi_runtime_lock(&client->runtime);
    lfi_events_close(&client->events, &client->runtime, 0);
    lfi_runtime_unlock(&client->runtime);
    lfi_reloader_stop(client->reloader);
    lfi_runtime_close(&client->runtime);
    lfi_lease_file_close(client->lease_file);
    lfi_runtime_lock(&client->runtime);
    lfi_events_close(&client->events, &client->runtime, deadline);
    lfi_runtime_unlock(&client->runtime);

    lfi_logger_stop(client->logger);
    lfi_client_drop(client);
    restore_cancellation(cancellation);
}

static int check_usable(const lf_client *client)
{
    return client ? runtime_check_parent(&client->runtime) : FAIL(LF_EINVAL, "the handle is NULL");
}

int lfi_client_retain(lf_client *client)
{
    const int code = check_usable(client);
    if (code == 0) {
        atomic_fetch_add(&client->references, 1);
    }
    return code;
}

int lfi_client_enter(lf_client *client)
{
    const int code = lfi_client_retain(client);
    if (code == 0) {
        lfi_runtime_lock(&client->runtime);
    }
    return code;
}

int lfi_client_leave(lf_client *client, int code)
{
    lfi_runtime_unlock(&client->runtime);
    lfi_client_drop(client);
    return code;
}

int lfi_client_leave_and_wait(lf_client *client, struct completion *completion)
{
    const int code = lfi_completion_wait(completion);
    lfi_client_drop(client);
    return code;
}

int lfi_client_check_open(const lf_client *client)
{
    return lfi_runtime_is_open(&client->runtime) ? 0 : FAIL(LF_ECANCELED, "the client is closed");
}

int lfi_client_submit_and_wait(lf_client *client, struct operation *operation)
{
    const int code = lfi_client_check_open(client);
    if (code != 0) {
        return lfi_client_leave(client, code);
    }
    struct completion completion;
    lfi_completion_init(&completion, &client->runtime);
    operation->timeout = operation->timeout ? operation->timeout : client->timeout;
    lfi_runtime_submit(&client->runtime, operation, &completion);
    return lfi_client_leave_and_wait(client, &completion);
}

int lfi_client_perform(lf_client *client, struct operation *operation)
{
    const int code = lfi_client_enter(client);
    return code != 0 ? code : lfi_client_submit_and_wait(client, operation);
}

int lf_client_set_timeout(lf_client *client, int timeout_ms)
{
    const int code = lfi_client_enter(client);
    if (code != 0) {
        return code;
    }
    client->timeout = clock_span(timeout_ms ? timeout_ms : client->settings.connect_timeout_ms);
    lfi_runtime_set_release_timeout(&client->runtime, client->timeout);
    return lfi_client_leave(client, 0);
}

int lf_client_fork(lf_client *client)
{
    int result = lfi_client_retain(client);
    if (result == 0) {
        result = lfi_reloader_fork(client->reloader);
        lfi_client_drop(client);
    }
    return result;
}

int lf_client_fd(const lf_client *client)
{
    const int code = check_usable(client);
    return code != 0 ? code : client->events.fd;
}

static void end_dispatch(void *client)
{
    lfi_client_drop(client);
}

int lf_client_dispatch(lf_client *client, int timeout_ms)
{
    volatile int code = lfi_client_retain(client); /* the cleanup handler is built on setjmp */
    if (code != 0) {
        return code;
    }
    pthread_cleanup_push(end_dispatch, client);
    code = lfi_events_dispatch(&client->events, &client->runtime, timeout_ms);
    pthread_cleanup_pop(1);
    return code;
}

static void post_outage(struct owner *owner, const struct notice *notice)
{
    lf_client *client = CONTAINER_OF(owner, lf_client, owner);
    lfi_events_post(&client->events, &client->listener, notice);
}

int lf_client_set_callback(lf_client *client, lf_event_fn callback, void *user)
{
    int code = lfi_client_enter(client);
    if (code != 0) {
        return code;
    }
    lfi_listener_clear(&client->listener, &client->events, &client->runtime);
    code = lfi_client_check_open(client);
    if (code == 0) {
        client->owner.notify = post_outage;
        client->listener.callback = callback;
        client->listener.user = user;
        lfi_runtime_report_outages(&client->runtime, callback ? &client->owner : NULL);
    }
    return lfi_client_leave(client, code);
}

const char *lf_client_transport(const lf_client *client)
{
    return client ? client->runtime.transport_name : NULL;
}

int64_t lf_client_lease(lf_client *client)
{
    if (lfi_client_enter(client) != 0) {
        return 0;
    }
    const int64_t lease = lfi_runtime_facts(&client->runtime).lease;
    lfi_client_leave(client, 0);
    return lease;
}

int64_t lf_client_ttl_ms(lf_client *client)
{
    if (lfi_client_enter(client) != 0) {
        return 0;
    }
    const int64_t ttl = lfi_runtime_facts(&client->runtime).ttl;
    lfi_client_leave(client, 0);
    return ttl / MILLISECOND;
}

int lf_client_stat(lf_client *client, lf_stat stat, int64_t *out)
{
    if (!out || (unsigned)stat >= STAT_COUNT) {
        return FAIL(LF_EINVAL, "lf_client_stat needs a known statistic and a place for it");
    }
    const int code = lfi_client_enter(client);
    if (code != 0) {
        return code;
    }
    *out = lfi_runtime_facts(&client->runtime).stats[stat];
    return lfi_client_leave(client, 0);
}
