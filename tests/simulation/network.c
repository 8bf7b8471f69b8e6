#include "network.h"

#include "chance.h"
#include "pool.h"
#include "stream.h"
#include "tally.h"
#include "timeline.h"

#include <inttypes.h>

/* etcd gives up on a request after about this long. */
#define SERVER_PATIENCE (7 * SECOND)

struct sent_call {
    struct exchange exchange;
    struct etcd_request request;
    struct etcd_reply reply;
    struct delivery delivery;
    int64_t arrived_at;
    unsigned member_life;
};

struct network network;

void network_reset(void)
{
    network = (struct network){.latency = MILLISECOND, .delay_max = SECOND};
    streams_reset();
}

int64_t network_delay(void)
{
    if (chance_percent(network.delay_percent)) {
        tally(TALLY_MESSAGE_DELAYED);
        return chance_spread(network.latency, network.delay_max);
    }
    return chance_between(network.latency / 4, network.latency);
}

bool host_defers(struct host *host, action_fn action, void *subject)
{
    if (agenda_now() >= host->paused_until) {
        return false;
    }
    if (!host->stalled_at) {
        host->stalled_at = agenda_now();
    }
    agenda_at(host->paused_until, action, subject);
    return true;
}

bool exchange_cut(struct exchange *exchange, action_fn action, void *subject)
{
    const int64_t until = exchange->host->cut_until[exchange->route.member];
    if (agenda_now() >= until) {
        return false;
    }
    agenda_at(until + chance_between(0, 20 * MILLISECOND), action, subject);
    return true;
}

void exchange_begin(struct exchange *exchange, struct transport *transport,
                    const struct route *route)
{
    struct host *host = CONTAINER_OF(transport, struct host, transport);
    exchange->host = host;
    exchange->route = *route;
    exchange->route.auth_token =
        route->auth_token ? pool_bytes(bytes_of(route->auth_token)).data : NULL;
    exchange->number = ++host->sent;
    host->watches_sent += exchange->is_watch;
    ++*(exchange->is_watch ? &host->open_watches : &host->open_calls);
    REQUIRE(host->open_calls <= TRANSPORT_CALLS_MAX, "%s has too many calls in flight", host->name);
}

void exchange_end(struct exchange *exchange)
{
    struct host *host = exchange->host;
    REQUIRE(!exchange->ended, "%s cancels #%" PRIu64 ", which has ended", host->name,
            exchange->number);
    exchange->ended = true;
    --*(exchange->is_watch ? &host->open_watches : &host->open_calls);
}

static void hand_over(struct sent_call *call, const struct etcd_reply *reply, action_fn again)
{
    struct exchange *exchange = &call->exchange;
    struct host *host = exchange->host;
    if (exchange->ended || host_defers(host, again, call)) {
        return;
    }
    if (exchange->number < host->answered) {
        tally(TALLY_REPLY_REORDERED);
    } else {
        host->answered = exchange->number;
    }
    TELL(host->name, "#%" PRIu64 " <- %s", exchange->number, describe_reply(&call->request, reply));
    exchange_end(exchange);
    host->receiver.reply(host->receiver.context, exchange->route.tag, reply);
}

static void time_out(void *subject)
{
    hand_over(subject, &(struct etcd_reply){.outcome = ETCD_UNKNOWN, .error = "timed out"},
              time_out);
}

static void reset(void *subject)
{
    static const struct etcd_reply failures[] = {
        {.outcome = ETCD_UNKNOWN, .error = "connection reset"},
        {.outcome = ETCD_HUNG_UP, .error = "hung up"},
        {.outcome = ETCD_BAD_REPLY, .error = "malformed reply"},
    };
    const struct etcd_reply *chosen = ((struct sent_call *)subject)->delivery.failure;
    hand_over(subject,
              chosen ? chosen : &failures[chance_below(sizeof failures / sizeof *failures)], reset);
}

static void answer(void *subject)
{
    struct sent_call *call = subject;
    if (!call->exchange.ended && !exchange_cut(&call->exchange, answer, call)) {
        hand_over(call, &call->reply, answer);
    }
}

static void repeat(void *subject)
{
    const struct sent_call *call = subject;
    const struct route *route = &call->exchange.route;
    if (!model_busy_until(route->member, ETCD_TXN)) {
        tally(TALLY_REQUEST_REPEATED);
        TELL("etcd", "gets #%" PRIu64 " of %s again", call->exchange.number,
             call->exchange.host->name);
        model_serve(route->member, route->auth_token, &call->request);
    }
}

