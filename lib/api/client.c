#include "api/client.h"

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

static int prepare_identity(lf_client *client)
{
    const struct settings *settings = &client->settings;
    struct holder_info who = {.pid = getpid()};
    gethostname(who.host, sizeof who.host - 1);
    snprintf(who.label, sizeof who.label, "%s", settings->label);
    client->holder_info = lfi_holder_info_prepare(&who);
    if (!client->holder_info) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    if (!settings->log_hook) {
        return 0;
    }
    char holder[sizeof who + 32];
    snprintf(holder, sizeof holder, "%s:%" PRId64 "%s%s", who.host, who.pid, *who.label ? " " : "",
             who.label);
    return lfi_logger_start(settings->log_hook, settings->log_user, holder, &client->logger);
}

static struct bytes optional(const char *text)
{
    return text ? bytes_of(text) : (struct bytes){0};
}

static int start(lf_client *client)
{
    const struct settings *settings = &client->settings;
    struct runtime_options options = {.open = lfi_gateway_open};
    options.core = (struct core_options){
        .conn = {.endpoints = settings->endpoints,
                 .endpoint_count = settings->endpoint_count,
                 .user = settings->user,
                 .password = settings->password,
                 .connect_timeout = settings->connect_timeout_ms * MILLISECOND},
        .ttl_s = settings->ttl_s,
        .log = {client->logger ? (int)settings->log_level : 0, lfi_logger_post, client->logger},
    };
    options.transport = (struct transport_options){
        .endpoints = settings->endpoints,
        .endpoint_count = settings->endpoint_count,
        .cacert = optional(settings->cacert),
        .cert = optional(settings->cert),
        .key = optional(settings->key),
    };
#ifdef HAVE_GRPC
    if (settings->transport != TRANSPORT_GATEWAY) {
        options.open = lfi_grpc_open;
        options.fall_back = settings->transport == TRANSPORT_AUTO ? lfi_gateway_open : NULL;
    }
#endif
    return lfi_runtime_open(&client->runtime, &options);
}

static void destroy(lf_client *client)
{
    lfi_runtime_clear(&client->runtime);
    lfi_events_clear(&client->events);
    lfi_settings_clear(&client->settings);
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

static int open_client(const lf_config *config, lf_client **out)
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
    code = lfi_runtime_init(&client->runtime);
    code = code != 0 ? code : lfi_events_init(&client->events);
    code = code != 0 ? code : prepare_identity(client);
    code = code != 0 ? code : start(client);
    if (code != 0) {
        lfi_logger_stop(client->logger);
        destroy(client);
        return code;
    }
    *out = client;
    return 0;
}

int lf_client_open(const lf_config *config, lf_client **out)
{
    if (!config || !out) {
        return FAIL(LF_EINVAL, "lf_client_open needs a config and a place for the client");
    }
    const int cancellation = defer_cancellation();
    const int code = open_client(config, out);
    restore_cancellation(cancellation);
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
    lfi_runtime_close(&client->runtime);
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
    operation->timeout = clock_span(client->settings.connect_timeout_ms);
    lfi_runtime_submit(&client->runtime, operation, &completion);
    return lfi_client_leave_and_wait(client, &completion);
}

int lfi_client_perform(lf_client *client, struct operation *operation)
{
    const int code = lfi_client_enter(client);
    return code != 0 ? code : lfi_client_submit_and_wait(client, operation);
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
