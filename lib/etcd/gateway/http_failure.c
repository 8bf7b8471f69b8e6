/* libcurl's errors as outcomes. "Not applied" rests on the request never having left. */
#include "etcd/gateway/http.h"

#define CURE_GRPC_PORT "if it serves only gRPC, set transport to grpc"

static bool hung_up_at_once(const struct http_transfer *transfer)
{
    long connects = 0;
    long header_size = 0;
    curl_easy_getinfo(transfer->easy.curl, CURLINFO_NUM_CONNECTS, &connects);
    curl_easy_getinfo(transfer->easy.curl, CURLINFO_HEADER_SIZE, &header_size);
    return connects > 0 && header_size == 0;
}

static const char *advice_on_hang_up(const struct easy_handle *easy)
{
    if (easy->history->has_answered) {
        return HINT_DOWN_BEHIND_PROXY;
    }
    return easy->endpoint->tls ? "if etcd asks for one, " CURE_CLIENT_CERTIFICATE
                                 "; " CURE_GRPC_PORT
                               : HINT_DOWN_BEHIND_PROXY "; " CURE_TLS_PORT "; " CURE_GRPC_PORT;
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
                                     advice_on_hang_up(&transfer->easy));
        }
        break;
    default:
        break;
    }
    return lfi_failure_quote(failure, ETCD_UNKNOWN, "the connection broke", detail, NULL);
}

bool lfi_http_explain(const struct http_transfer *transfer, struct failure *failure)
{
    const struct bytes detail = lfi_easy_detail(&transfer->easy, transfer->result);
    if (transfer->oversized || transfer->result == CURLE_FILESIZE_EXCEEDED) {
        return lfi_failure_oversized(failure);
    }
    if (transfer->response.failed || transfer->result == CURLE_OUT_OF_MEMORY) {
        return lfi_failure_no_memory(failure);
    }
    if (transfer->result == CURLE_OPERATION_TIMEDOUT) {
        return lfi_failure_timed_out(failure, transfer->sent, transfer->timeout_ms);
    }
    if (transfer->repeated) {
        /* Whatever befell the second connection, the first may have delivered the request. */
        return lfi_failure_set(failure, ETCD_UNKNOWN, "the connection closed before the reply");
    }
    if (!transfer->sent) {
        return lfi_easy_explain_connect(&transfer->easy, transfer->result, failure);
    }
    return !lfi_easy_tls_refused(&transfer->easy, transfer->result, failure) &&
           explain_sent(transfer, detail, failure);
}
