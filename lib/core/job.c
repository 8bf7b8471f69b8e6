#include "core/job.h"

#include "core/state.h"

#include <stdio.h>

#define DOUBLINGS_MAX 3

void lfi_job_cancel(struct core *core, struct job *job)
{
    if (call_busy(&job->call)) {
        core->running_job_count--;
    }
    lfi_call_cancel(core, &job->call);
    disarm(core, &job->expiry);
    list_remove(&job->link);
}

static void finish(struct core *core, struct job *job, int code, const struct etcd_reply *reply,
                   const char *error)
{
    lfi_job_cancel(core, job);
    job->done(core, job, code, reply, error);
}

static void finish_in_doubt(struct core *core, struct job *job, const char *cause)
{
    char error[2 * MEMBER_ERROR_MAX];
    snprintf(error, sizeof error, "the write may or may not have happened: %s: %s",
             core->options.endpoints[job->call.member].address, cause);
    finish(core, job, LF_EUNKNOWN, NULL, error);
}

/* Ends a job early, without hiding that a write may be on its way. */
static void give_up(struct core *core, struct job *job, int code, const char *error,
                    const char *doubt)
{
    if (job->once && call_busy(&job->call)) {
        finish_in_doubt(core, job, doubt);
    } else {
        finish(core, job, code, NULL, error);
    }
}

static void expire(struct core *core, struct timer *timer)
{
    char error[ERROR_TEXT_MAX];
    give_up(core, CONTAINER_OF(timer, struct job, expiry), LF_EUNAVAILABLE,
            lfi_members_report(core, "cannot reach etcd", error, sizeof error), "no answer");
}

/* Giving up on a write costs the caller its certainty, so it gets longer. Any other request gets
 * longer once every member has been too slow for it: its reply may be large, or the link slow. */
static int64_t attempt_timeout(const struct core *core, const struct job *job)
{
    if (job->once) {
        return 2 * core->request_timeout;
    }
    const int64_t rounds = (int64_t)(job->slow_attempts / core->options.endpoint_count);
    const int64_t doubled = core->request_timeout << min64(rounds, DOUBLINGS_MAX);
    return max64(core->request_timeout, min64(doubled, core->options.connect_timeout / 2));
}

static void answered(struct core *core, struct call *call, enum verdict verdict,
                     const struct etcd_reply *reply)
{
    struct job *job = CONTAINER_OF(call, struct job, call);
    core->running_job_count--;
    if (verdict == VERDICT_DONE) {
        finish(core, job, 0, reply, NULL);
    } else if (verdict == VERDICT_REFUSED) {
        finish(core, job, lfi_refusal_code(reply->outcome), NULL, reply->error);
    } else if (verdict == VERDICT_IN_DOUBT && job->once) {
        finish_in_doubt(core, job, reply->error);
    } else {
        job->slow_attempts += core->now - call->sent_at > core->request_timeout / 2;
        list_append(&core->waiting_jobs, &job->link);
    }
}

void lfi_jobs_pump(struct core *core)
{
    while (core->running_job_count < JOBS_MAX && !list_empty(&core->waiting_jobs)) {
        struct job *job = CONTAINER_OF(core->waiting_jobs.next, struct job, link);
        list_append(&core->running_jobs, &job->link);
        core->running_job_count++;
        lfi_call_send_to(core, &job->call, job->request, core->members.current,
                         attempt_timeout(core, job), answered);
    }
}

void lfi_core_submit(struct core *core, struct job *job)
{
    job->call = (struct call){0};
    job->slow_attempts = 0;
    job->expiry = (struct timer){.fire = expire};
    list_init(&job->link);
    list_append(&core->waiting_jobs, &job->link);
    arm_in(core, &job->expiry, core->options.connect_timeout);
}

void lfi_jobs_fail(struct core *core, int code, const char *cause)
{
    /* `done` may submit again, so the present ones are set apart first. */
    struct list failed;
    list_init(&failed);
    LIST_EACH (link, &core->waiting_jobs) {
        list_append(&failed, link);
    }
    for (struct list *link; (link = list_pop(&failed));) {
        finish(core, CONTAINER_OF(link, struct job, link), code, NULL, cause);
    }
}

void lfi_jobs_close(struct core *core)
{
    static const char cause[] = "the client is closed";
    for (struct list *link; (link = list_pop(&core->running_jobs));) {
        give_up(core, CONTAINER_OF(link, struct job, link), LF_ECANCELED, cause, cause);
    }
    lfi_jobs_fail(core, LF_ECANCELED, cause);
}

static void revoked(struct core *core, struct job *job, int code, const struct etcd_reply *reply,
                    const char *error)
{
    (void)reply;
    if (code != 0 && code != LF_ENOTFOUND) {
        lfi_log(core, LF_LOG_WARNING, NULL, 0, "the lease is left to expire: %s", error);
    }
    core->revocation_count--;
    if (job != &core->last_revocation.job) {
        free(CONTAINER_OF(job, struct revocation, job));
    }
}

void lfi_job_revoke(struct core *core, int64_t lease)
{
    struct revocation *revocation =
        core->phase == CORE_CLOSING ? &core->last_revocation : malloc(sizeof *revocation);
    if (!revocation) {
        return; /* it expires by itself */
    }
    revocation->request = (struct etcd_request){.method = ETCD_LEASE_REVOKE, .lease = lease};
    revocation->job = (struct job){.request = &revocation->request, .done = revoked};
    lfi_core_submit(core, &revocation->job);
    disarm(core, &revocation->job.expiry);
    core->revocation_count++;
}
