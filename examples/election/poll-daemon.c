/* A daemon on poll(2) that works while it leads, and resigns on SIGTERM.
 *
 *   cc poll-daemon.c candidate.c $(pkg-config --cflags --libs leasefence) -o poll-daemon
 *   LEASEFENCE_ENDPOINTS=etcd1:2379 ./poll-daemon counter "$(hostname)" */
#include "candidate.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum source {
    SIGNALS,
    EVENTS,
    TIMER,
    SOURCE_COUNT
};

static int open_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return sigprocmask(SIG_BLOCK, &signals, NULL) == 0 ? signalfd(-1, &signals, SFD_CLOEXEC) : -1;
}

static int open_timer(void)
{
    const struct timespec interval = {WORK_INTERVAL_MS / 1000, WORK_INTERVAL_MS % 1000 * 1000000L};
    const struct itimerspec schedule = {.it_interval = interval, .it_value = interval};
    const int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    return timer >= 0 && timerfd_settime(timer, 0, &schedule, NULL) == 0 ? timer : -1;
}

int main(int argc, char **argv)
{
    struct pollfd sources[SOURCE_COUNT] = {
        [SIGNALS] = {.fd = open_signals(), .events = POLLIN},
        [TIMER] = {.fd = open_timer(), .events = POLLIN},
    };
    if (sources[SIGNALS].fd < 0 || sources[TIMER].fd < 0) {
        perror("cannot set up the loop");
        return EXIT_FAILURE;
    }
    struct candidate candidate;
    if (!candidate_start(&candidate, argc, argv)) {
        return EXIT_FAILURE;
    }
    sources[EVENTS] = (struct pollfd){.fd = lf_client_fd(candidate.client), .events = POLLIN};

    while (!candidate.failed) {
        if (poll(sources, SOURCE_COUNT, -1) < 0) {
            if (errno != EINTR) {
                perror("poll");
                candidate.failed = true;
            }
            continue;
        }
        if (sources[SIGNALS].revents) {
            break;
        }
        if (sources[EVENTS].revents) {
            candidate_dispatch(&candidate);
        }
        uint64_t ticks = 0;
        if (sources[TIMER].revents && read(sources[TIMER].fd, &ticks, sizeof ticks) > 0) {
            candidate_work(&candidate);
        }
    }
    return candidate_stop(&candidate);
}
