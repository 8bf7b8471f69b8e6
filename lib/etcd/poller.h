/* Drives libcurl's sockets and timer, and polls the caller's own sockets with them, on the calling
 * thread. */
#ifndef LF_ETCD_POLLER_H
#define LF_ETCD_POLLER_H

#include "etcd/transport.h"

#include <curl/curl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A connection has two sockets while it tries both IP versions. */
#define POLLER_SOCKETS_MAX 256

/* Two for each member, and one for each call in flight that keeps a retired connection open. */
#define POLLER_OWN_SOCKETS_MAX (2 * TRANSPORT_MEMBERS_MAX + TRANSPORT_CALLS_MAX)

/* poll, not epoll: libcurl adds and removes a socket for each request, which here is free. */
struct poller {
    CURLM *multi;
    int64_t timer_ms; /* when libcurl wants to run, or INT64_MAX */
    int wake_fd;
    atomic_bool woken;
    nfds_t count;
    struct pollfd fds[POLLER_SOCKETS_MAX + POLLER_OWN_SOCKETS_MAX];
};

/* 0, or LF_ENOMEM with the cause recorded. */
int lfi_poller_open(struct poller *poller);
void lfi_poller_close(struct poller *poller);

/* Whether a transfer is waiting on the socket. */
bool lfi_poller_has(const struct poller *poller, int fd);

/* The clock of the deadline below. */
int64_t lfi_poller_now_ms(void);

/* Does one round of I/O, and fills in the `revents` of the caller's sockets. It waits no longer
 * than until the deadline. True if it was woken. */
bool lfi_poller_turn(struct poller *poller, int64_t deadline_ms, struct pollfd *own,
                     size_t own_count);

/* Gives the CURLINFO_PRIVATE and the result of the next transfer that has finished, or NULL. */
void *lfi_poller_next_finished(struct poller *poller, CURLcode *result);

/* From any thread: ends the wait of the present turn, or else of the next. */
void lfi_poller_wake(struct poller *poller);

#endif
