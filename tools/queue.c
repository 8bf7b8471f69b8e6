#include "queue.h"

#include "report.h"

#include <inttypes.h>
#include <stdio.h>

#define VALUE_SHOWN_MAX 80

struct queue_summary {
    int64_t own_lease;
    size_t ahead;
    bool must_wait;
    char holder[REQUESTER_TEXT_MAX];
};

void queue_describe_requester(const lf_request *request, char out[REQUESTER_TEXT_MAX])
{
    const char *host = lf_request_host(request);
    const char *label = lf_request_label(request);
    size_t size = 0;
    const char *value = lf_request_value(request, &size);
    if (host) {
        snprintf(out, REQUESTER_TEXT_MAX, "%s:%" PRId64 "%s%s", host, lf_request_pid(request),
                 label && *label ? " " : "", label ? label : "");
    } else if (size > 0) {
        snprintf(out, REQUESTER_TEXT_MAX, "\"%.*s\"%s",
                 size > VALUE_SHOWN_MAX ? VALUE_SHOWN_MAX : (int)size, value,
                 size > VALUE_SHOWN_MAX ? "..." : "");
    } else {
        snprintf(out, REQUESTER_TEXT_MAX, "lease %" PRIx64, (uint64_t)lf_request_lease(request));
    }
}

static int look_at(const lf_request *request, void *user)
{
    struct queue_summary *summary = user;
    if (lf_request_lease(request) == summary->own_lease) {
        summary->ahead = lf_request_position(request);
        summary->must_wait = !lf_request_holds(request);
        return 1;
    }
    if (lf_request_position(request) == 0) {
        queue_describe_requester(request, summary->holder);
    }
    return 0;
}

void queue_say_ahead(lf_client *client, char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct queue_summary summary = {.own_lease = lf_client_lease(client)};
        if (lf_list_lock(client, names[i], look_at, &summary) < 0) {
            say("waiting for \"%s\"", names[i]);
            return;
        }
        if (summary.must_wait) {
            say("waiting for \"%s\", held by %s (%zu ahead)", names[i], summary.holder,
                summary.ahead);
        }
    }
}
