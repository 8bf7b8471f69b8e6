#include "client.h"

#include "caller.h"
#include "chance.h"
#include "heap.h"
#include "pool.h"
#include "timeline.h"

#include <inttypes.h>

/* In a second, a client may send this much of its own accord, and this much for each piece of work.
 * A loop that waits for nothing but replies is far beyond it. */
#define IDLE_SENDS_MAX 150
#define SENDS_PER_WORK_MAX 12
#define RUNS_PER_SEND_MAX 50

static char addresses[MODEL_MEMBERS_MAX][3] = {"m0", "m1", "m2"};
static const struct endpoint endpoints[] = {
    {.address = addresses[0]}, {.address = addresses[1]}, {.address = addresses[2]}};

int64_t client_clock(const struct client *client, int64_t time)
{
    return client->epoch + time + time * client->drift_ppm / 1000000;
}

/* The first true time at which the client's clock shows at least `shown`. */
static int64_t true_time(const struct client *client, int64_t shown)
{
    int64_t time = (shown - client->epoch) * 1000000 / (1000000 + client->drift_ppm);
    while (client_clock(client, time) < shown) {
        time++;
    }
    return time;
}

bool client_is_open(const struct client *client)
{
    return client->core && lfi_core_phase(client->core) == CORE_OPEN;
}

void client_enter(struct client *client)
{
    struct host *host = &client->host;
    if (host->stalled_at && (client->stale_steps-- <= 0 || agenda_now() > host->paused_until)) {
        host->stalled_at = 0;
    }
    const int64_t read_at = host->stalled_at ? host->stalled_at : agenda_now();
    client->now = max64(client->now, client_clock(client, read_at));
    lfi_core_set_time(client->core, client->now);
    heap.in_core = true;
}

static void free_core(struct client *client)
{
    heap.in_core = true;
    lfi_core_free(client->core);
    heap.in_core = false;
    client->core = NULL;
    REQUIRE(client->host.open_calls + client->host.open_watches == 0,
            "%s leaves calls or watches open", client->host.name);
    REQUIRE(client->operations == 0, "%s leaves an operation without its result",
            client->host.name);
    REQUIRE(list_empty(&client->callers), "%s leaves a request without its last notice",
            client->host.name);
}

static void check_pace(struct client *client)
{
    if (agenda_now() >= client->window_ends) {
        client->window_ends = agenda_now() + SECOND;
        client->window_sent = client->host.sent;
        client->window_runs = 0;
        client->window_work = client->host.open_watches + client->operations;
        LIST_EACH (link, &client->callers) {
            client->window_work++;
        }
    }
    if (client->window_work < client->host.open_watches) {
        client->window_work = client->host.open_watches;
    }
    const uint64_t sent = client->host.sent - client->window_sent;
    const uint64_t allowed = IDLE_SENDS_MAX + SENDS_PER_WORK_MAX * client->window_work;
    REQUIRE(sent <= allowed, "%s is in a busy loop: %" PRIu64 " requests within a second",
            client->host.name, sent);
    REQUIRE(++client->window_runs <= RUNS_PER_SEND_MAX * allowed,
            "%s is in a busy loop: it keeps asking to run", client->host.name);
}

static void wake(void *subject);

static void wake_by(struct client *client, int64_t time)
{
    if (time < client->wake_at) {
        client->wake_at = max64(time, agenda_now());
        agenda_at(time, wake, client);
    }
}

static void run(struct client *client)
{
    const int64_t due = lfi_core_run(client->core);
    heap.in_core = false;
    callers_follow_keys(client);
    check_pace(client);
    if (lfi_core_phase(client->core) == CORE_ENDED) {
        TELL(client->host.name, "has ended");
        free_core(client);
    } else if (due != NEVER) {
        wake_by(client, true_time(client, due));
    }
}

static void wake(void *subject)
{
    struct client *client = subject;
    if (agenda_now() < client->wake_at || host_defers(&client->host, wake, client)) {
        return;
    }
    client->wake_at = NEVER;
    if (client->core) {
        client_enter(client);
        run(client);
    }
}

/* Often more happens before the client's thread gets to run. */
void client_leave(struct client *client)
{
    if (chance_percent(70)) {
        run(client);
    } else {
        heap.in_core = false;
        wake_by(client, agenda_now() + chance_between(0, 200 * MICROSECOND));
    }
}

