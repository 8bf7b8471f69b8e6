/*
 * holder ENDPOINT NAME COUNT: one client that asks for the locks NAME-0, NAME-1 and so
 * on, all at once, to be measured from outside. It closes the client when its standard input ends.
 *
 *     It reads   It prints
 *                "open TRANSPORT", at its start
 *     a          "held" whenever it has come to hold them all; "waiting" if all wait
 *                "lost", for each loss
 *     t          the picoseconds that lf_lock_held takes on NAME-0
 */
#include "library.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define TIMED_CALLS 5000000

struct holder_state {
    lf_client *client;
    lf_lock **locks;
    size_t count;
    size_t held;
    size_t waited;
};

static void on_event(const lf_event *event, void *user)
{
    struct holder_state *holder = user;
    const lf_event_type type = lf_event_get_type(event);
    if (type == LF_EVENT_ACQUIRED && ++holder->held == holder->count) {
        puts("held");
    } else if (type == LF_EVENT_WAITING && ++holder->waited == holder->count) {
        puts("waiting");
    } else if (type == LF_EVENT_LOST) {
        puts("lost");
    } else if (type == LF_EVENT_FAILED) {
        must(lf_event_code(event));
    }
}

static void acquire_all(struct holder_state *holder, const char *prefix)
{
    for (size_t i = 0; i < holder->count; i++) {
        char name[256];
        snprintf(name, sizeof name, "%s-%zu", prefix, i);
        must(lf_lock_new(holder->client, name, &holder->locks[i]));
        must(lf_lock_set_callback(holder->locks[i], on_event, holder));
        must(lf_lock_acquire_async(holder->locks[i]));
    }
}

static void time_held(const lf_lock *lock)
{
    const int64_t began = now_ns();
    for (int i = 0; i < TIMED_CALLS; i++) {
        if (!lf_lock_held(lock)) {
            errx(EXIT_FAILURE, "the lock is not held");
        }
    }
    printf("%" PRId64 "\n", (now_ns() - began) * 1000 / TIMED_CALLS);
}

static void serve(struct holder_state *holder, const char *prefix)
{
    struct pollfd fds[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                           {.fd = lf_client_fd(holder->client), .events = POLLIN}};
    while (poll(fds, COUNT_OF(fds), -1) > 0) {
        char command = '\0';
        if (fds[0].revents && read(STDIN_FILENO, &command, 1) != 1) {
            return;
        }
        if (command == 'a') {
            acquire_all(holder, prefix);
        } else if (command == 't') {
            time_held(holder->locks[0]);
        }
        must(lf_client_dispatch(holder->client, 0));
    }
    err(EXIT_FAILURE, "poll");
}

int main(int argc, char **argv)
{
    const char *count = argc == 4 ? argv[3] : "0";
    struct holder_state holder = {.count = (size_t)take_number(&count)};
    if (holder.count == 0) {
        errx(EXIT_FAILURE, "the arguments are ENDPOINT NAME COUNT");
    }
    setlinebuf(stdout);
    holder.locks = allocated(calloc(holder.count, sizeof(lf_lock *)));
    holder.client = open_client(argv[1]);
    printf("open %s\n", lf_client_transport(holder.client));
    serve(&holder, argv[2]);
    lf_client_close(holder.client);
    for (size_t i = 0; i < holder.count; i++) {
        lf_lock_free(holder.locks[i]);
    }
    free(holder.locks);
    return EXIT_SUCCESS;
}
