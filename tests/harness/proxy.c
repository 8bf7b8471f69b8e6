#include "proxy.h"

#include "connection.h"
#include "support.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#define CONNECTIONS_MAX 2048
#define BARS_MAX 8
#define TARGETS_MAX 3

struct proxy_faults {
    bool cut;
    bool black_hole;
    const char *http2_refusal; /* NULL if HTTP/2 passes */
    enum proxy_direction held;
    int request_delay_ms;
    int reply_delay_ms;
    struct wire_answer answer;
    struct proxy_trap trap; /* off while its `times` is 0 */
    const char *trap_base64;
};

struct proxy {
    int port;
    int listener;
    int wake;
    pthread_mutex_t mutex;                  /* guards what follows */
    struct proxied_connection *connections; /* only the proxy's thread adds and removes them */
    size_t connection_count;
    int targets[TARGETS_MAX];
    int target_count;
    struct proxy_faults faults;
    const char *barred[BARS_MAX];
    struct proxy_counts counts;
};

/* ---- The proxy's thread ---- */

static bool is_barred(const struct proxy *proxy, const struct proxied_connection *connection)
{
    for (size_t i = 0; i < BARS_MAX; i++) {
        if (proxy->barred[i] && strstr(connection->first_bytes, proxy->barred[i])) {
            return true;
        }
    }
    return false;
}

static bool trap_matches(const struct proxy_faults *faults,
                         const struct proxied_connection *connection, bool begins,
                         const uint8_t *bytes, size_t size)
{
    const struct proxy_trap *trap = &faults->trap;
    if (trap->times == 0 || (trap->rpc != PROXY_RPC_ANY && connection->latest[trap->rpc] == 0)) {
        return false;
    }
    if (!trap->pattern) {
        return begins;
    }
    return memmem(bytes, size, trap->pattern, strlen(trap->pattern)) ||
           (*faults->trap_base64 &&
            memmem(bytes, size, faults->trap_base64, strlen(faults->trap_base64)));
}

static void apply_trap(struct proxy *proxy, struct proxied_connection *connection)
{
    struct proxy_trap *trap = &proxy->faults.trap;
    trap->times -= trap->times > 0;
    proxy->counts.trapped++;
    switch (trap->action) {
    case PROXY_CUT_REQUEST:
        connection_reset(connection);
        break;
    case PROXY_DROP_REQUEST:
        connection->requests.dropping = true;
        break;
    case PROXY_STEAL_REQUEST:
        connection_hang_up(&connection->client);
        connection->requests.held = true;
        break;
    case PROXY_HOLD_REQUEST:
        connection->requests.held = true;
        break;
    case PROXY_CUT_REPLY:
        flow_add(&connection->replies, "", 0, due_in(CONNECTION_LINGER_MS / 5));
        connection->replies.dropping = true;
        break;
    case PROXY_DROP_REPLY:
        connection->replies.dropping = true;
        break;
    case PROXY_HOLD_REPLY:
        connection->replies.held = true;
        break;
    }
}

static void inspect_request(struct proxy *proxy, struct proxied_connection *connection,
                            const uint8_t *bytes, size_t size)
{
    if (!connection->reader.started) {
        memcpy(connection->first_bytes, bytes,
               size < sizeof connection->first_bytes ? size : sizeof connection->first_bytes - 1);
    }
    int begun[PROXY_RPC_OTHER + 1] = {0};
    char *answer = NULL;
    size_t answer_size = 0;
    FILE *out = proxy->faults.answer.kind ? open_memstream(&answer, &answer_size) : NULL;
    wire_read(&connection->reader, bytes, size, begun, &proxy->faults.answer, out);
    if (out && fclose(out) == 0 && answer_size > 0) {
        flow_add(&connection->replies, answer, answer_size, 0);
    }
    free(answer);

    for (size_t rpc = 0; rpc <= PROXY_RPC_OTHER; rpc++) {
        proxy->counts.requests[rpc] += begun[rpc];
    }
    const bool begins = begun[PROXY_RPC_ANY] > 0;
    if (begins) {
        memcpy(connection->latest, begun, sizeof begun);
    }
    const char *refusal = proxy->faults.http2_refusal;
    if (refusal && connection->reader.http2) {
        connection->requests.dropping = true;
        flow_add(&connection->replies, refusal, strlen(refusal), 0);
    } else if (is_barred(proxy, connection)) {
        connection_reset(connection);
    } else if (trap_matches(&proxy->faults, connection, begins, bytes, size)) {
        apply_trap(proxy, connection);
    }
}

