#include "etcd/grpc/channel.h"

#include "etcd/rpc.h"

#include <stdio.h>

/* etcd hangs up on pings that are under 5 s apart, or that come while no stream is open. */
#define PING_INTERVAL_MS 10000
#define PING_TIMEOUT_MS 5000

/* After this, a handshake that is going nowhere gives way to a new one. */
#define HANDSHAKE_TIMEOUT_MS 3000

static const struct {
    const char *name;
    int value;
} settings[] = {
    {GRPC_ARG_ENABLE_HTTP_PROXY, 0},
    {GRPC_ARG_ENABLE_RETRIES, 0},
    {GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1},
    {GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1},
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, (int)TRANSPORT_REPLY_MAX},
    {GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, BACKOFF_MS},
    {GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, HANDSHAKE_TIMEOUT_MS},
    {GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, HANDSHAKE_TIMEOUT_MS},
    {GRPC_ARG_KEEPALIVE_TIME_MS, PING_INTERVAL_MS},
    {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, PING_TIMEOUT_MS},
    {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
    /* A fixed window, in place of the pings that would size it. */
    {GRPC_ARG_HTTP2_BDP_PROBE, 0},
    {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1 << 20},
    /* Each of these costs time on every call. */
    {GRPC_ARG_ENABLE_CENSUS, 0},
    {GRPC_ARG_ENABLE_CHANNELZ, 0},
    {GRPC_ARG_ENABLE_DEADLINE_CHECKS, 0},
    {GRPC_ARG_ENABLE_PER_MESSAGE_COMPRESSION, 0},
    {GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0},
};

#define SETTING_COUNT (sizeof settings / sizeof *settings)

static grpc_channel_credentials *new_credentials(const struct transport_options *options, bool tls)
{
    if (!tls) {
        return lfi_grpc.insecure_credentials_create();
    }
    grpc_ssl_pem_key_cert_pair pair = {options->key.data, options->cert.data};
    return lfi_grpc.ssl_credentials_create(options->cacert.size ? options->cacert.data : NULL,
                                           options->cert.size ? &pair : NULL, NULL, NULL);
}

static struct channel *new_channel(const struct transport_options *options, size_t member)
{
    const struct endpoint *endpoint = &options->endpoints[member];
    struct channel *channel = malloc(sizeof *channel);
    char *target;
    /* With the scheme spelt out, a host named "unix" or "xds" stays a host. */
    if (!channel || asprintf(&target, "dns:///%s", endpoint->address) < 0) {
        free(channel);
        return NULL;
    }
    grpc_arg arguments[SETTING_COUNT];
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        arguments[i] = (grpc_arg){.type = GRPC_ARG_INTEGER,
                                  .key = without_const(settings[i].name),
                                  .value.integer = settings[i].value};
    }
    grpc_channel_credentials *credentials = new_credentials(options, endpoint->tls);
    *channel = (struct channel){
        .handle = lfi_grpc.channel_create(target, credentials,
                                          &(grpc_channel_args){SETTING_COUNT, arguments}),
        .member = member,
        .references = 1,
        .opened_ms = lfi_grpc_now_ms(),
        .tls = endpoint->tls,
    };
    lfi_grpc.channel_credentials_release(credentials);
    free(target);
    lfi_grpc.channel_check_connectivity_state(channel->handle, true);
    return channel;
}

static grpc_connectivity_state observe(struct channel *channel)
{
    const grpc_connectivity_state state =
        lfi_grpc.channel_check_connectivity_state(channel->handle, false);
    channel->was_connected |= state == GRPC_CHANNEL_READY || state == GRPC_CHANNEL_IDLE;
    return state;
}

static bool outlasted_handshake(const struct channel *channel)
{
    return !channel->was_connected &&
           lfi_grpc_now_ms() - channel->opened_ms > HANDSHAKE_TIMEOUT_MS * 9 / 10;
}

struct channel *lfi_channel_acquire(struct channels *channels, size_t member)
{
    struct channel **current = &channels->current[member];
    if (*current) {
        const grpc_connectivity_state state = observe(*current);
        /* Only the status of a request tells whether such a channel has stalled. */
        if (state != GRPC_CHANNEL_READY && state != GRPC_CHANNEL_CONNECTING &&
            !outlasted_handshake(*current)) {
            lfi_channel_retire(channels, *current);
        }
    }
    if (*current || (*current = new_channel(channels->options, member))) {
        (*current)->references++;
    }
    return *current;
}

