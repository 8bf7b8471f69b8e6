#include "connection.h"

#include "support.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

struct flow_chunk {
    struct flow_chunk *next;
    int64_t due;
    size_t size;
    size_t sent;
    char bytes[];
};

static void send_at_once(int fd)
{
    const int yes = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
}

struct proxied_connection *connection_accept(int listener, int port)
{
    struct proxied_connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        harness_fail("out of memory");
    }
    connection->server = -1;
    connection->client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    bool whole = connection->client >= 0;
    if (whole && port) {
        const struct sockaddr_in address = {.sin_family = AF_INET,
                                            .sin_port = htons((uint16_t)port),
                                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
        connection->server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        whole =
            connection->server >= 0 &&
            (connect(connection->server, (const struct sockaddr *)&address, sizeof address) == 0 ||
             errno == EINPROGRESS);
    }
    if (!whole) {
        connection_free(connection);
        return NULL;
    }
    send_at_once(connection->client);
    send_at_once(connection->server);
    return connection;
}

void connection_hang_up(int *fd)
{
    if (*fd >= 0) {
        shutdown(*fd, SHUT_RDWR);
        close(*fd);
        *fd = -1;
    }
}

static void drop_first(struct flow *flow)
{
    struct flow_chunk *chunk = flow->first;
    flow->first = chunk->next;
    flow->bytes -= chunk->size - chunk->sent;
    free(chunk);
}

static void flow_clear(struct flow *flow)
{
    while (flow->first) {
        drop_first(flow);
    }
}

void connection_reset(struct proxied_connection *connection)
{
    connection_hang_up(&connection->client);
    connection_hang_up(&connection->server);
    flow_clear(&connection->requests);
    flow_clear(&connection->replies);
}

void connection_free(struct proxied_connection *connection)
{
    connection_reset(connection);
    wire_reader_free(&connection->reader);
    free(connection);
}

int64_t due_in(int64_t delay_ms)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000 + delay_ms * 1000;
}

void flow_add(struct flow *flow, const void *bytes, size_t size, int64_t due)
{
    struct flow_chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk) {
        harness_fail("out of memory");
    }
    *chunk = (struct flow_chunk){.due = due, .size = size};
    memcpy(chunk->bytes, bytes, size);
    *(flow->first ? &flow->last->next : &flow->first) = chunk;
    flow->last = chunk;
    flow->bytes += size;
}

void flow_stagger(struct flow *flow)
{
    if (flow->first && flow->first->next) {
        flow->first->next->due = due_in(CONNECTION_LINGER_MS);
    }
}

int64_t flow_deliver(struct flow *flow, int *fd)
{
    flow->blocked = false;
    while (flow->first && *fd >= 0) {
        struct flow_chunk *chunk = flow->first;
        if (chunk->due > due_in(0)) {
            return chunk->due;
        }
        const ssize_t sent = send(*fd, chunk->bytes + chunk->sent, chunk->size - chunk->sent,
                                  MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN) {
            flow->blocked = true;
            return INT64_MAX;
        }
        if (chunk->size == 0) {
            connection_hang_up(fd);
        } else if (sent > 0) {
            chunk->sent += (size_t)sent;
            flow->bytes -= (size_t)sent;
        }
        /* After a failure, the next read of that socket finds its end. */
        if (sent < 0 || chunk->sent == chunk->size) {
            drop_first(flow);
        }
    }
    flow_clear(flow);
    return INT64_MAX;
}
