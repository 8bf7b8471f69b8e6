/* The conformance suite on etcd's own keys, with real holds. */
#include "conformance.h"

#include "harness/harness.h"
#include "leasefence.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static struct cluster *cluster;
static lf_client *own_client;

#define assert_ok(call) ck_assert_msg((call) == 0, "%s: %s", #call, lf_last_error())

static refusal outcome(int code)
{
    return code == 0
               ? NULL
               : format_text("%s: %s", code == LF_ESTALE ? "stale" : "failed", lf_last_error());
}

static lf_client *open_client(const char *endpoints)
{
    lf_client *opened = NULL;
    lf_config *config = NULL;
    assert_ok(lf_config_new(&config));
    assert_ok(lf_config_set(config, "endpoints", endpoints));
    assert_ok(lf_config_set(config, "transport", test_transport()));
    assert_ok(lf_config_set(config, "ttl", "2m"));
    assert_ok(lf_config_set(config, "connect-timeout", "30s"));
    assert_ok(lf_client_open(config, &opened));
    lf_config_free(config);
    return opened;
}

/* Opened at its first use, so that a writer that is forked before then has one of its own. */
static lf_client *client(void)
{
    if (!own_client) {
        own_client = open_client(cluster->endpoints);
    }
    return own_client;
}

static void start(int variant)
{
    (void)variant;
    cluster = cluster_start(NULL);
}

static void restart(void)
{
    cluster_restart(cluster, 0);
    /* A write on a connection from before would have an unknown outcome; a read is repeated. */
    assert_ok(lf_leader_get(client(), "sale", NULL, NULL, NULL));
}

/* The old holder is not told, and its handle stays until the test ends. */
static int64_t take_over(const char *name)
{
    int64_t token = 0;
    if (lf_leader_get(client(), name, NULL, NULL, &token) == 0) {
        assert_ok(lf_break_now(client(), name, token));
    }
    lf_lock **lock = harness_alloc(sizeof(lf_lock *));
    assert_ok(lf_lock_new(client(), name, lock));
    assert_ok(lf_lock_acquire(*lock, PATIENCE_MS));
    return lf_lock_token(*lock);
}

static const char *key_of(struct guarded_hold hold)
{
    return format_text("cell-%d", hold.cell);
}

static refusal read_cell(void *connection, struct guarded_hold hold, int64_t *value)
{
    (void)connection;
    char *text = NULL;
    const int code = lf_kv_get(client(), hold.lock, hold.token, key_of(hold), &text, NULL);
    *value = text ? strtoll(text, NULL, 10) : 0;
    free(text);
    return outcome(code == LF_ENOTFOUND ? 0 : code);
}

/* Holding is claiming here, so there is only the check. */
static refusal claim(void *connection, struct guarded_hold hold)
{
    int64_t ignored;
    return read_cell(connection, hold, &ignored);
}

static refusal write_cell(void *connection, struct guarded_hold hold, int64_t value)
{
    (void)connection;
    const char *text = format_text("%" PRId64, value);
    return outcome(lf_kv_put(client(), hold.lock, hold.token, key_of(hold), text, strlen(text)));
}

static void write_unguarded(void *connection, struct guarded_hold hold, int64_t value)
{
    (void)connection;
    cluster_put(cluster, key_of(hold), format_text("%" PRId64, value), 0);
}

/* A write that a proxy holds back on its way to etcd. */
static struct {
    struct proxy *proxy;
    lf_client *client;
    pthread_t thread;
    struct guarded_hold hold;
    const char *text;
    int code;
} frozen;

static void *put_through_proxy(void *argument)
{
    frozen.code = lf_kv_put(frozen.client, frozen.hold.lock, frozen.hold.token, key_of(frozen.hold),
                            frozen.text, strlen(frozen.text));
    return argument;
}

static void begin_write(void *connection, struct guarded_hold hold, int64_t value)
{
    (void)connection;
    frozen.proxy = proxy_start(cluster->members[0].port);
    frozen.client = open_client(proxy_endpoint(frozen.proxy));
    frozen.hold = hold;
    frozen.text = format_text("%" PRId64, value);
    proxy_set_trap(frozen.proxy,
                   (struct proxy_trap){PROXY_HOLD_REQUEST, PROXY_RPC_TXN, key_of(hold), 1});
    ck_assert(!pthread_create(&frozen.thread, NULL, put_through_proxy, NULL));
    WAIT_UNTIL(proxy_counts(frozen.proxy).trapped == 1);
}

static bool end_write(void *connection)
{
    (void)connection;
    proxy_heal(frozen.proxy);
    pthread_join(frozen.thread, NULL);
    lf_client_close(frozen.client);
    return frozen.code == 0;
}

static void close_client(void)
{
    lf_client_close(own_client);
}

int main(void)
{
    conformance_add((struct guarded_store){.name = "conformance",
                                           .start = start,
                                           .stop = close_client,
                                           .restart = restart,
                                           .claim = claim,
                                           .read = read_cell,
                                           .write = write_cell,
                                           .write_unguarded = write_unguarded,
                                           .begin_write = begin_write,
                                           .end_write = end_write,
                                           .take_over = take_over});
    return test_run();
}
