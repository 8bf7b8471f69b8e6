/* One request to one member. Every reply passes through here, to be judged and checked. */
#ifndef LF_CORE_CALL_H
#define LF_CORE_CALL_H

#include "core/timer.h"
#include "etcd/transport.h"
#include "util/list.h"

/* Each user of calls has its own share, so a renewal never waits for one. */
#define RENEWALS_MAX 8
#define GREETINGS_MAX 4
#define BATCHES_MAX 2
#define JOBS_MAX 8
_Static_assert(RENEWALS_MAX + GREETINGS_MAX + BATCHES_MAX + JOBS_MAX + 2 <= TRANSPORT_CALLS_MAX,
               "the shares, a grant and an audit fit in the transport");

enum verdict {
    VERDICT_DONE,
    VERDICT_NOT_APPLIED, /* worth another attempt */
    VERDICT_IN_DOUBT,    /* likewise, but a write may have landed, or may land later */
    VERDICT_REFUSED,     /* the cluster's own answer: see the outcome */
};

struct call;
typedef void (*call_done)(struct core *core, struct call *call, enum verdict verdict,
                          const struct etcd_reply *reply);

/* Zeroed, it is idle. It is idle again when its `done` runs. */
struct call {
    call_done done;
    struct list link;
    struct exchange *exchange;
    struct timer failure; /* reports a failure that the transport will not */
    size_t member;
    int64_t sent_at;
    int64_t revision_floor; /* a linearizable reply cannot be older */
    uint64_t login;
    bool linearizable;
    bool writes;
};

static inline bool call_busy(const struct call *call)
{
    return call->done != NULL;
}

/* `done` always runs later, never inside this call. */
void lfi_call_send_to(struct core *core, struct call *call, const struct etcd_request *request,
                      size_t member, int64_t timeout, call_done done);

/* To the current member, with the ordinary timeout. */
void lfi_call_send(struct core *core, struct call *call, const struct etcd_request *request,
                   call_done done);

/* Harmless on an idle call. */
void lfi_call_cancel(struct core *core, struct call *call);

/* False while a login is needed, or the client pauses because every member has failed. */
bool lfi_may_send(const struct core *core);

/* Draws the consequences of an outcome for the member and the login. */
enum verdict lfi_judge(struct core *core, enum etcd_outcome outcome, const char *error,
                       size_t member, uint64_t login);

/* The LF_E* code for a refusal. */
int lfi_refusal_code(enum etcd_outcome outcome);

/* False if the reply is from another cluster; everything has then been started afresh. */
bool lfi_same_cluster(struct core *core, const struct etcd_header *header);

#endif
