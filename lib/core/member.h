/* Which member the client talks to. Silence, like an error, moves it to the next. */
#ifndef LF_CORE_MEMBER_H
#define LF_CORE_MEMBER_H

#include "core/timer.h"
#include "etcd/transport.h"

#define MEMBER_ERROR_MAX 400

struct member {
    enum etcd_outcome outcome; /* of the latest exchange */
    unsigned repeats;          /* how often in a row it was that failure */
    char error[MEMBER_ERROR_MAX];
};

struct members {
    struct member all[TRANSPORT_MEMBERS_MAX];
    size_t current;
    size_t failures; /* in a row, of any member */
    struct timer pause;
    struct timer watch_move;
    int64_t watches_stay_until;
};

void lfi_members_init(struct core *core);
size_t lfi_member_after(const struct core *core, size_t member);
void lfi_member_answered(struct core *core, size_t member);
void lfi_member_failed(struct core *core, size_t member, enum etcd_outcome outcome,
                       const char *error);

/* Moves the client, watches included. */
void lfi_member_choose(struct core *core, size_t member);

/* Writes "<summary>: <endpoint>: <error>; …" and returns `text`. */
const char *lfi_members_report(const struct core *core, const char *summary, char *text,
                               size_t size);

#endif
