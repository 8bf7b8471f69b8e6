#include "arguments.h"
#include "deputies.h"
#include "descendants.h"
#include "nesting.h"
#include "report.h"
#include "stop.h"
#include "wrapper.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>

#define REFRESH_MIN_MS 2
#define REFRESH_MAX_MS 250

enum {
    FLAG_COUNT,
    FLAG_STATUS_FILE,
    FLAG_GRACE,
    FLAG_DRAIN,
    FLAG_LEFTOVER
};

/* A shard may be gained again while the command of its last hold is still being killed. */
struct shard_job {
    int64_t gained_token;  /* of a hold whose command has yet to start; or 0 */
    int64_t running_token; /* of the hold under which a command runs; or 0 */
    bool wanted;           /* that command is to stop */
    bool draining;         /* and has been told so */
    bool cut_off;          /* its deputy has been told that the hold is lost */
};

struct shard_runner {
    struct wrapper wrapper;
    lf_shards *shards;
    struct shard_job *jobs;
    int running_count;
    bool leaving;
    bool left;
    int status; /* to exit with */
    bool channel_full;
    struct supervisor_message unsent_signals[NSIG]; /* by number; 0 as the signal if none */
};

static void leave(struct shard_runner *runner, int status)
{
    if (!runner->leaving) {
        runner->leaving = true;
        runner->status = status;
        lf_shards_leave(runner->shards);
    }
}

static void on_event(const lf_event *event, void *user)
{
    struct shard_runner *runner = user;
    const lf_event_type type = lf_event_get_type(event);
    const int shard = lf_event_shard(event);
    const int64_t token = lf_event_token(event);
    runner->wrapper.notice_at_ms = INT64_MAX;
    if (type == LF_EVENT_RELEASED || type == LF_EVENT_FAILED) {
        leave(runner, checked(lf_event_code(event)));
        runner->left = true;
    } else if (type == LF_EVENT_ACQUIRED) {
        runner->jobs[shard].gained_token = token;
    } else if (type == LF_EVENT_WANTED || type == LF_EVENT_LOST) {
        struct shard_job *job = &runner->jobs[shard];
        job->wanted |= job->running_token == token && type == LF_EVENT_WANTED;
        if (job->gained_token == token) {
            job->gained_token = 0;
            lf_shards_release(runner->shards, shard, token);
        }
    }
}

/* A burst of messages may fill the channel. What was not sent is tried again when it has room. */
static bool tell(struct shard_runner *runner, int shard, struct supervisor_message message)
{
    message.shard = shard;
    runner->channel_full =
        runner->channel_full || !supervisor_send(&runner->wrapper.supervisor, message);
    return !runner->channel_full;
}

static void relay_signals(struct shard_runner *runner)
{
    for (int number = 1; number < NSIG; number++) {
        struct supervisor_message *message = &runner->unsent_signals[number];
        if (message->signal != 0 && tell(runner, EVERY_SHARD, *message)) {
            message->signal = 0;
        }
    }
}

/* Gives the hold's deadline, or 0. */
static int64_t publish_deadline(const struct shard_runner *runner, int shard, int64_t token)
{
    /* The clock first, so that a pause between the two readings makes the deadline early. */
    const int64_t now_ms = boot_clock_ms();
    const int64_t remaining_ms = lf_shards_remaining_ms(runner->shards, shard, token);
    const int64_t deadline_ms = remaining_ms > 0 ? now_ms + remaining_ms : 0;
    atomic_store(&shard_memory(runner->wrapper.supervisor.shared, shard)->deadline_ms, deadline_ms);
    return deadline_ms;
}

