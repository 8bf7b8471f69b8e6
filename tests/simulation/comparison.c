#include "comparison.h"

#include "chance.h"
#include "harness/harness.h"
#include "network.h"
#include "pool.h"
#include "timeline.h"

#include <inttypes.h>

struct side {
    struct transport *transport;
    const char *token;

    enum etcd_method method;
    const char *reply; /* in words; NULL until it has come */

    struct exchange *watch;
    bool watch_answered;
    enum etcd_outcome watch_outcome;
    const char *watched; /* all that the watch has reported, in words */
    size_t event_count;
};

static struct side real;
static struct side modelled;
static struct side *const sides[] = {&real, &modelled};
static struct host host;
static struct endpoint endpoint;
static struct etcd_reply model_reply;

#define SIDE_COUNT 2
#define TEXT(bytes) (int)(bytes).size, (bytes).size ? (bytes).data : ""

static const char *add_kv(const char *text, const struct etcd_kv *kv)
{
    return format_text("%s {%.*s=%.*s created %" PRId64 " modified %" PRId64 " lease %" PRId64 "}",
                       text, TEXT(kv->key), TEXT(kv->value), kv->create_revision, kv->mod_revision,
                       kv->lease);
}

static int compare_keys(const void *left, const void *right)
{
    return bytes_compare(*(const struct bytes *)left, *(const struct bytes *)right);
}

static const char *add_lease_keys(const char *text, const struct etcd_reply *reply)
{
    struct bytes *keys = pool_take(reply->lease_key_count * sizeof *keys);
    for (size_t i = 0; i < reply->lease_key_count; i++) {
        keys[i] = reply->lease_keys[i];
    }
    qsort(keys, reply->lease_key_count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < reply->lease_key_count; i++) {
        text = format_text("%s %.*s", text, TEXT(keys[i]));
    }
    return text;
}

static const char *in_words(enum etcd_method method, const struct etcd_reply *reply)
{
    if (reply->outcome != ETCD_OK) {
        return format_text("outcome %d", reply->outcome);
    }
    /* The time that a lease has left depends on how long the test takes. */
    const int64_t ttl_s = method == ETCD_LEASE_TIME_TO_LIVE ? min64(reply->ttl_s, 1) : reply->ttl_s;
    const char *text =
        format_text("revision %" PRId64 " succeeded %d ttl %" PRId64 " of %" PRId64,
                    reply->header.revision, reply->succeeded, ttl_s, reply->granted_ttl_s);
    for (size_t i = 0; i < reply->result_count; i++) {
        const struct etcd_op_result *result = &reply->results[i];
        text = format_text("%s; deleted %" PRId64 " more %d", text, result->deleted, result->more);
        for (size_t k = 0; k < result->kv_count; k++) {
            text = add_kv(text, &result->kvs[k]);
        }
    }
    return add_lease_keys(text, reply);
}

static void take_reply(void *context, void *tag, const struct etcd_reply *reply)
{
    (void)context;
    struct side *side = tag;
    side->reply = in_words(side->method, reply);
    if (reply->auth_token) {
        side->token = format_text("%s", reply->auth_token);
    }
    if (side == &modelled) {
        model_reply = *reply;
    }
}

static void take_watch_reply(void *context, void *tag, const struct etcd_watch_reply *reply)
{
    (void)context;
    struct side *side = tag;
    side->watch_answered = true;
    side->watch_outcome = reply->outcome;
    if (reply->outcome != ETCD_OK) {
        side->watch = NULL;
    } else if (reply->created) {
        side->watched = format_text("%s from %" PRId64, side->watched, reply->header.revision);
    }
    for (size_t i = 0; i < reply->event_count; i++) {
        const struct etcd_event *event = &reply->events[i];
        side->watched = add_kv(
            format_text("%s %s", side->watched, event->deleted ? "delete" : "put"), &event->kv);
    }
    side->event_count += reply->event_count;
}