static void receive(struct proxy *proxy, struct proxied_connection *connection,
                    enum proxy_direction direction)
{
    const bool is_request = direction == PROXY_REQUESTS;
    int *fd = is_request ? &connection->client : &connection->server;
    struct flow *flow = is_request ? &connection->requests : &connection->replies;
    uint8_t bytes[65536];
    const ssize_t got = *fd < 0 ? -1 : recv(*fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (*fd < 0 || (got < 0 && errno == EAGAIN)) {
        return;
    }
    const size_t size = got > 0 ? (size_t)got : 0;
    if (size == 0) {
        connection_hang_up(fd);
    } else if (is_request) {
        inspect_request(proxy, connection, bytes, size);
    }
    if (proxy->faults.black_hole) {
        connection->lost_bytes = true;
    } else if (!flow->dropping || size == 0) {
        const struct proxy_faults *faults = &proxy->faults;
        const int64_t due = due_in(is_request ? faults->request_delay_ms : faults->reply_delay_ms);
        flow_add(flow, bytes, size, due);
        if (size > 0 && *fd < 0) { /* a stolen request, whose client is gone */
            flow_add(flow, "", 0, due);
        }
    }
}

static int count_open(const struct proxy *proxy)
{
    int open = 0;
    for (const struct proxied_connection *connection = proxy->connections; connection;
         connection = connection->next) {
        open += connection->client >= 0;
    }
    return open;
}

static void admit(struct proxy *proxy)
{
    const bool forwards = !proxy->faults.cut && !proxy->faults.answer.kind;
    const int target = proxy->targets[proxy->counts.accepted % proxy->target_count];
    struct proxied_connection *connection =
        connection_accept(proxy->listener, forwards ? target : 0);
    if (!connection) {
        return;
    }
    if (++proxy->connection_count > CONNECTIONS_MAX) {
        harness_fail("a proxy has more than %d connections", CONNECTIONS_MAX);
    }
    connection->next = proxy->connections;
    proxy->connections = connection;
    proxy->counts.accepted++;
    if (count_open(proxy) > proxy->counts.most_open) {
        proxy->counts.most_open = count_open(proxy);
    }
    if (proxy->faults.cut) {
        connection_reset(connection);
    }
}

static int64_t earlier(int64_t one, int64_t other)
{
    return one < other ? one : other;
}

/* Sends what is due, frees the connections that are over, and gives the time of the next work. */
static int64_t deliver(struct proxy *proxy)
{
    int64_t next = INT64_MAX;
    for (struct proxied_connection **place = &proxy->connections; *place;) {
        struct proxied_connection *connection = *place;
        connection->requests.blocked = connection->replies.blocked = false;
        if (!connection->requests.held && !(proxy->faults.held & PROXY_REQUESTS)) {
            next = earlier(next, flow_deliver(&connection->requests, &connection->server));
        }
        if (!connection->replies.held && !(proxy->faults.held & PROXY_REPLIES)) {
            next = earlier(next, flow_deliver(&connection->replies, &connection->client));
        }
        /* Both ends are gone, or the client is and the server has nothing left to learn. */
        if (connection->client < 0 &&
            (connection->server < 0 || (!connection->requests.first && !connection->lost_bytes))) {
            *place = connection->next;
            proxy->connection_count--;
            connection_free(connection);
        } else {
            place = &connection->next;
        }
    }
    return next;
}

static struct pollfd interest(int fd, const struct flow *towards)
{
    return (struct pollfd){.fd = fd, .events = towards->blocked ? POLLIN | POLLOUT : POLLIN};
}

static void *serve(void *argument)
{
    struct proxy *proxy = argument;
    struct pollfd *fds = harness_alloc((2 + 2 * CONNECTIONS_MAX) * sizeof *fds);
    fds[0] = (struct pollfd){.fd = proxy->wake, .events = POLLIN};
    fds[1] = (struct pollfd){.fd = proxy->listener, .events = POLLIN};
    pthread_mutex_lock(&proxy->mutex);
    for (;;) {
        const int64_t wait_us = earlier(deliver(proxy), due_in(60000)) - due_in(0);
        size_t count = 2;
        for (const struct proxied_connection *connection = proxy->connections; connection;
             connection = connection->next) {
            fds[count++] = interest(connection->client, &connection->replies);
            fds[count++] = interest(connection->server, &connection->requests);
        }
        pthread_mutex_unlock(&proxy->mutex);
        const struct timespec wait = {wait_us / 1000000, wait_us % 1000000 * 1000};
        ppoll(fds, count, wait_us > 0 ? &wait : &(struct timespec){0}, NULL);
        pthread_mutex_lock(&proxy->mutex);

        const struct pollfd *pair = fds + 2;
        for (struct proxied_connection *connection = proxy->connections; connection;
             connection = connection->next, pair += 2) {
            if (pair[0].revents) {
                receive(proxy, connection, PROXY_REQUESTS);
            }
            if (pair[1].revents) {
                receive(proxy, connection, PROXY_REPLIES);
            }
        }
        if (fds[0].revents) {
            eventfd_t wakes;
            eventfd_read(proxy->wake, &wakes);
        }
        if (fds[1].revents) {
            admit(proxy);
        }
    }
    return NULL;
}

/* ---- The test's side ---- */

struct proxy *proxy_start(int port)
{
    return proxy_start_at("127.0.0.1", 0, port);
}

void proxy_add_target(struct proxy *proxy, int port)
{
    pthread_mutex_lock(&proxy->mutex);
    if (proxy->target_count == TARGETS_MAX) {
        harness_fail("a proxy has at most %d targets", TARGETS_MAX);
    }
    proxy->targets[proxy->target_count++] = port;
    pthread_mutex_unlock(&proxy->mutex);
}

struct proxy *proxy_start_at(const char *address, int own_port, int port)
{
    struct proxy *proxy = harness_alloc(sizeof *proxy);
    proxy->targets[proxy->target_count++] = port;
    proxy->wake = eventfd(0, EFD_CLOEXEC);
    proxy->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_in own = {.sin_family = AF_INET,
                              .sin_port = htons((uint16_t)own_port),
                              .sin_addr = {inet_addr(address)}};
    socklen_t size = sizeof own;
    if (proxy->wake < 0 || bind(proxy->listener, (struct sockaddr *)&own, size) != 0 ||
        listen(proxy->listener, SOMAXCONN) != 0 ||
        getsockname(proxy->listener, (struct sockaddr *)&own, &size) != 0) {
        harness_fail("cannot start a proxy: %s", strerror(errno));
    }
    proxy->port = ntohs(own.sin_port);
    pthread_mutex_init(&proxy->mutex, NULL);

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, proxy) != 0) {
        harness_fail("cannot start a proxy's thread");
    }
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return proxy;
}