/* Starts or stops the shard's command as its hold requires. Gives the hold's deadline, or 0. */
static int64_t tend(struct shard_runner *runner, int shard, struct supervisor_message start)
{
    struct shard_job *job = &runner->jobs[shard];
    start.token = job->running_token ? job->running_token : job->gained_token;
    if (start.token == 0) {
        return 0;
    }
    const int64_t deadline_ms = publish_deadline(runner, shard, start.token);
    if (!job->running_token) {
        const bool has_time = deadline_ms - start.kill_margin_ms - start.grace_ms > boot_clock_ms();
        if (has_time && !runner->leaving && tell(runner, shard, start)) {
            *job = (struct shard_job){.running_token = start.token};
            runner->running_count++;
        }
    } else if (deadline_ms == 0 && !job->cut_off) {
        job->cut_off = tell(runner, shard, (struct supervisor_message){.kind = MESSAGE_DEADLINE});
    } else if (job->wanted && !job->draining) {
        const int64_t drain_ms =
            runner->wrapper.drain_ms == GRACE_DEFAULT ? start.grace_ms : runner->wrapper.drain_ms;
        job->draining =
            tell(runner, shard,
                 (struct supervisor_message){.kind = MESSAGE_DRAIN, .drain_ms = drain_ms});
    }
    return deadline_ms;
}

/* Gives how long the next look may wait. No event announces a renewal, so that is shorter as the
 * first TERM draws near. */
static int tend_all(struct shard_runner *runner)
{
    struct wrapper *wrapper = &runner->wrapper;
    const struct supervisor_message start = wrapper_begin_commands(wrapper);
    const int64_t term_lead_ms = start.kill_margin_ms + start.grace_ms + boot_clock_ms();
    int64_t wait_ms = MIN(lf_client_ttl_ms(wrapper->client) / 20, REFRESH_MAX_MS);
    struct health_holds holds = {0};
    atomic_store(&wrapper->supervisor.shared->lease, lf_client_lease(wrapper->client));
    runner->channel_full = false;
    relay_signals(runner);
    for (int shard = 0; shard < wrapper->shard_count; shard++) {
        const int64_t deadline_ms = tend(runner, shard, start);
        if (deadline_ms > term_lead_ms) {
            wait_ms = MIN(wait_ms, (deadline_ms - term_lead_ms) / 2);
        }
        if (deadline_ms != 0) {
            holds.token = ++holds.count == 1 ? runner->jobs[shard].running_token : 0;
            holds.deadline_ms = MAX(holds.deadline_ms, deadline_ms);
        }
    }
    health_update(wrapper->health, holds);
    return (int)MAX(wait_ms, REFRESH_MIN_MS);
}

static void take_signals(struct shard_runner *runner)
{
    struct wrapper *wrapper = &runner->wrapper;
    for (struct supervisor_message message; wrapper_take_signal(wrapper, &message);) {
        if (message.asks_to_stop) {
            leave(runner, STATUS_SIGNAL + message.signal);
        } else {
            runner->unsent_signals[message.signal] = message;
        }
    }
    if (stop_requested()) {
        leave(runner, STATUS_SIGNAL + stop_requested());
    }
}

static void finish(struct shard_runner *runner, int shard)
{
    const struct wrapper *wrapper = &runner->wrapper;
    const struct command_outcome *outcome =
        &shard_memory(wrapper->supervisor.shared, shard)->outcome;
    const char *group = wrapper->call->operands[0];
    struct shard_job *job = &runner->jobs[shard];
    const bool held = lf_shards_release(runner->shards, shard, job->running_token) == 0;
    if (held && wrapper_ended_in_time(outcome)) {
        if (!runner->leaving) {
            leave(runner, wrapper_report_end(wrapper, outcome));
            say("the command of \"%s/%d\" ended with status %d; leaving the group", group, shard,
                runner->status);
        }
    } else if (!held || !wrapper_drained(outcome)) {
        say("lost shard \"%s/%d\" (token %" PRId64 "); its command %s", group, shard,
            job->running_token,
            outcome->outlived_kill ? "could not be stopped at once, and has ended since"
                                   : "has been stopped");
    }
    job->running_token = 0;
    runner->running_count--;
}

/* False if the supervisor has died. Every tree is then dead too. */
static bool collect_outcomes(struct shard_runner *runner)
{
    struct supervisor *supervisor = &runner->wrapper.supervisor;
    struct pollfd channel = {supervisor->channel, POLLIN, 0};
    while (poll(&channel, 1, 0) > 0) {
        int shard = 0;
        if (channel.revents & POLLHUP ||
            recv(supervisor->channel, &shard, sizeof shard, 0) != sizeof shard) {
            supervisor_dismiss(supervisor);
            descendants_kill();
            return false;
        }
        finish(runner, shard);
    }
    return true;
}

