/* libcurl's errors as outcomes. "Not applied" rests on the request never having left. */
#include "etcd/gateway/http.h"

#define CURE_GRPC_PORT "if it serves only gRPC, set transport to grpc"

/* False if the error is not TLS's. */
static bool explain_tls(const struct http_transfer *transfer, struct bytes detail,
                        struct failure *failure)
{
    const char *cause = NULL;
    const char *cure = NULL;
    if (transfer->result == CURLE_SSL_CACERT_BADFILE) {
        cause = "cacert is unusable";
    } else if (transfer->result == CURLE_SSL_CERTPROBLEM ||
               (transfer->result == CURLE_BAD_FUNCTION_ARGUMENT && !transfer->sent)) {
        cause = "cert or key is unusable, or they are not a pair";
    } else if (transfer->result == CURLE_PEER_FAILED_VERIFICATION) {
        cause = "etcd's certificate is not accepted";
        cure = mentions(detail, "subject name") ? CURE_SERVER_NAME : CURE_SERVER_CERTIFICATE;
    } else if (mentions(detail, " alert ") &&
               (mentions(detail, "certificate") || mentions(detail, "unknown ca"))) {
        /* Under TLS 1.3 this comes after the request was sent, but etcd has not read it. */
        cause = "etcd wants a client certificate that it trusts";
        cure = CURE_CLIENT_CERTIFICATE;
    } else if (transfer->result == CURLE_SSL_CONNECT_ERROR && mentions(detail, "SSL routines") &&
               !mentions(detail, "unexpected eof")) {
        cause = "the TLS handshake failed";
        cure = CURE_PLAIN_PORT;
    }
    if (cause) {
        lfi_failure_quote(failure, ETCD_TLS_FAILED, cause, detail, cure);
    }
    return cause;
}

static bool explain_unsent(const struct http_transfer *transfer, struct bytes detail,
                           struct failure *failure)
{
    long os_error = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &os_error);
    switch (transfer->result) {
    case CURLE_SSL_CONNECT_ERROR:
        return lfi_failure_quote(failure, ETCD_UNREACHED, "the TLS handshake was cut off", detail,
                                 CURE_PLAIN_PORT);
    case CURLE_COULDNT_CONNECT: {
        char room[128];
        const char *reason = strerror_r((int)os_error, room, sizeof room);
        return lfi_failure_quote(failure, ETCD_UNREACHED, "cannot connect",
                                 os_error ? bytes_of(reason) : detail, NULL);
    }
    default:
        return lfi_failure_quote(failure, ETCD_UNREACHED, "cannot connect", detail, NULL);
    }
}

static bool hung_up_at_once(const struct http_transfer *transfer)
{
    long connects = 0;
    long header_size = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_NUM_CONNECTS, &connects);
    curl_easy_getinfo(transfer->easy, CURLINFO_HEADER_SIZE, &header_size);
    return connects > 0 && header_size == 0;
}

static bool explain_sent(const struct http_transfer *transfer, struct bytes detail,
                         struct failure *failure)
{
    switch (transfer->result) {
    case CURLE_PARTIAL_FILE:
        return transfer->streaming
                   ? lfi_failure_set(failure, ETCD_UNKNOWN, "the connection closed")
                   : lfi_failure_set(failure, ETCD_BAD_REPLY, "the reply was cut short");
    case CURLE_WEIRD_SERVER_REPLY:
        return lfi_failure_malformed(failure, "not HTTP");
    case CURLE_UNSUPPORTED_PROTOCOL: /* a gRPC server's greeting, or a TLS alert */
    case CURLE_GOT_NOTHING:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
        if (hung_up_at_once(transfer)) {
            return lfi_failure_quote(failure, ETCD_HUNG_UP, "hung up without an HTTP reply", detail,
                                     transfer->endpoint->tls
                                         ? "if etcd asks for one, " CURE_CLIENT_CERTIFICATE
                                           "; " CURE_GRPC_PORT
                                         : CURE_TLS_PORT "; " CURE_GRPC_PORT);
        }
        break;
    default:
        break;
    }
    return lfi_failure_quote(failure, ETCD_UNKNOWN, "the connection broke", detail, NULL);
}

bool lfi_http_explain(const struct http_transfer *transfer, struct failure *failure)
{
    const struct bytes detail =
        bytes_of(transfer->error[0] ? transfer->error : curl_easy_strerror(transfer->result));
    if (transfer->oversized || transfer->result == CURLE_FILESIZE_EXCEEDED) {
        return lfi_failure_oversized(failure);
    }
    if (transfer->response.failed) {
        return lfi_failure_no_memory(failure);
    }
    if (transfer->result == CURLE_OPERATION_TIMEDOUT) {
        return lfi_failure_timed_out(failure, transfer->sent, transfer->timeout_ms);
    }
    if (transfer->repeated) {
        /* Whatever befell the second connection, the first may have delivered the request. */
        return lfi_failure_set(failure, ETCD_UNKNOWN, "the connection closed before the reply");
    }
    if (transfer->endpoint->tls && explain_tls(transfer, detail, failure)) {
        return false;
    }
    return transfer->sent ? explain_sent(transfer, detail, failure)
                          : explain_unsent(transfer, detail, failure);
}
