#include "link.h"

#include "support.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct chunk {
    struct chunk *next;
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

struct link *link_accept(int listener, int port)
{
    struct link *link = calloc(1, sizeof *link);
    if (!link) {
        harness_fail("out of memory");
    }
    link->server = -1;
    link->client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    bool whole = link->client >= 0;
    if (whole && port) {
        const struct sockaddr_in address = {.sin_family = AF_INET,
                                            .sin_port = htons((uint16_t)port),
                                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
        link->server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        whole = link->server >= 0 &&
                (connect(link->server, (const struct sockaddr *)&address, sizeof address) == 0 ||
                 errno == EINPROGRESS);
    }
    if (!whole) {
        link_free(link);
        return NULL;
    }
    send_at_once(link->client);
    send_at_once(link->server);
    return link;
}

void link_hang_up(int *fd)
{
    if (*fd >= 0) {
        shutdown(*fd, SHUT_RDWR);
        close(*fd);
        *fd = -1;
    }
}

static void drop_first(struct flow *flow)
{
    struct chunk *chunk = flow->first;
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

void link_reset(struct link *link)
{
    link_hang_up(&link->client);
    link_hang_up(&link->server);
    flow_clear(&link->requests);
    flow_clear(&link->replies);
}

void link_free(struct link *link)
{
    link_reset(link);
    free(link);
}

void flow_add(struct flow *flow, const void *bytes, size_t size, int64_t due)
{
    struct chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk) {
        harness_fail("out of memory");
    }
    *chunk = (struct chunk){.due = due, .size = size};
    memcpy(chunk->bytes, bytes, size);
    *(flow->first ? &flow->last->next : &flow->first) = chunk;
    flow->last = chunk;
    flow->bytes += size;
}

void flow_stagger(struct flow *flow)
{
    if (flow->first && flow->first->next) {
        flow->first->next->due = now_ms() + LINK_LINGER_MS;
    }
}

int64_t flow_deliver(struct flow *flow, int *fd)
{
    flow->blocked = false;
    while (flow->first && *fd >= 0) {
        struct chunk *chunk = flow->first;
        if (chunk->due > now_ms()) {
            return chunk->due;
        }
        const ssize_t sent = send(*fd, chunk->bytes + chunk->sent, chunk->size - chunk->sent,
                                  MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN) {
            flow->blocked = true;
            return INT64_MAX;
        }
        if (chunk->size == 0) {
            link_hang_up(fd);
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
