#include "candidate.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void on_event(const lf_event *event, void *user)
{
    struct candidate *candidate = user;
    switch (lf_event_get_type(event)) {
    case LF_EVENT_WAITING:
        puts("standing by");
        break;
    case LF_EVENT_ELECTED:
        /* The token comes from the event, once a term. */
        candidate->token = lf_event_token(event);
        candidate->at_risk = false;
        printf("elected with token %" PRId64 "\n", candidate->token);
        break;
    case LF_EVENT_AT_RISK:
        candidate->at_risk = true;
        printf("at risk: %" PRId64 " ms left\n", lf_event_remaining_ms(event));
        break;
    case LF_EVENT_SAFE:
        candidate->at_risk = false;
        puts("safe again");
        break;
    case LF_EVENT_LOST:
        /* The library stands again by itself. */
        candidate->token = 0;
        printf("lost: %s\n", lf_loss_text(lf_event_loss(event)));
        break;
    case LF_EVENT_FAILED:
        candidate->failed = true;
        fprintf(stderr, "cannot stand: %s\n", lf_last_error());
        break;
    default:
        break;
    }
}

bool candidate_start(struct candidate *candidate, int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s NAME VALUE\n", argv[0]);
        return false;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    *candidate = (struct candidate){.name = argv[1]};
    lf_config *config = NULL;
    const bool standing = lf_config_new(&config) == 0 && lf_config_load_env(config) == 0 &&
                          lf_client_open(config, &candidate->client) == 0 &&
                          lf_election_new(candidate->client, argv[1], &candidate->election) == 0 &&
                          lf_election_set_callback(candidate->election, on_event, candidate) == 0 &&
                          lf_election_campaign(candidate->election, argv[2], strlen(argv[2])) == 0;
    if (!standing) {
        fprintf(stderr, "cannot start: %s\n", lf_last_error());
        lf_election_free(candidate->election);
        lf_client_close(candidate->client);
    }
    lf_config_free(config);
    return standing;
}

void candidate_dispatch(struct candidate *candidate)
{
    if (lf_client_dispatch(candidate->client, 0) != 0) {
        candidate->failed = true;
        fprintf(stderr, "cannot dispatch: %s\n", lf_last_error());
    }
}

/* Gives -1 for anything but a number that can still be counted up. */
static long long parse_count(const char *text, size_t size)
{
    char *end = NULL;
    const long long count = strtoll(text, &end, 10);
    const bool whole = end != text && end + strspn(end, " \t\r\n") == text + size;
    return whole && count >= 0 && count < LLONG_MAX ? count : -1;
}

/* Gives NULL or an error. The read and the write carry one token: if the process stalls between
 * them until its term is over, etcd refuses the write. */
static const char *count_up(lf_client *client, const char *name, int64_t token)
{
    char key[LF_NAME_MAX + sizeof "/data/count"];
    snprintf(key, sizeof key, "%s/data/count", name);
    char *old = NULL;
    size_t size = 0;
    const int code = lf_kv_get(client, name, token, key, &old, &size);
    if (code != 0 && code != LF_ENOTFOUND) { /* only a missing key counts as 0 */
        return lf_last_error();
    }
    const long long count = code == 0 ? parse_count(old, size) : 0;
    free(old);
    if (count < 0) {
        return "the key holds something other than a count";
    }
    char text[24];
    snprintf(text, sizeof text, "%lld", count + 1);
    if (lf_kv_put(client, name, token, key, text, strlen(text)) != 0) {
        return lf_last_error();
    }
    printf("counted %s with token %" PRId64 "\n", text, token);
    return NULL;
}

/* Fenced calls block, for a round trip as a rule and for connect-timeout in an outage. A daemon
 * whose loop cannot afford that hands the token and the job to a thread. */
void candidate_work(struct candidate *candidate)
{
    /* This reads the clock, so it is right even before the lost event has been dispatched. */
    if (!lf_election_leads(candidate->election, candidate->token) || candidate->at_risk) {
        return;
    }
    const char *error = count_up(candidate->client, candidate->name, candidate->token);
    if (error) {
        fprintf(stderr, "cannot count: %s\n", error);
    }
}

int candidate_stop(struct candidate *candidate)
{
    if (!candidate->failed) {
        if (lf_election_resign(candidate->election) == 0) {
            puts("resigned");
        } else {
            fprintf(stderr, "while resigning: %s\n", lf_last_error());
        }
    }
    lf_election_free(candidate->election);
    lf_client_close(candidate->client);
    return candidate->failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
