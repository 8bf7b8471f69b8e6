/* The conformance suite on etcd's own keys, with real holds. */
#include "conformance.h"

#include "harness/harness.h"
#include "leasefence.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static struct cluster *cluster;
static lf_client *client;

#define assert_ok(call) ck_assert_msg((call) == 0, "%s: %s", #call, lf_last_error())

static refusal outcome(int code)
{
    return code == 0
               ? NULL
               : format_text("%s: %s", code == LF_ESTALE ? "stale" : "failed", lf_last_error());
}

static void open_client(void)
{
    lf_config *config = NULL;
    assert_ok(lf_config_new(&config));
    assert_ok(lf_config_set(config, "endpoints", cluster->endpoints));
    assert_ok(lf_config_set(config, "transport", test_transport()));
    assert_ok(lf_config_set(config, "ttl", "2m"));
    assert_ok(lf_config_set(config, "connect-timeout", "30s"));
    assert_ok(lf_client_open(config, &client));
    lf_config_free(config);
}

static void start(int variant)
{
    (void)variant;
    cluster = cluster_start(NULL);
    open_client();
}

static void restart(void)
{
    cluster_restart(cluster, 0);
    /* A write on a connection from before would have an unknown outcome; a read is repeated. */
    assert_ok(lf_leader_get(client, "sale", NULL, NULL, NULL));
}

/* The old holder is not told, and its handle stays until the test ends. */
static int64_t take_over(const char *name)
{
    int64_t token = 0;
    if (lf_leader_get(client, name, NULL, NULL, &token) == 0) {
        assert_ok(lf_break(client, name, token));
    }
    lf_lock **lock = harness_alloc(sizeof(lf_lock *));
    assert_ok(lf_lock_new(client, name, lock));
    assert_ok(lf_lock_acquire(*lock, PATIENCE_MS));
    return lf_lock_token(*lock);
}

static const char *key_of(struct hold hold)
{
    return format_text("cell-%d", hold.cell);
}

static refusal read_cell(void *connection, struct hold hold, int64_t *value)
{
    (void)connection;
    char *text = NULL;
    const int code = lf_kv_get(client, hold.lock, hold.token, key_of(hold), &text, NULL);
    *value = text ? strtoll(text, NULL, 10) : 0;
    free(text);
    return outcome(code == LF_ENOTFOUND ? 0 : code);
}

/* Holding is claiming here, so there is only the check. */
static refusal claim(void *connection, struct hold hold)
{
    int64_t ignored;
    return read_cell(connection, hold, &ignored);
}

static refusal write_cell(void *connection, struct hold hold, int64_t value)
{
    (void)connection;
    const char *text = format_text("%" PRId64, value);
    return outcome(lf_kv_put(client, hold.lock, hold.token, key_of(hold), text, strlen(text)));
}

static void close_client(void)
{
    lf_client_close(client);
}

int main(void)
{
    conformance_add((struct store){.name = "conformance",
                                   .start = start,
                                   .stop = close_client,
                                   .restart = restart,
                                   .claim = claim,
                                   .read = read_cell,
                                   .write = write_cell,
                                   .take_over = take_over});
    return test_run();
}