static void open_real_transport(void)
{
    static const struct transport_options options = {
        .endpoints = &endpoint,
        .endpoint_count = 1,
        .receiver = {NULL, take_reply, take_watch_reply},
    };
#ifdef HAVE_GRPC
    if (test_on_grpc()) {
        ck_assert_int_eq(lfi_grpc_open(&options, &real.transport), 0);
        return;
    }
#endif
    ck_assert_int_eq(lfi_gateway_open(&options, &real.transport), 0);
}

struct cluster *comparison_start(enum cluster_auth auth)
{
    static char address[sizeof "127.0.0.1:65535"];
    struct cluster *cluster = cluster_start(&(struct cluster_options){.auth = auth});
    snprintf(address, sizeof address, "127.0.0.1:%d", cluster->members[0].port);
    endpoint.address = address;
    open_real_transport();

    chance_seed(1);
    store_reset();
    model_reset();
    network_reset();
    model.member_count = 1;
    model.election_timeout = 100 * MILLISECOND;
    model.wants_login = auth != CLUSTER_AUTH_OFF;
    network_attach(&host, "model", (struct transport_receiver){NULL, take_reply, take_watch_reply});
    modelled.transport = &host.transport;
    return cluster;
}

void comparison_stop(void)
{
    real.transport->destroy(real.transport);
}

static struct route route_of(struct side *side)
{
    return (struct route){.auth_token = side->token, .timeout_ms = PATIENCE_MS, .tag = side};
}

static void let_work(struct side *side, int64_t began)
{
    ck_assert_msg(now_ms() - began < PATIENCE_MS, "no answer from %s", side->transport->name);
    side->transport->wait(side->transport, 100);
}

struct etcd_reply comparison_call(struct etcd_request request, enum etcd_outcome expected)
{
    for (size_t i = 0; i < SIDE_COUNT; i++) {
        struct side *side = sides[i];
        const struct route route = route_of(side);
        side->method = request.method;
        side->reply = NULL;
        ck_assert_ptr_nonnull(side->transport->call(side->transport, &route, &request));
        for (const int64_t began = now_ms(); !side->reply;) {
            let_work(side, began);
        }
    }
    ck_assert_msg(strcmp(real.reply, modelled.reply) == 0, "%.400s\n etcd:  %s\n model: %s",
                  describe_request(&request), real.reply, modelled.reply);
    ck_assert_msg(model_reply.outcome == expected, "%.400s: %s", describe_request(&request),
                  real.reply);
    return model_reply;
}

void comparison_use_token(const char *token)
{
    real.token = token;
    modelled.token = token;
}

void comparison_watch(struct etcd_watch_request request, enum etcd_outcome expected)
{
    for (size_t i = 0; i < SIDE_COUNT; i++) {
        struct side *side = sides[i];
        const struct route route = route_of(side);
        if (side->watch) {
            side->transport->cancel(side->transport, side->watch);
        }
        side->watched = "";
        side->event_count = 0;
        side->watch_answered = false;
        side->watch = side->transport->watch(side->transport, &route, &request);
        for (const int64_t began = now_ms();
             !side->watch_answered || (expected != ETCD_OK && side->watch);) {
            let_work(side, began);
        }
        ck_assert_int_eq(side->watch_outcome, expected);
    }
    /* Past events may come with the answer. */
    if (!request.start_revision) {
        ck_assert_str_eq(real.watched, modelled.watched);
    }
}

void comparison_expect_events(size_t total)
{
    for (size_t i = 0; i < SIDE_COUNT; i++) {
        for (const int64_t began = now_ms(); sides[i]->event_count < total;) {
            let_work(sides[i], began);
        }
    }
    ck_assert_str_eq(real.watched, modelled.watched);
    ck_assert_uint_eq(real.event_count, total);
}

void comparison_reconnect(void)
{
    comparison_stop();
    open_real_transport();
    for (const int64_t began = now_ms(); !model.leader;) {
        let_work(&modelled, began);
    }
}