const char *proxy_endpoint(const struct proxy *proxy)
{
    return format_text("http://127.0.0.1:%d", proxy->port);
}

int proxy_port(const struct proxy *proxy)
{
    return proxy->port;
}

static struct proxy_faults *begin_change(struct proxy *proxy)
{
    pthread_mutex_lock(&proxy->mutex);
    return &proxy->faults;
}

static void end_change(struct proxy *proxy)
{
    eventfd_write(proxy->wake, 1);
    pthread_mutex_unlock(&proxy->mutex);
}

static void reset_all(struct proxy *proxy)
{
    for (struct proxied_connection *connection = proxy->connections; connection;
         connection = connection->next) {
        connection_reset(connection);
    }
}

void proxy_cut(struct proxy *proxy)
{
    begin_change(proxy)->cut = true;
    reset_all(proxy);
    end_change(proxy);
}

void proxy_black_hole(struct proxy *proxy)
{
    begin_change(proxy)->black_hole = true;
    end_change(proxy);
}

void proxy_refuse_http2(struct proxy *proxy, const char *answer)
{
    begin_change(proxy)->http2_refusal = answer;
    end_change(proxy);
}

void proxy_delay(struct proxy *proxy, enum proxy_direction direction, int delay_ms)
{
    struct proxy_faults *faults = begin_change(proxy);
    if (direction & PROXY_REQUESTS) {
        faults->request_delay_ms = delay_ms;
    }
    if (direction & PROXY_REPLIES) {
        faults->reply_delay_ms = delay_ms;
    }
    end_change(proxy);
}

