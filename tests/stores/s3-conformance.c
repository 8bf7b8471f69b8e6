/* The conformance suite on S3, with an object for each cell. */
#include "conformance.h"
#include "s3-suite.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static refusal outcome(int code)
{
    return code == 0
               ? NULL
               : format_text("%s: %s", code == LF_ESTALE ? "stale" : "failed", lf_s3_last_error());
}

static const char *key_of(struct guarded_hold hold)
{
    return format_text("cell-%d", hold.cell);
}

static const char *decimal(int64_t number)
{
    return format_text("%" PRId64, number);
}

static void start(int variant)
{
    (void)variant;
    bucket_start();
}

static void restart(void)
{
    s3_server_crash(&server);
}

static void *connect_store(void)
{
    return open_store(server.endpoint);
}

static void close_store(void *s3)
{
    lf_s3_close(s3);
}

static refusal claim(void *s3, struct guarded_hold hold)
{
    return outcome(lf_s3_claim(s3, url_of(key_of(hold)), hold.lock, hold.token));
}

static refusal read_cell(void *s3, struct guarded_hold hold, int64_t *value)
{
    char *text = NULL;
    const int code = lf_s3_read(s3, url_of(key_of(hold)), hold.lock, hold.token, &text, NULL);
    *value = text ? strtoll(text, NULL, 10) : 0;
    free(text);
    return outcome(code == LF_ENOTFOUND ? 0 : code);
}

static refusal write_cell(void *s3, struct guarded_hold hold, int64_t value)
{
    const char *text = decimal(value);
    return outcome(
        lf_s3_write(s3, url_of(key_of(hold)), hold.lock, hold.token, text, strlen(text)));
}

static void write_unguarded(void *s3, struct guarded_hold hold, int64_t value)
{
    (void)s3;
    s3_plain(&server, "PUT", data_path(key_of(hold)), decimal(value));
}

/* A write that has passed its check and stored its data. A proxy holds back its PUT of the head. */
static struct {
    struct proxy *proxy;
    pthread_t thread;
    struct guarded_hold hold;
    int64_t value;
    refusal refused;
} frozen;

static void *write_through_proxy(void *argument)
{
    frozen.refused =
        write_cell(open_store(proxy_endpoint(frozen.proxy)), frozen.hold, frozen.value);
    return argument;
}

static void begin_write(void *s3, struct guarded_hold hold, int64_t value)
{
    (void)s3;
    frozen.proxy = proxy_start(server.port);
    frozen.hold = hold;
    frozen.value = value;
    proxy_set_trap(frozen.proxy,
                   (struct proxy_trap){PROXY_HOLD_REQUEST, PROXY_RPC_ANY, "first-token", 1});
    ck_assert(!pthread_create(&frozen.thread, NULL, write_through_proxy, NULL));
    WAIT_UNTIL(proxy_counts(frozen.proxy).trapped == 1);
}

static bool end_write(void *s3)
{
    (void)s3;
    proxy_heal(frozen.proxy);
    pthread_join(frozen.thread, NULL);
    return !frozen.refused || !strstr(frozen.refused, "stale");
}

static int64_t mark(void *s3, struct guarded_hold hold)
{
    int64_t token = 0;
    const int code = lf_s3_mark(s3, url_of(key_of(hold)), &token, NULL);
    ck_assert(code == 0 || code == LF_ENOTFOUND);
    return token;
}

static int64_t highest(void *s3)
{
    int64_t token = -1;
    assert_ok(lf_s3_highest(s3, url_of(""), &token));
    return token;
}

/* Only the checksum shows that the token has changed. */
static void damage(struct guarded_hold hold)
{
    const char *path = format_text("%s/%s", bucket, key_of(hold));
    const char *head = s3_plain(&server, "GET", path, NULL);
    const char *digits = strstr(head, "\ntoken ") + strlen("\ntoken ");
    s3_plain(&server, "PUT", path, format_text("%.*s1%s", (int)(digits - head), head, digits + 1));
}

static void reset(void *s3, struct guarded_hold hold)
{
    assert_ok(lf_s3_reset(s3, url_of(key_of(hold))));
}

void add_conformance(void)
{
    conformance_add((struct guarded_store){.name = "conformance",
                                           .start = start,
                                           .restart = restart,
                                           .connect = connect_store,
                                           .disconnect = close_store,
                                           .claim = claim,
                                           .read = read_cell,
                                           .write = write_cell,
                                           .write_unguarded = write_unguarded,
                                           .begin_write = begin_write,
                                           .end_write = end_write,
                                           .mark = mark,
                                           .highest = highest,
                                           .damage = damage,
                                           .reset = reset});
}
