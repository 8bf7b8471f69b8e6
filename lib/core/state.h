/* All that a core remembers. Private to lib/core. */
#ifndef LF_CORE_STATE_H
#define LF_CORE_STATE_H

#include "core/audit.h"
#include "core/batch.h"
#include "core/core.h"
#include "core/job.h"
#include "core/lease.h"
#include "core/login.h"
#include "core/member.h"
#include "core/sequence.h"
#include "util/error.h"
#include "util/tree.h"

struct core {
    struct core_options options;
    enum core_phase phase;
    int64_t now;
    struct timers timers;
    struct timer phase_timer; /* the end of opening or closing */
    struct open_failure open_failure;
    char open_error[ERROR_TEXT_MAX];
    uint64_t random;
    int64_t stats[LF_STAT_MEMBER_CHANGES + 1];

    /* The cluster. */
    struct members members;
    struct login login;
    uint64_t cluster_id;
    int64_t revision;     /* the highest seen */
    int64_t went_back_at; /* when a read first came back older than that, or 0 */
    int64_t request_timeout;
    struct list calls;
    struct list watches;

    struct lease lease;
    struct audit audit;

    /* Locks. */
    struct list requests;
    struct list joiners;   /* in order of arrival */
    struct list unwatched; /* holds that wait for a watch */
    struct list ending;
    size_t watched_count;
    struct timer watch_offer;
    size_t key_count; /* of the requests that are not leaving */
    struct list tickets;
    struct list removals;
    uint64_t ticket_serial;
    struct epochs epochs;
    struct tree queue_tree;
    struct list queues;
    struct list dirty;
    struct list readers;
    struct batch batches[BATCHES_MAX];
    uint64_t batch_serial;

    struct list observers;
    struct list waiting_jobs;
    struct list running_jobs;
    size_t running_job_count;
    size_t revocation_count;
    struct revocation last_revocation; /* the close's, which must not fail for want of memory */
};

static inline void arm_at(struct core *core, struct timer *timer, int64_t due)
{
    lfi_timer_arm(&core->timers, timer, due);
}

static inline void arm_in(struct core *core, struct timer *timer, int64_t delay)
{
    arm_at(core, timer, delay == NEVER ? NEVER : core->now + delay);
}

/* Never postpones an armed timer. */
static inline void arm_within(struct core *core, struct timer *timer, int64_t delay)
{
    if (!timer_armed(timer) || timer->due > core->now + delay) {
        arm_in(core, timer, delay);
    }
}

static inline void disarm(struct core *core, struct timer *timer)
{
    lfi_timer_stop(&core->timers, timer);
}

/* How often waiters and observers read, since a watch's silence proves nothing. */
static inline int64_t poll_interval(const struct core *core)
{
    return min64(lfi_lease_period(&core->lease), 2 * SECOND);
}

/* `name` may be NULL. */
void lfi_log(struct core *core, lf_log_level level, const char *name, int64_t token,
             const char *format, ...) __attribute__((format(printf, 5, 6)));

/* The greeting has ended the opening, one way or the other. */
void lfi_core_opened(struct core *core);
void lfi_core_open_failed(struct core *core, int code, const char *cause);

#endif