static int serve(struct shard_runner *runner)
{
    struct wrapper *wrapper = &runner->wrapper;
    while (!runner->left || runner->running_count > 0) {
        const int wait_ms = tend_all(runner);
        struct pollfd fds[] = {
            {wrapper->supervisor.channel, runner->channel_full ? POLLIN | POLLOUT : POLLIN, 0},
            {lf_client_fd(wrapper->client), POLLIN, 0},
            {wrapper->signals, POLLIN, 0}};
        poll(fds, 3, wait_ms);
        /* First, since a Ctrl-C also ends the commands. */
        take_signals(runner);
        lf_client_dispatch(wrapper->client, 0);
        if (!collect_outcomes(runner)) {
            return fail(STATUS_SYSTEM, "a supervisor process died; every command has been killed");
        }
        if (boot_clock_ms() > wrapper->notice_at_ms) {
            wrapper->notice_at_ms = INT64_MAX;
            if (lf_client_lease(wrapper->client) == 0) {
                say(STILL_WAITING_TEXT);
            }
        }
    }
    return runner->status;
}

static int read_flags(const struct invocation *call, struct shard_runner *runner)
{
    int64_t count = 0;
    int status = call->flags[FLAG_COUNT]
                     ? flag_number(call, FLAG_COUNT, 1, LF_SHARDS_MAX, &count)
                     : fail_usage(call->command, "give the number of shards with --count");
    runner->wrapper.shard_count = (int)count;
    if (status == 0) {
        status = flag_duration(call, FLAG_GRACE, INT_MAX, &runner->wrapper.grace_ms);
    }
    if (status == 0) {
        status = flag_duration(call, FLAG_DRAIN, INT_MAX, &runner->wrapper.drain_ms);
    }
    return status != 0 ? status
                       : flag_duration(call, FLAG_LEFTOVER, INT_MAX, &runner->wrapper.leftover_ms);
}

static int run(const struct invocation *call)
{
    struct shard_job jobs[LF_SHARDS_MAX] = {0};
    struct shard_runner runner = {.wrapper = {.call = call,
                                              .status_file = call->flags[FLAG_STATUS_FILE],
                                              .grace_ms = GRACE_DEFAULT,
                                              .drain_ms = GRACE_DEFAULT,
                                              .leftover_ms = LEFTOVER_DEFAULT_MS},
                                  .jobs = jobs};
    int status = read_flags(call, &runner);
    if (status == 0) {
        status = nesting_export();
    }
    if (status == 0) {
        status = wrapper_open(&runner.wrapper);
    }
    if (status == 0) {
        status =
            checked(lf_shards_join(runner.wrapper.client, call->operands[0],
                                   runner.wrapper.shard_count, on_event, &runner, &runner.shards));
    }
    if (status == 0) {
        /* A blocked terminal or pipe would hold back the deadlines of every other shard. */
        say_drop_when_blocked();
        status = serve(&runner);
        wrapper_end_commands(&runner.wrapper, status);
    }
    lf_shards_free(runner.shards);
    return wrapper_close(&runner.wrapper, status);
}

const struct command command_shards = {
    .name = "shards",
    .synopsis = "--count N [OPTION...] NAME -- COMMAND...",
    .summary = "run a command for each shard that this member owns",
    .description =
        "Joins the group NAME, whose members share N shards evenly, and runs COMMAND once\n"
        "for each shard that it owns, supervised as by `run`. LEASEFENCE_SHARD is 0 to N-1.\n"
        "A command gets TERM when its shard moves. If one exits by itself, the others are\n"
        "stopped, and this member leaves with that exit status.",
    .flags = {[FLAG_COUNT] = {"count", 0, "N", "the number of shards, 1 to 4096; all must agree"},
              [FLAG_STATUS_FILE] = STATUS_FILE_FLAG,
              [FLAG_GRACE] = GRACE_FLAG,
              [FLAG_DRAIN] = {"drain-time", 0, "DURATION",
                              "from TERM to KILL when a shard moves; the grace by default"},
              [FLAG_LEFTOVER] = LEFTOVER_FLAG},
    .operands_min = 1,
    .operands_max = 1,
    .runs_program = true,
    .uses_etcd = true,
    .run = run,
};
