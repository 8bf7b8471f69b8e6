/* What went wrong with an exchange: its class, and a text that is safe to show. */
#ifndef LF_ETCD_FAILURE_H
#define LF_ETCD_FAILURE_H

#include "etcd/messages.h"

#define FAILURE_TEXT_MAX 768

/* Cures that both transports name. */
#define CURE_SERVER_CERTIFICATE "set cacert to the CA that signed etcd's certificate"
#define CURE_SERVER_NAME "use a name or address that etcd's certificate lists"
#define CURE_CLIENT_CERTIFICATE "set cert and key to a client certificate that etcd trusts"
#define CURE_PLAIN_PORT "if this port does not speak TLS, write the endpoint with http://"
#define CURE_TLS_PORT "if this port speaks TLS, write the endpoint with https://"
#define HINT_DOWN_BEHIND_PROXY "etcd may be down behind a proxy"
#define CURE_NO_GRPC "set transport to auto or gateway"

/* gRPC's status codes, as far as they matter here. The gateway passes them on. */
enum rpc_code {
    RPC_UNKNOWN = 2,
    RPC_INVALID_ARGUMENT = 3,
    RPC_NOT_FOUND = 5,
    RPC_PERMISSION_DENIED = 7,
    RPC_RESOURCE_EXHAUSTED = 8,
    RPC_FAILED_PRECONDITION = 9,
    RPC_OUT_OF_RANGE = 11,
    RPC_UNIMPLEMENTED = 12,
    RPC_UNAVAILABLE = 14,
    RPC_UNAUTHENTICATED = 16,
};

struct failure {
    const char *secret; /* the exchange's password or auth token, never quoted; may be NULL */
    enum etcd_outcome outcome;
    char text[FAILURE_TEXT_MAX];
};

/* Each of these returns false, so that a failing step can return it. */

/* For the library's own words only. */
bool lfi_failure_set(struct failure *failure, enum etcd_outcome outcome, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* "cause: foreign; cure", with the foreign text escaped and cut short. The rest may be NULL. */
bool lfi_failure_quote(struct failure *failure, enum etcd_outcome outcome, const char *cause,
                       struct bytes foreign, const char *cure);

/* Classes an error that etcd sent. */
bool lfi_failure_from_status(struct failure *failure, int code, struct bytes message);

/* Classes the cancel_reason of a watch. */
bool lfi_failure_from_cancel(struct failure *failure, struct bytes reason);

bool lfi_failure_malformed(struct failure *failure, const char *what);
bool lfi_failure_timed_out(struct failure *failure, bool sent, int timeout_ms);
bool lfi_failure_oversized(struct failure *failure);
bool lfi_failure_no_http2(struct failure *failure, bool tls);
bool lfi_failure_no_memory(struct failure *failure);

/* Whether the server said that it cannot serve, although another member might. */
bool lfi_failure_is_of_unfit_member(const struct failure *failure);

static inline bool mentions(struct bytes text, const char *phrase)
{
    return text.size && memmem(text.data, text.size, phrase, strlen(phrase));
}

#endif
