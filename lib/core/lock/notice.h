/* How the core tells the owner of a request or an observer what has happened. */
#ifndef LF_CORE_LOCK_NOTICE_H
#define LF_CORE_LOCK_NOTICE_H

#include "leasefence.h"
#include "util/bytes.h"

/* Borrowed. */
struct notice {
    lf_event_type type; /* never LF_EVENT_ELECTED: a term is a hold */
    bool last;          /* the request or observer is gone */
    int code;
    const char *error; /* if there is a code */
    lf_loss loss;
    int64_t token;
    int64_t deadline;   /* of the hold; 0 if there is none */
    struct bytes value; /* the leader's */
    lf_result *result;  /* not borrowed: the owner frees it */
};

/* These run in the middle of a step, so they must not change the core. */
struct owner {
    void (*notify)(struct owner *owner, const struct notice *notice);

    /* Moves a hold's deadline; 0 ends the hold. False if the owner has already seen the old one
     * pass, which makes that loss final. An observer's owner needs none. */
    bool (*move_deadline)(struct owner *owner, int64_t deadline);
};

#endif
