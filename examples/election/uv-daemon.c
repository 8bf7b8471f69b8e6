/* A daemon on libuv that works while it leads, and resigns on SIGTERM.
 *
 *   cc uv-daemon.c candidate.c $(pkg-config --cflags --libs leasefence libuv) -o uv-daemon
 *   LEASEFENCE_ENDPOINTS=etcd1:2379 ./uv-daemon counter "$(hostname)" */
#include "candidate.h"

#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

struct daemon {
    uv_loop_t loop;
    uv_signal_t terminate;
    uv_signal_t interrupt;
    uv_poll_t events;
    uv_timer_t timer;
    struct candidate candidate;
};

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    uv_stop(handle->loop);
}

static void on_events(uv_poll_t *handle, int status, int events)
{
    (void)events;
    struct candidate *candidate = handle->loop->data;
    candidate_dispatch(candidate);
    candidate->failed = candidate->failed || status < 0;
    if (candidate->failed) {
        uv_stop(handle->loop);
    }
}

static void on_timer(uv_timer_t *handle)
{
    candidate_work(handle->loop->data);
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    uv_close(handle, NULL);
}

static bool watch_signal(uv_loop_t *loop, uv_signal_t *handle, int number)
{
    return uv_signal_init(loop, handle) == 0 && uv_signal_start(handle, on_signal, number) == 0;
}

static bool watch_all(struct daemon *daemon)
{
    uv_loop_t *loop = &daemon->loop;
    loop->data = &daemon->candidate;
    return watch_signal(loop, &daemon->terminate, SIGTERM) &&
           watch_signal(loop, &daemon->interrupt, SIGINT) &&
           uv_poll_init(loop, &daemon->events, lf_client_fd(daemon->candidate.client)) == 0 &&
           uv_poll_start(&daemon->events, UV_READABLE, on_events) == 0 &&
           uv_timer_init(loop, &daemon->timer) == 0 &&
           uv_timer_start(&daemon->timer, on_timer, WORK_INTERVAL_MS, WORK_INTERVAL_MS) == 0;
}

int main(int argc, char **argv)
{
    static struct daemon daemon;
    if (uv_loop_init(&daemon.loop) != 0) {
        fputs("cannot make a loop\n", stderr);
        return EXIT_FAILURE;
    }
    if (!candidate_start(&daemon.candidate, argc, argv)) {
        return EXIT_FAILURE;
    }
    if (watch_all(&daemon)) {
        uv_run(&daemon.loop, UV_RUN_DEFAULT);
    } else {
        fputs("cannot set up the loop\n", stderr);
        daemon.candidate.failed = true;
    }
    /* The client's descriptor must leave the loop before the client closes it. */
    uv_walk(&daemon.loop, close_handle, NULL);
    uv_run(&daemon.loop, UV_RUN_DEFAULT);
    uv_loop_close(&daemon.loop);
    return candidate_stop(&daemon.candidate);
}
