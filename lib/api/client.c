#include "api/client.h"

#include "api/requester.h"
#include "runtime/logger.h"
#include "runtime/thread.h"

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

static void notify(void *context, void *owner, const struct notice *notice)
{
    (void)context;
    ((struct owner *)owner)->notify(owner, notice);
}

static bool move_deadline(void *context, void *owner, int64_t deadline)
{
    (void)context;
    return ((struct owner *)owner)->move_deadline(owner, deadline);
}

static void log_record(void *context, lf_log_level level, const char *name, int64_t token,
                       const char *message)
{
    lfi_logger_post(((lf_client *)context)->logger, level, name, token, message);
}

static int introduce(lf_client *client)
{
    const struct settings *settings = &client->settings;
    struct requester who = {.pid = getpid()};
    gethostname(who.host, sizeof who.host - 1);
    snprintf(who.label, sizeof who.label, "%s", settings->label);
    client->requester = lfi_requester_prepare(&who);
    if (!client->requester) {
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
        .endpoints = settings->endpoints,
        .endpoint_count = settings->endpoint_count,
        .ttl_s = settings->ttl_s,
        .connect_timeout = settings->connect_timeout_ms * MILLISECOND,
        .user = settings->user,
        .password = settings->password,
        .log_level = client->logger ? (int)settings->log_level : 0,
        .hooks = {client, notify, move_deadline, log_record},
    };
    options.transport = (struct transport_options){
        .endpoints = settings->endpoints,
        .endpoint_count = settings->endpoint_count,
        .cacert = optional(settings->cacert),
        .cert = optional(settings->cert),
        .key = optional(settings->key),
    };
#ifdef HAVE_GRPC
    if (settings->transport == TRANSPORT_GRPC) {
        options.open = lfi_grpc_open;
    } else if (settings->transport == TRANSPORT_AUTO) {
        options.fall_back = lfi_grpc_open;
    }
#endif
    return lfi_runtime_open(&client->runtime, &options);
}

void lfi_client_drop(lf_client *client)
{
    if (atomic_fetch_sub(&client->references, 1) > 1) {
        return;
    }
    lfi_runtime_clear(&client->runtime);
    lfi_mailbox_clear(&client->mailbox);
    lfi_settings_clear(&client->settings);
    free(client->requester);
    free(client);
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
    lfi_runtime_init(&client->runtime);
    code = lfi_mailbox_init(&client->mailbox);
    code = code != 0 ? code : lfi_runtime_mark_parent(&client->runtime);
    code = code != 0 ? code : introduce(client);
    code = code != 0 ? code : start(client);
    if (code != 0) {
        lfi_logger_stop(client->logger);
        lfi_client_drop(client);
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
    lfi_mailbox_close(&client->mailbox, &client->runtime, 0);
    lfi_runtime_unlock(&client->runtime);
    lfi_runtime_close(&client->runtime);
    lfi_runtime_lock(&client->runtime);
    lfi_mailbox_close(&client->mailbox, &client->runtime, deadline);
    lfi_runtime_unlock(&client->runtime);

    lfi_logger_stop(client->logger);
    lfi_client_drop(client);
    restore_cancellation(cancellation);
}

static int check_usable(const lf_client *client)
{
    return client ? runtime_check_parent(&client->runtime) : FAIL(LF_EINVAL, "the handle is NULL");
}

int lfi_client_enter(lf_client *client)
{
    const int code = check_usable(client);
    if (code == 0) {
        lfi_runtime_lock(&client->runtime);
    }
    return code;
}

int lfi_client_check_open(const lf_client *client)
{
    return lfi_core_phase(client->runtime.core) == CORE_OPEN
               ? 0
               : FAIL(LF_ECANCELED, "the client is closed");
}

int lf_client_fd(const lf_client *client)
{
    const int code = check_usable(client);
    return code != 0 ? code : client->mailbox.fd;
}

static void end_dispatch(void *client)
{
    if (!client_forked(client)) {
        lfi_client_drop(client);
    }
}

int lf_client_dispatch(lf_client *client, int timeout_ms)
{
    volatile int code = check_usable(client); /* the cleanup handler is built on setjmp */
    if (code != 0) {
        return code;
    }
    client_retain(client);
    pthread_cleanup_push(end_dispatch, client);
    code = lfi_mailbox_dispatch(&client->mailbox, &client->runtime, timeout_ms);
    pthread_cleanup_pop(1);
    return code;
}

const char *lf_client_transport(const lf_client *client)
{
    return client ? client->runtime.transport_name : NULL;
}

static int64_t read_core(lf_client *client, int64_t (*read)(const struct core *))
{
    if (lfi_client_enter(client) != 0) {
        return 0;
    }
    const int64_t value = read(client->runtime.core);
    client_leave(client, 0);
    return value;
}

int64_t lf_client_lease(lf_client *client)
{
    return read_core(client, lfi_core_lease);
}

int64_t lf_client_ttl_ms(lf_client *client)
{
    return read_core(client, lfi_core_ttl) / MILLISECOND;
}

int lf_client_stat(lf_client *client, lf_stat stat, int64_t *out)
{
    if (!out || (unsigned)stat > LF_STAT_MEMBER_CHANGES) {
        return FAIL(LF_EINVAL, "lf_client_stat needs a known statistic and a place for it");
    }
    const int code = lfi_client_enter(client);
    if (code != 0) {
        return code;
    }
    *out = lfi_core_stat(client->runtime.core, stat);
    return client_leave(client, 0);
}
