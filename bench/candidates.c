/* candidates ENDPOINTS COUNT
 * Three candidates with a client each. It transfers the lead COUNT times, always past the one in
 * between, and prints the microseconds from the end of each drain to the start of the next term. */
#include "common.h"

#include <inttypes.h>
#include <leasefence.h>
#include <poll.h>
#include <stdio.h>

#define CANDIDATES 3
#define CLIENTS (CANDIDATES + 1) /* the last is the asker's */
#define NAME "transfer"

static const char values[CANDIDATES] = {'a', 'b', 'c'};
static lf_client *clients[CLIENTS];
static int64_t drained_ns;
static bool progressed;

static void check(int code)
{
    if (code != 0) {
        errx(EXIT_FAILURE, "%s", lf_last_error());
    }
}

static void on_event(const lf_event *event, void *user)
{
    (void)user;
    const lf_event_type type = lf_event_get_type(event);
    check(lf_event_code(event));
    if (type == LF_EVENT_DRAIN) {
        drained_ns = now_ns();
        check(lf_election_drained(lf_event_election(event), lf_event_token(event)));
    } else if (type == LF_EVENT_ELECTED && drained_ns != 0) {
        printf("%" PRId64 "\n", (now_ns() - drained_ns) / 1000);
    }
    /* Before the first transfer, any event shows that the newest candidate has joined. */
    progressed |= type == LF_EVENT_DONE || drained_ns == 0;
}

static void dispatch_until_progress(void)
{
    struct pollfd fds[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++) {
        fds[i] = (struct pollfd){.fd = lf_client_fd(clients[i]), .events = POLLIN};
    }
    for (progressed = false; !progressed;) {
        poll(fds, COUNT_OF(fds), -1);
        for (size_t i = 0; i < CLIENTS; i++) {
            check(lf_client_dispatch(clients[i], 0));
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        errx(EXIT_FAILURE, "usage: candidates ENDPOINTS COUNT");
    }
    const char *count_text = argv[2];
    const int64_t count = take_number(&count_text);
    lf_config *config = NULL;
    check(lf_config_new(&config));
    check(lf_config_set(config, "endpoints", argv[1]));
    for (size_t i = 0; i < CLIENTS; i++) {
        check(lf_client_open(config, &clients[i]));
    }
    lf_config_free(config);

    lf_election *elections[CANDIDATES];
    for (size_t i = 0; i < CANDIDATES; i++) {
        check(lf_election_new(clients[i], NAME, &elections[i]));
        check(lf_election_set_callback(elections[i], on_event, NULL));
        check(lf_election_set_transferable(elections[i], true));
        check(lf_election_campaign(elections[i], &values[i], 1));
        dispatch_until_progress();
    }
    /* The old leader ends up last in line, so the lead goes back and forth. */
    for (int64_t i = 0; i < count; i++) {
        const char *target = &values[i % 2 == 0 ? CANDIDATES - 1 : 0];
        check(lf_transfer_async(clients[CANDIDATES], NAME, target, 1, -1, on_event, NULL));
        dispatch_until_progress();
    }
    for (size_t i = 0; i < CLIENTS; i++) {
        lf_election_free(i < CANDIDATES ? elections[i] : NULL);
        lf_client_close(clients[i]);
    }
    return EXIT_SUCCESS;
}
