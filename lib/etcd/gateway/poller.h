/* Drives libcurl's sockets and timer from the calling thread. */
#ifndef LF_ETCD_GATEWAY_POLLER_H
#define LF_ETCD_GATEWAY_POLLER_H

#include <curl/curl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A connection has two sockets while it tries both IP versions. */
#define POLLER_SOCKETS_MAX 256

/* poll, not epoll: libcurl adds and removes a socket for each request, which here is free. */
struct poller {
    CURLM *multi;
    int64_t timer_ms; /* when libcurl wants to run, or INT64_MAX */
    int wake_fd;
    atomic_bool woken;
    nfds_t count;
    struct pollfd fds[POLLER_SOCKETS_MAX];
};

/* 0, or LF_ENOMEM with the cause recorded. */
int lfi_poller_open(struct poller *poller);
void lfi_poller_close(struct poller *poller);

/* Whether a transfer is waiting on the socket. */
bool lfi_poller_has(const struct poller *poller, int fd);

/* The clock of the deadline below. */
int64_t lfi_poller_now_ms(void);

/* Does one round of I/O. False once it was woken or the deadline has passed. */
bool lfi_poller_turn(struct poller *poller, int64_t deadline_ms);
void lfi_poller_wake(struct poller *poller);

#endif
