#include "queue.h"

#include "report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define VALUE_SHOWN_MAX 80
#define STRAYS_NAMED_MAX 5
#define SHELL_WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-./:"

struct queue_summary {
    int64_t own_lease;
    size_t ahead;
    bool must_wait;
    int strays;
    int64_t token;
    const char *verb;
    char holder[HOLDER_TEXT_MAX]; /* empty if a stray key is first */
};

/* Keys of this library end in "<lease>-<sequence>". Only a candidate's has no host. */
bool queue_is_candidate(const lf_request *request)
{
    return !lf_request_stray(request) && !lf_request_host(request) &&
           lf_request_mode(request) == LF_MODE_EXCLUSIVE &&
           strchr(lf_request_key(request, NULL) + strlen(lf_request_name(request)), '-');
}

void queue_describe(const lf_request *request, char out[HOLDER_TEXT_MAX])
{
    const char *host = lf_request_host(request);
    const char *label = lf_request_label(request);
    size_t size = 0;
    const char *value = lf_request_value(request, &size);
    if (lf_request_stray(request)) {
        const char *key = lf_request_key(request, &size);
        snprintf(out, HOLDER_TEXT_MAX, "key \"%.*s\"", (int)size, key);
    } else if (host) {
        snprintf(out, HOLDER_TEXT_MAX, "%s:%" PRId64 "%s%s", host, lf_request_pid(request),
                 label && *label ? " " : "", label ? label : "");
    } else if (size > 0) {
        snprintf(out, HOLDER_TEXT_MAX, "%s\"%.*s\"%s",
                 queue_is_candidate(request) ? "candidate " : "",
                 size > VALUE_SHOWN_MAX ? VALUE_SHOWN_MAX : (int)size, value,
                 size > VALUE_SHOWN_MAX ? "..." : "");
    } else {
        snprintf(out, HOLDER_TEXT_MAX, "lease %" PRIx64, (uint64_t)lf_request_lease(request));
    }
}

static void say_stray(const lf_request *request)
{
    const char *name = lf_request_name(request);
    size_t size = 0;
    const char *key = lf_request_key(request, &size);
    /* The cure gets pasted into a shell, so it spells out only a name that is harmless there. */
    const bool is_word = *name != '-' && name[strspn(name, SHELL_WORD_CHARACTERS)] == '\0';
    say("the stray key \"%.*s\" blocks \"%s\": move its data elsewhere, then remove it with "
        "`leasefence break --token %" PRId64 " %s`",
        (int)size, key, name, lf_request_revision(request), is_word ? name : "-- NAME");
}

static int summarize(const lf_request *request, void *user)
{
    struct queue_summary *summary = user;
    if (lf_request_stray(request)) {
        if (summary->strays++ < STRAYS_NAMED_MAX) {
            say_stray(request);
        }
    } else if (lf_request_lease(request) == summary->own_lease) {
        summary->ahead = lf_request_position(request);
        summary->must_wait = !lf_request_holds(request) && !lf_request_waits_for(request);
        return 1;
    } else if (lf_request_position(request) == 0) {
        summary->token = lf_request_revision(request);
        summary->verb = lf_request_holds(request) ? "held" : "reserved";
        queue_describe(request, summary->holder);
    }
    return 0;
}

int queue_report(lf_client *client, const char *name, enum queue_news news)
{
    struct queue_summary summary = {.own_lease = lf_client_lease(client)};
    const int code = lf_list_lock(client, name, summarize, &summary);
    if (summary.strays > STRAYS_NAMED_MAX) {
        say("%d stray keys block \"%s\" in all; `leasefence status` with that name lists them",
            summary.strays, name);
    }
    if (news == QUEUE_WAITING && code < 0) {
        say("waiting for \"%s\"", name);
    } else if (news == QUEUE_WAITING && summary.must_wait && *summary.holder) {
        say("waiting for \"%s\", %s by %s (%zu ahead)", name, summary.verb, summary.holder,
            summary.ahead);
    } else if (news == QUEUE_GAVE_UP && *summary.holder) {
        say("\"%s\" is %s by %s, with token %" PRId64, name, summary.verb, summary.holder,
            summary.token);
    }
    return code < 0 ? code : summary.strays;
}
