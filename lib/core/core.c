/* The life of a core, and the order of work in one run. */
#include "core/job.h"
#include "core/observer.h"
#include "core/queue.h"
#include "core/request.h"
#include "core/state.h"

#include <stdarg.h>
#include <stdio.h>

void lfi_log(struct core *core, lf_log_level level, const char *name, int64_t token,
             const char *format, ...)
{
    if ((int)level > core->options.log_level) {
        return;
    }
    char message[2 * MEMBER_ERROR_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    core->options.hooks.log(core->options.hooks.context, level, name, token, message);
}

/* Ends everything that callers wait for. */
static void cancel_all(struct core *core, bool revoke)
{
    lfi_requests_close(core);
    lfi_observers_close(core);
    lfi_jobs_close(core);
    lfi_lease_drop(core, revoke);
}

static void end(struct core *core, struct timer *timer)
{
    disarm(core, timer);
    cancel_all(core, false);
    lfi_login_stop(core);
    core->phase = CORE_ENDED;
}

static void begin_closing(struct core *core, struct timer *timer)
{
    cancel_all(core, true);
    timer->fire = end;
    /* Long enough to get past one silent member. */
    arm_in(core, timer, min64(core->options.connect_timeout * 9 / 10, 2 * core->request_timeout));
}

void lfi_core_close(struct core *core)
{
    if (core->phase < CORE_CLOSING) {
        core->phase = CORE_CLOSING;
        core->phase_timer.fire = begin_closing;
        arm_in(core, &core->phase_timer, 0);
    }
}

void lfi_core_opened(struct core *core)
{
    core->phase = CORE_OPEN;
    disarm(core, &core->phase_timer);
    lfi_log(core, LF_LOG_INFO, NULL, 0, "connected to %s (%s)",
            core->options.endpoints[core->members.current].address, core->options.transport->name);
}

void lfi_core_open_failed(struct core *core, int code, const char *cause)
{
    core->open_failure.code = code;
    core->open_failure.error = core->open_error;
    if (code == LF_EUNAVAILABLE) {
        lfi_members_report(core, cause, core->open_error, sizeof core->open_error);
    } else {
        snprintf(core->open_error, sizeof core->open_error, "%s", cause);
    }
    end(core, &core->phase_timer);
}

static void give_up_opening(struct core *core, struct timer *timer)
{
    (void)timer;
    lfi_core_open_failed(core, LF_EUNAVAILABLE, "cannot reach etcd");
}

struct core *lfi_core_new(const struct core_options *options, int64_t now)
{
    struct core *core = calloc(1, sizeof *core);
    if (!core) {
        return NULL;
    }
    core->options = *options;
    core->now = now;
    core->random = options->seed;
    core->request_timeout = max64(SECOND / 2, min64(min64(options->ttl_s * SECOND / 5, 2 * SECOND),
                                                    options->connect_timeout * 2 / 5));

    struct list *const lists[] = {
        &core->calls,        &core->watches,      &core->requests,
        &core->joiners,      &core->unwatched,    &core->ending,
        &core->tickets,      &core->removals,     &core->queues,
        &core->dirty,        &core->readers,      &core->observers,
        &core->waiting_jobs, &core->running_jobs, NULL,
    };
    for (struct list *const *list = lists; *list; list++) {
        list_init(*list);
    }
    lfi_members_init(core);
    lfi_lease_init(core);
    lfi_batches_init(core);
    lfi_login_init(core);
    core->phase_timer.fire = give_up_opening;
    arm_in(core, &core->phase_timer, options->open_timeout);
    return core;
}

void lfi_core_free(struct core *core)
{
    if (core) {
        end(core, &core->phase_timer);
        free(core);
    }
}

void lfi_core_set_time(struct core *core, int64_t now)
{
    core->now = now;
}

int64_t lfi_core_run(struct core *core)
{
    /* Timers go first, so that nothing is granted on a lease whose deadline has passed. */
    while (core->phase != CORE_ENDED) {
        struct timer *timer = lfi_timers_pop(&core->timers, core->now);
        if (timer) {
            timer->fire(core, timer);
            continue;
        }
        struct list *link = list_pop(&core->dirty);
        if (!link) {
            break;
        }
        lfi_queue_settle(core, CONTAINER_OF(link, struct queue, dirty_link));
    }
    if (core->phase == CORE_CLOSING && core->revocation_count == 0) {
        end(core, &core->phase_timer);
    }
    if (core->phase == CORE_ENDED) {
        return NEVER;
    }
    if (lfi_may_send(core)) {
        lfi_lease_pump(core);
        lfi_batches_pump(core);
        lfi_jobs_pump(core);
    }
    return list_empty(&core->dirty) ? lfi_timers_next(&core->timers) : core->now;
}

enum core_phase lfi_core_phase(const struct core *core)
{
    return core->phase;
}

struct open_failure lfi_core_open_failure(const struct core *core)
{
    return core->open_failure;
}

int64_t lfi_core_lease(const struct core *core)
{
    return core->lease.id;
}

int64_t lfi_core_ttl(const struct core *core)
{
    return core->lease.ttl;
}

int64_t lfi_core_stat(const struct core *core, lf_stat stat)
{
    return core->stats[stat];
}
