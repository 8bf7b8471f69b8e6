#include "arguments.h"
#include "job.h"
#include "report.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    FLAG_VALUE,
    FLAG_GRACE
};

static int campaign(const struct job *job)
{
    struct utsname system;
    uname(&system);
    char identity[sizeof system.nodename + 16];
    snprintf(identity, sizeof identity, "%s:%d", system.nodename, getpid());
    const char *value = job->call->flags[FLAG_VALUE] ? job->call->flags[FLAG_VALUE] : identity;
    return checked(lf_election_campaign(job->election, value, strlen(value)));
}

/* After a loss the library stands again by itself. But the command is stopped ahead of the
 * deadline, and the term may yet survive; a fresh start must have a fresh token. */
static int stand_again(const struct job *job)
{
    if (job_remaining_ms(job) == 0) {
        return 0;
    }
    lf_election_resign_async(job->election);
    return campaign(job);
}

static int serve(struct job *job)
{
    struct outcome outcome = {0};
    int status = campaign(job);
    while (status == 0) {
        status = job_await_hold(job);
        if (status == 0) {
            status = job_run(job, &outcome);
        }
        if (status != 0) {
            break;
        }
        if (!outcome.stopped && job_remaining_ms(job) > 0) {
            return job_command_status(&outcome);
        }
        job_say_loss(job, &outcome);
        status = outcome.stopped && !job->asked_to_stop ? stand_again(job) : STATUS_LOST;
    }
    return status;
}

static int run(const struct invocation *call)
{
    struct job job = {.call = call, .grace_ms = GRACE_DEFAULT, .repeats = true};
    int status = flag_duration(call, FLAG_GRACE, INT_MAX, &job.grace_ms);
    if (status == 0) {
        status = job_open(&job);
    }
    if (status == 0) {
        status = checked(lf_election_new(job.client, call->operands[0], &job.election));
    }
    if (status == 0) {
        status = checked(lf_election_set_callback(job.election, job_on_event, &job));
    }
    return job_close(&job, status != 0 ? status : serve(&job));
}

const struct command command_elect = {
    .name = "elect",
    .synopsis = "[--value TEXT] [--grace DURATION] NAME -- COMMAND...",
    .summary = "run a command whenever this candidate leads",
    .description =
        "Stands in the election NAME, and runs COMMAND while it leads, supervised as by\n"
        "`run`. After a loss it stops COMMAND and stands again; each term has a new token.\n"
        "It ends when COMMAND exits by itself, with that exit status.",
    .flags = {[FLAG_VALUE] = {"value", 0, "TEXT", "what observers see; host:pid by default"},
              [FLAG_GRACE] = GRACE_FLAG},
    .operands_min = 1,
    .operands_max = 1,
    .runs_program = true,
    .uses_etcd = true,
    .run = run,
};
