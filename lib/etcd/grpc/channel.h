/* One connection to one member. A channel that fails is replaced, so that no back-off delays a
 * restarted member. But one that is in a handshake stays: libgrpc 1.51 never closes a connection
 * whose handshake succeeds after its channel has gone. */
#ifndef LF_ETCD_GRPC_CHANNEL_H
#define LF_ETCD_GRPC_CHANNEL_H

#include "etcd/failure.h"
#include "etcd/grpc/library.h"
#include "etcd/transport.h"

struct channel {
    grpc_channel *handle;
    size_t member;
    size_t references;
    int64_t opened_ms;
    bool tls;
    bool was_connected;
    bool awaits_answer;
    int64_t quiet_since_ms; /* the last answer, or the first request after it */
};

struct channels {
    const struct transport_options *options;
    struct channel *current[TRANSPORT_MEMBERS_MAX];
};

/* A reference to the member's channel. NULL without memory. */
struct channel *lfi_channel_acquire(struct channels *channels, size_t member);
void lfi_channel_release(struct channel *channel);

/* Later requests get a new channel. Those in flight keep this one. */
void lfi_channel_retire(struct channels *channels, struct channel *channel);
void lfi_channels_close(struct channels *channels);

/* Whether it is certain that no request has left on the channel. */
bool lfi_channel_never_connected(struct channel *channel);

/* Whether a status says that the member accepted a connection and then kept silent. By then libgrpc
 * is in its next handshake. */
static inline bool handshake_stalled(struct bytes message)
{
    return mentions(message, "before receiving SETTINGS");
}

/* Classes a status other than OK, whether etcd or libgrpc made it. Always false. */
bool lfi_channel_explain(const struct channel *channel, int code, struct bytes message,
                         struct failure *failure);

#endif
