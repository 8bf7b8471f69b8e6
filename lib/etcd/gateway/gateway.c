/* The transport over etcd's JSON gateway. */
#include "etcd/gateway/json_decode.h"
#include "etcd/gateway/json_encode.h"
#include "etcd/gateway/watches.h"
#include "etcd/options.h"
#include "util/error.h"

struct gateway {
    struct transport transport;
    struct transport_options options;
    struct http http;
    struct gateway_watches watches;
    struct decoder decoder;
    struct list calls;
};

struct gateway_call {
    struct exchange exchange;
    struct http_transfer *transfer;
    struct request_shape shape;
    char *secret;
};

static struct gateway *gateway_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct gateway, transport);
}

static void free_call(struct gateway_call *call)
{
    list_remove(&call->exchange.link);
    lfi_http_release(call->transfer);
    free(call->secret);
    free(call);
}

static struct exchange *gateway_call(struct transport *self, const struct route *route,
                                     const struct etcd_request *request)
{
    struct gateway *gateway = gateway_of(self);
    struct gateway_call *call = calloc(1, sizeof *call);
    if (!call) {
        return NULL;
    }
    call->exchange.tag = route->tag;
    list_init(&call->exchange.link);
    list_append(&gateway->calls, &call->exchange.link);
    lfi_request_shape(request, &call->shape);

    const struct http_request http_request = {
        .endpoint = &gateway->options.endpoints[route->member],
        .rpc = call->shape.rpc,
        .auth_token = route->auth_token,
        .timeout_ms = route->timeout_ms,
        .send_once = call->shape.writes,
        .owner = call,
    };
    call->transfer = lfi_http_prepare(&gateway->http);
    if (call->transfer &&
        copy_optional(&call->secret, lfi_request_secret(request, route->auth_token))) {
        lfi_json_encode_request(&call->transfer->request, call->shape.rpc, request);
        if (lfi_http_start(call->transfer, &http_request)) {
            return &call->exchange;
        }
    }
    free_call(call);
    return NULL;
}

static struct exchange *gateway_watch(struct transport *self, const struct route *route,
                                      const struct etcd_watch_request *request)
{
    return lfi_watches_add(&gateway_of(self)->watches, route, request);
}

static void gateway_cancel(struct transport *self, struct exchange *exchange)
{
    if (exchange->is_watch) {
        lfi_watches_cancel(&gateway_of(self)->watches, exchange);
    } else {
        free_call(CONTAINER_OF(exchange, struct gateway_call, exchange));
    }
}

static void finish_call(struct gateway *gateway, struct gateway_call *call)
{
    const struct http_transfer *transfer = call->transfer;
    struct decoder *decoder = &gateway->decoder;
    struct etcd_reply reply;
    lfi_decoder_begin(decoder, call->secret);
    const bool decoded =
        transfer->result == CURLE_OK
            ? lfi_json_decode_reply(decoder, &call->shape, lfi_http_status(transfer),
                                    buffer_bytes(&transfer->response), &reply)
            : lfi_http_explain(transfer, &decoder->failure);
    if (!decoded) {
        reply = failed_reply(&decoder->failure, call->shape.writes && transfer->sent);
        if (lfi_failure_is_of_unfit_member(&decoder->failure)) {
            lfi_http_leave_server(call->transfer);
        }
    }
    reply.rerouted = lfi_easy_is_rerouted(&transfer->easy);
    void *tag = call->exchange.tag;
    free_call(call);
    gateway->options.receiver.reply(gateway->options.receiver.context, tag, &reply);
}

static void gateway_wait(struct transport *self, int timeout_ms)
{
    struct gateway *gateway = gateway_of(self);
    const bool nothing_delivered = lfi_watches_start(&gateway->watches);
    lfi_http_wait(&gateway->http, nothing_delivered ? timeout_ms : 0);
    for (struct http_transfer *transfer; (transfer = lfi_http_next_ready(&gateway->http));) {
        if (transfer->streaming) {
            lfi_watches_deliver(&gateway->watches, transfer);
        } else {
            finish_call(gateway, transfer->owner);
        }
    }
    lfi_decoder_begin(&gateway->decoder, NULL);
}

static void gateway_wake(struct transport *self)
{
    lfi_poller_wake(&gateway_of(self)->http.poller);
}

static void gateway_destroy(struct transport *self)
{
    struct gateway *gateway = gateway_of(self);
    for (struct list *link; (link = list_pop(&gateway->calls));) {
        free_call(CONTAINER_OF(link, struct gateway_call, exchange.link));
    }
    lfi_watches_close(&gateway->watches);
    lfi_http_close(&gateway->http);
    lfi_arena_free(&gateway->decoder.arena);
    free(gateway);
}

int lfi_gateway_open(const struct transport_options *options, struct transport **out)
{
    int code = lfi_transport_check_options(options);
    if (code) {
        return code;
    }
    struct gateway *gateway = calloc(1, sizeof *gateway);
    if (!gateway) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    gateway->options = *options;
    code = lfi_http_open(&gateway->http, &gateway->options);
    if (code) {
        free(gateway);
        return code;
    }
    list_init(&gateway->calls);
    lfi_watches_open(&gateway->watches, &gateway->http, &gateway->decoder);
    gateway->transport = (struct transport){
        .name = "gateway",
        .call = gateway_call,
        .watch = gateway_watch,
        .cancel = gateway_cancel,
        .wait = gateway_wait,
        .wake = gateway_wake,
        .destroy = gateway_destroy,
    };
    *out = &gateway->transport;
    return 0;
}
