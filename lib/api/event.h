#ifndef LF_API_EVENT_H
#define LF_API_EVENT_H

#include "leasefence.h"
#include "util/list.h"

struct lf_event {
    struct list link;          /* in the mailbox, or among a listener's spares */
    struct list listener_link; /* in its listener's events */
    struct listener *listener;
    uint64_t serial;
    const char *name;
    lf_event_type type;
    int code;
    lf_loss loss;
    int64_t token;
    int64_t deadline;
    char *text; /* the error if there is a code, else the leader's value; may be NULL */
    size_t text_size;
};

#endif
