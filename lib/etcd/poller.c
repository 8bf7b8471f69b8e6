#include "etcd/poller.h"

#include "util/error.h"
#include "util/multi.h"

#include <limits.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

int64_t lfi_poller_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Gives `count` for a socket that is not in the set. */
static nfds_t position_of(const struct poller *poller, int fd)
{
    nfds_t at = 1;
    while (at < poller->count && poller->fds[at].fd != fd) {
        at++;
    }
    return at;
}

bool lfi_poller_has(const struct poller *poller, int fd)
{
    return position_of(poller, fd) < poller->count;
}

static int on_socket(CURL *easy, curl_socket_t fd, int what, void *context, void *socket_context)
{
    (void)easy;
    (void)socket_context;
    struct poller *poller = context;
    const nfds_t at = position_of(poller, fd);
    if (what == CURL_POLL_REMOVE) {
        if (at < poller->count) {
            poller->fds[at] = poller->fds[--poller->count];
        }
    } else if (at < POLLER_SOCKETS_MAX) {
        const int events =
            (what & CURL_POLL_IN ? POLLIN : 0) | (what & CURL_POLL_OUT ? POLLOUT : 0);
        poller->fds[at] = (struct pollfd){.fd = fd, .events = (short)events};
        poller->count += at == poller->count;
    }
    return 0;
}

static int on_timer(CURLM *multi, long timeout_ms, void *context)
{
    (void)multi;
    struct poller *poller = context;
    /* Round up: if its timer is run too early, libcurl does nothing and does not ask again. */
    poller->timer_ms =
        timeout_ms < 0 ? INT64_MAX : lfi_poller_now_ms() + timeout_ms + (timeout_ms > 0);
    return 0;
}

int lfi_poller_open(struct poller *poller)
{
    poller->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (poller->wake_fd < 0) {
        return FAIL(LF_ENOMEM, "out of file descriptors");
    }
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        close(poller->wake_fd);
        return FAIL(LF_ENOMEM, "libcurl cannot start");
    }
    poller->multi = new_multi_closed_on_exec();
    if (!poller->multi) {
        lfi_poller_close(poller);
        return FAIL(LF_ENOMEM, "out of memory or file descriptors");
    }
    poller->timer_ms = INT64_MAX;
    atomic_init(&poller->woken, false);
    poller->fds[0] = (struct pollfd){.fd = poller->wake_fd, .events = POLLIN};
    poller->count = 1;
    curl_multi_setopt(poller->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(poller->multi, CURLMOPT_SOCKETDATA, poller);
    curl_multi_setopt(poller->multi, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(poller->multi, CURLMOPT_TIMERDATA, poller);
    return 0;
}

void lfi_poller_close(struct poller *poller)
{
    curl_multi_cleanup(poller->multi);
    curl_global_cleanup();
    close(poller->wake_fd);
}

static void serve_sockets(struct poller *poller)
{
    /* libcurl changes the set as it runs. */
    struct pollfd active[POLLER_SOCKETS_MAX];
    size_t count = 0;
    for (nfds_t i = 1; i < poller->count; i++) {
        if (poller->fds[i].revents) {
            active[count++] = poller->fds[i];
        }
    }
    for (size_t i = 0; i < count; i++) {
        /* A hang-up counts as readable, so that the bytes before it are not lost. */
        const int events = (active[i].revents & ~POLLOUT ? CURL_CSELECT_IN : 0) |
                           (active[i].revents & POLLOUT ? CURL_CSELECT_OUT : 0);
        int running;
        curl_multi_socket_action(poller->multi, active[i].fd, events, &running);
    }
}

static void serve_timer(struct poller *poller)
{
    int running;
    curl_multi_socket_action(poller->multi, CURL_SOCKET_TIMEOUT, 0, &running);
    long timeout_ms = -1;
    curl_multi_timeout(poller->multi, &timeout_ms);
    on_timer(poller->multi, timeout_ms, poller);
}

bool lfi_poller_turn(struct poller *poller, int64_t deadline_ms, struct pollfd *own,
                     size_t own_count)
{
    const int64_t until_ms = poller->timer_ms < deadline_ms ? poller->timer_ms : deadline_ms;
    const int64_t now_ms = lfi_poller_now_ms();
    const int64_t left_ms = until_ms > now_ms ? until_ms - now_ms : 0;
    for (size_t i = 0; i < own_count; i++) {
        poller->fds[poller->count + i] = own[i];
    }
    bool woken = false;
    if (poll(poller->fds, poller->count + own_count, left_ms < INT_MAX ? (int)left_ms : INT_MAX) >
        0) {
        for (size_t i = 0; i < own_count; i++) {
            own[i] = poller->fds[poller->count + i];
        }
        if (poller->fds[0].revents) {
            eventfd_t count;
            eventfd_read(poller->wake_fd, &count);
            woken = atomic_exchange(&poller->woken, false);
        }
        serve_sockets(poller);
    }
    if (poller->timer_ms <= lfi_poller_now_ms()) {
        serve_timer(poller);
    }
    return woken;
}

void *lfi_poller_next_finished(struct poller *poller, CURLcode *result)
{
    int left;
    const CURLMsg *message = curl_multi_info_read(poller->multi, &left);
    void *owner = NULL;
    if (message) {
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        *result = message->data.result;
    }
    return owner;
}

void lfi_poller_wake(struct poller *poller)
{
    if (!atomic_exchange(&poller->woken, true)) {
        eventfd_write(poller->wake_fd, 1);
    }
}