void proxy_hold(struct proxy *proxy, enum proxy_direction direction)
{
    begin_change(proxy)->held |= direction;
    end_change(proxy);
}

static void start_answering(struct proxy *proxy, struct wire_answer answer)
{
    answer.bytes = memcpy(harness_alloc(answer.size + 1), answer.bytes, answer.size);
    begin_change(proxy)->answer = answer;
    reset_all(proxy);
    end_change(proxy);
}

void proxy_answer_error(struct proxy *proxy, int grpc_code, const char *message)
{
    start_answering(proxy, (struct wire_answer){WIRE_ERROR, grpc_code, message, strlen(message)});
}

void proxy_answer_body(struct proxy *proxy, const void *body, size_t size)
{
    start_answering(proxy, (struct wire_answer){WIRE_BODY, 0, body, size});
}

void proxy_answer_garbage(struct proxy *proxy, const void *bytes, size_t size)
{
    start_answering(proxy, (struct wire_answer){WIRE_GARBAGE, 0, bytes, size});
}

void proxy_heal(struct proxy *proxy)
{
    struct proxy_faults *faults = begin_change(proxy);
    for (struct proxied_connection *connection = proxy->connections; connection;
         connection = connection->next) {
        if (connection->lost_bytes || connection->requests.dropping ||
            connection->replies.dropping || faults->answer.kind) {
            connection_reset(connection);
        } else if (connection->requests.held || (faults->held & PROXY_REQUESTS)) {
            flow_stagger(&connection->requests);
        }
        connection->requests.held = connection->replies.held = false;
    }
    *faults = (struct proxy_faults){0};
    end_change(proxy);
}

void proxy_set_barred(struct proxy *proxy, const char *text, bool barred)
{
    const char *to_add = barred ? format_text("%s", text) : NULL;
    begin_change(proxy);
    for (size_t i = 0; i < BARS_MAX; i++) {
        if (!proxy->barred[i] || strcmp(proxy->barred[i], text) == 0) {
            proxy->barred[i] = to_add;
            to_add = NULL;
        }
    }
    if (to_add) {
        harness_fail("a proxy bars at most %d greetings", BARS_MAX);
    }
    for (struct proxied_connection *connection = proxy->connections; connection;
         connection = connection->next) {
        if (is_barred(proxy, connection)) {
            connection_reset(connection);
        }
    }
    end_change(proxy);
}

void proxy_set_trap(struct proxy *proxy, struct proxy_trap trap)
{
    struct proxy_faults *faults = begin_change(proxy);
    trap.times = trap.times ? trap.times : 1;
    if (trap.pattern) {
        trap.pattern = format_text("%s", trap.pattern);
        faults->trap_base64 = base64_text(trap.pattern, strlen(trap.pattern) / 3 * 3);
    }
    faults->trap = trap;
    proxy->counts.trapped = 0;
    end_change(proxy);
}

struct proxy_counts proxy_counts(struct proxy *proxy)
{
    pthread_mutex_lock(&proxy->mutex);
    struct proxy_counts counts = proxy->counts;
    counts.open = count_open(proxy);
    for (const struct proxied_connection *connection = proxy->connections; connection;
         connection = connection->next) {
        counts.held_bytes += connection->requests.bytes + connection->replies.bytes;
    }
    pthread_mutex_unlock(&proxy->mutex);
    return counts;
}