static void serve(void *subject)
{
    struct sent_call *call = subject;
    const struct exchange *exchange = &call->exchange;
    const size_t member = exchange->route.member;
    if (call->member_life != model.members[member].life ||
        agenda_now() > call->arrived_at + SERVER_PATIENCE) {
        reset(call);
        return;
    }
    const int64_t busy_until = model_busy_until(member, call->request.method);
    if (busy_until) {
        agenda_at(busy_until, serve, call);
        return;
    }
    const int64_t revision = store.revision;
    call->reply = model_serve(member, exchange->route.auth_token, &call->request);
    if (exchange->ended && store.revision != revision) {
        tally(TALLY_LATE_WRITE);
        TELL("etcd", "that was #%" PRIu64 " of %s, landing late", exchange->number,
             exchange->host->name);
    }
    if (call->delivery.repeat_delay && call->reply.succeeded) {
        agenda_in(call->delivery.repeat_delay, repeat, call);
    }
    if (call->delivery.reply_delay != NEVER) {
        agenda_in(call->delivery.reply_delay, answer, call);
    }
}

static void arrive(void *subject)
{
    struct sent_call *call = subject;
    if (!exchange_cut(&call->exchange, arrive, call)) {
        const int64_t wait = model_service_time(call->request.method);
        tallies[TALLY_SERVED_SLOWLY] += wait > 0;
        call->arrived_at = agenda_now() + wait;
        call->member_life = model.members[call->exchange.route.member].life;
        if (wait > 0) {
            agenda_in(wait, serve, call);
        } else {
            serve(call);
        }
    }
}

static struct etcd_request copy_request(const struct etcd_request *request)
{
    struct etcd_compare *compares = pool_take(request->compare_count * sizeof *compares);
    for (size_t i = 0; i < request->compare_count; i++) {
        compares[i] = request->compares[i];
        compares[i].key = pool_bytes(compares[i].key);
        compares[i].range_end = pool_bytes(compares[i].range_end);
    }
    struct etcd_op *ops = pool_take(request->op_count * sizeof *ops);
    for (size_t i = 0; i < request->op_count; i++) {
        ops[i] = request->ops[i];
        ops[i].key = pool_bytes(ops[i].key);
        ops[i].range_end = pool_bytes(ops[i].range_end);
        ops[i].value = pool_bytes(ops[i].value);
    }
    struct etcd_request copy = *request;
    copy.compares = compares;
    copy.ops = ops;
    return copy;
}

static int64_t delay_or_drop(enum tally dropped)
{
    if (chance_percent(network.drop_percent)) {
        tally(dropped);
        return NEVER;
    }
    return network_delay();
}

static struct delivery draw_delivery(void)
{
    struct delivery delivery = {0};
    delivery.request_delay = delay_or_drop(TALLY_REQUEST_DROPPED);
    delivery.reply_delay = delay_or_drop(TALLY_REPLY_DROPPED);
    delivery.repeat_delay = chance_percent(network.repeat_percent)
                                ? chance_spread(network.latency, network.delay_max)
                                : 0;
    delivery.reset = chance_percent(network.reset_percent);
    if (delivery.reset) {
        tally(TALLY_CONNECTION_RESET);
        delivery.request_delay = chance_spread(network.latency / 4, network.delay_max);
    }
    return delivery;
}

static struct exchange *send_call(struct transport *transport, const struct route *route,
                                  const struct etcd_request *request)
{
    if (chance_percent(network.starve_percent)) {
        return NULL;
    }
    struct sent_call *call = pool_take(sizeof *call);
    exchange_begin(&call->exchange, transport, route);
    struct host *host = call->exchange.host;
    call->request = copy_request(request);
    call->delivery = draw_delivery();
    TELL(host->name, "#%" PRIu64 " -> m%zu %s", call->exchange.number, route->member,
         describe_request(request));
    if (host->inspect) {
        host->inspect(host, &call->request, &call->delivery);
    }
    if (call->delivery.request_delay != NEVER) {
        agenda_in(call->delivery.request_delay, arrive, call);
    }
    if (call->delivery.reset) {
        call->delivery.reply_delay = NEVER;
        agenda_in(network.latency, reset, call);
    } else if (route->timeout_ms < 100000) {
        agenda_in(route->timeout_ms * MILLISECOND, time_out, call);
    }
    return &call->exchange;
}

static void cancel(struct transport *transport, struct exchange *exchange)
{
    (void)transport;
    TELL(exchange->host->name, "#%" PRIu64 " cancelled", exchange->number);
    exchange_end(exchange);
}

/* A core needs none but the first three calls; its driver here is the agenda. */
static void wait_a_step(struct transport *transport, int timeout_ms)
{
    (void)transport;
    agenda_step(agenda_now() + timeout_ms * MILLISECOND);
    streams_feed();
}

void network_attach(struct host *host, const char *name, struct transport_receiver receiver)
{
    *host = (struct host){
        .transport = {.name = "simulated",
                      .call = send_call,
                      .watch = stream_open,
                      .cancel = cancel,
                      .wait = wait_a_step},
        .receiver = receiver,
        .name = name,
    };
}
