/* The core's own side of jobs; core.h has the rest. */
#ifndef LF_CORE_JOB_H
#define LF_CORE_JOB_H

#include "core/core.h"

struct revocation {
    struct job job;
    struct etcd_request request;
};

void lfi_jobs_pump(struct core *core);

/* Drops it without calling `done`. */
void lfi_job_cancel(struct core *core, struct job *job);

/* Ends the jobs that are not in flight. */
void lfi_jobs_fail(struct core *core, int code, const char *cause);

void lfi_jobs_close(struct core *core);

/* Revokes a lease in the background, for as long as that takes. */
void lfi_job_revoke(struct core *core, int64_t lease);

#endif