static void take_reply(void *context, void *tag, const struct etcd_reply *reply)
{
    struct client *client = context;
    /* Every break of one key grants the same lease. */
    REQUIRE(reply->outcome != ETCD_REJECTED || strstr(reply->error, "lease already exists"),
            "etcd rejects a request of %s: %s", client->host.name, reply->error);
    /* A member that the client takes for one of another cluster tells it nothing. */
    const uint64_t known = lfi_conn_cluster_id(lfi_core_conn(client->core));
    if (reply->outcome == ETCD_OK && (known == 0 || known == reply->header.cluster_id)) {
        client->highest_rev = max64(client->highest_rev, reply->header.revision);
    }
    client_enter(client);
    const int64_t lease = lfi_core_facts(client->core).lease;
    const uint64_t sent = client->host.sent;
    lfi_core_reply(client->core, tag, reply);
    REQUIRE(lease != 0 || lfi_core_facts(client->core).lease == 0 || client->host.sent == sent,
            "%s uses a lease before its driver could record it", client->host.name);
    client_leave(client);
}

static void take_watch_reply(void *context, void *tag, const struct etcd_watch_reply *reply)
{
    struct client *client = context;
    client->window_work += reply->event_count > 0;
    client_enter(client);
    lfi_core_watch_reply(client->core, tag, reply);
    client_leave(client);
}

void client_take_notice(struct client *client, const struct notice *notice)
{
    client->window_work++;
    REQUIRE((notice->code != 0) == (notice->error && *notice->error),
            "a notice has a code without an error, or the reverse");
}

void client_submit(struct client *client, struct operation *operation, enum operation_kind kind,
                   void (*done)(struct operation *, int code, const char *error))
{
    operation->kind = kind;
    operation->done = done;
    operation->timeout = operation->timeout ? operation->timeout : client->connect_timeout;
    client_enter(client);
    client->window_work++;
    client->operations++;
    lfi_core_submit(client->core, operation);
    client_leave(client);
}

void client_end_operation(struct client *client)
{
    REQUIRE(client->operations-- > 0, "an operation of %s ends twice", client->host.name);
}

static void log_line(void *context, lf_log_level level, const char *name, int64_t token,
                     const char *message)
{
    (void)level;
    (void)token;
    const struct client *client = context;
    TELL(client->host.name, "logs: %s%s%s", name ? name : "", name ? ": " : "", message);
}

struct client *client_new(const char *name, int64_t ttl_s)
{
    struct client *client = pool_take(sizeof *client);
    client->ttl_s = ttl_s;
    client->connect_timeout = 5 * SECOND;
    client->epoch = chance_between(SECOND, 1000 * SECOND);
    client->wake_at = NEVER;
    list_init(&client->link);
    list_init(&client->callers);
    network_attach(&client->host, name,
                   (struct transport_receiver){client, take_reply, take_watch_reply});
    return client;
}

void client_start(struct client *client)
{
    const struct core_options options = {
        .conn = {.transport = &client->host.transport,
                 .endpoints = endpoints,
                 .endpoint_count = model.member_count,
                 .given_count = model.member_count,
                 .user = model.wants_login ? "user" : NULL,
                 .password = "password",
                 .connect_timeout = client->connect_timeout},
        .ttl_s = client->ttl_s,
        .seed = chance_bits(),
        .log = {timeline ? LF_LOG_DEBUG : 0, log_line, client},
    };
    TELL(client->host.name, "starts, with a TTL of %" PRId64 " s and a drift of %" PRId64 " ppm",
         client->ttl_s, client->drift_ppm);
    client->now = client_clock(client, agenda_now());
    client->closed_at = 0;
    client->highest_rev = 0;
    client->window_ends = 0;
    heap.in_core = true;
    client->core = lfi_core_new(&options, client->now);
    heap.in_core = false;
    wake_by(client, agenda_now());
}

void client_close(struct client *client)
{
    if (client->core) {
        TELL(client->host.name, "closes");
        client_enter(client);
        client->closed_at = client->now;
        lfi_core_close(client->core);
        client_leave(client);
    }
}

void client_crash(struct client *client)
{
    if (client->core) {
        TELL(client->host.name, "crashes");
        client->closed_at = client->now;
        free_core(client);
    }
}

void client_pause(struct client *client, int64_t duration)
{
    if (agenda_now() > client->host.paused_until) {
        TELL(client->host.name, "is paused for %" PRId64 " ms", duration / MILLISECOND);
        client->host.paused_until = agenda_now() + duration;
        client->host.stalled_at = 0;
        client->paused_in_all += duration;
    }
}