void lfi_channel_release(struct channel *channel)
{
    if (--channel->references == 0) {
        lfi_grpc.channel_destroy(channel->handle);
        free(channel);
    }
}

void lfi_channel_retire(struct channels *channels, struct channel *channel)
{
    if (channels->current[channel->member] == channel) {
        channels->current[channel->member] = NULL;
        lfi_channel_release(channel);
    }
}

void lfi_channels_close(struct channels *channels)
{
    for (size_t i = 0; i < TRANSPORT_MEMBERS_MAX; i++) {
        if (channels->current[i]) {
            lfi_channel_retire(channels, channels->current[i]);
        }
    }
}

bool lfi_channel_never_connected(struct channel *channel)
{
    return observe(channel) == GRPC_CHANNEL_CONNECTING && !channel->was_connected;
}

/* libgrpc puts the cause last, after summaries and the address. */
static struct bytes last_clause(struct bytes message)
{
    for (size_t end = message.size; end >= 2; end--) {
        const char *pair = message.data + end - 2;
        if (end < message.size && pair[0] == ':' && (pair[1] == ' ' || pair[1] == ':')) {
            return (struct bytes){message.data + end, message.size - end};
        }
    }
    return message;
}

static bool explain_no_connection(const struct channel *channel, struct bytes message,
                                  struct failure *failure)
{
    const struct bytes cause = last_clause(message);
    if (mentions(message, "Peer name") || mentions(message, "certificate verify failed")) {
        return lfi_failure_quote(
            failure, ETCD_TLS_FAILED, "etcd's certificate is not accepted", cause,
            mentions(message, "Peer name") ? CURE_SERVER_NAME : CURE_SERVER_CERTIFICATE);
    }
    if (mentions(message, "Ssl handshake failed")) {
        return lfi_failure_quote(failure, ETCD_TLS_FAILED, "the TLS handshake failed", cause,
                                 mentions(cause, " alert ") ? CURE_CLIENT_CERTIFICATE
                                                            : CURE_PLAIN_PORT);
    }
    /* libgrpc words its own timeout like a hang-up. */
    if (outlasted_handshake(channel) && !mentions(cause, "refused")) {
        return lfi_failure_timed_out(failure, false, HANDSHAKE_TIMEOUT_MS);
    }
    /* libgrpc does not pass on the TLS 1.3 alert that refuses a client, only the hang-up. */
    const char *cure = NULL;
    if (!mentions(message, "Failed to connect to remote host")) {
        cure = channel->tls ? "if etcd asks for one, " CURE_CLIENT_CERTIFICATE "; " CURE_PLAIN_PORT
                            : CURE_TLS_PORT;
    }
    return lfi_failure_quote(failure, ETCD_UNREACHED, "cannot connect", cause, cure);
}

bool lfi_channel_explain(const struct channel *channel, int code, struct bytes message,
                         struct failure *failure)
{
    if (code == RPC_RESOURCE_EXHAUSTED &&
        bytes_start_with(message, bytes_of("Received message larger than max"))) {
        return lfi_failure_oversized(failure);
    }
    if (code == RPC_UNAVAILABLE) {
        if (bytes_start_with(message, bytes_of("failed to connect to all addresses"))) {
            return explain_no_connection(channel, message, failure);
        }
        if (bytes_start_with(message, bytes_of("DNS resolution failed"))) {
            return lfi_failure_quote(failure, ETCD_UNREACHED, "cannot connect", message, NULL);
        }
        /* libgrpc drops each address for which it cannot set up TLS. */
        if (channel->tls && bytes_start_with(message, bytes_of("empty address list"))) {
            return lfi_failure_set(failure, ETCD_TLS_FAILED,
                                   "cacert, cert or key is unusable, or cert and key are not a "
                                   "pair; check them with openssl");
        }
        if (!mentions(message, "etcdserver: ")) {
            return lfi_failure_quote(failure, ETCD_UNKNOWN, "the connection broke", message, NULL);
        }
    }
    return lfi_failure_from_status(failure, code, message);
}
