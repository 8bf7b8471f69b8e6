/* The wrapper: the process of `run` and `elect` that the user starts. It owns the client, waits for
 * a hold, and keeps the supervisor informed. Calls give 0, or report and give the exit status. */
#ifndef LF_TOOLS_WRAPPER_H
#define LF_TOOLS_WRAPPER_H

#include "command.h"
#include "health.h"
#include "supervisor.h"

#define GRACE_DEFAULT (-1)
#define GRACE_FLAG                                                                                 \
    {                                                                                              \
        "grace", 0, "DURATION", "from TERM to KILL; a tenth of the TTL by default"                 \
    }

#define LEFTOVER_DEFAULT_MS 10000
#define LEFTOVER_FLAG                                                                              \
    {                                                                                              \
        "leftover-time", 0, "DURATION", "time for what the command leaves running; 10s by default" \
    }

struct wrapper {
    /* The subcommand sets these before wrapper_open. */
    const struct invocation *call;
    const char *status_file; /* or NULL */
    int64_t grace_ms;
    int64_t leftover_ms;
    int64_t drain_ms;    /* for a transfer; it may be GRACE_DEFAULT, and is then the grace */
    int64_t max_hold_ms; /* 0 for no limit */
    int shard_count;     /* 0 unless there is a command for each shard */
    bool quiet_refusal;  /* "not acquired" needs no message */
    bool counted;        /* the lock has permits */
    bool repeats;        /* the command may run more than once */

    /* It sets one of these afterwards, with wrapper_on_event as the callback. */
    lf_lock *lock;
    lf_election *election;

    lf_client *client;
    int64_t token;      /* of the hold under which the command runs, or ran */
    lf_loss loss;       /* of that hold, if an event has told */
    bool asked_to_stop; /* by INT, QUIT or TERM */

    /* Private. */
    struct launch launch;
    struct supervisor supervisor;
    struct health_report *health;
    int signals;
    int64_t notice_at_ms; /* when to say that etcd is silent */
    bool began_waiting;   /* and has not yet looked at the queue */
    bool granted;
    int64_t drain_token; /* of a term that is to drain, until the supervisor is told */
    int64_t granted_token;
    int64_t granted_at_ms;
    int failure;   /* the exit status, once the request has failed */
    char *refusal; /* why the lock was not acquired, until that is said; owned */
    bool keyboard_interrupt;
};

/* Starts the supervisor and the client. Close the wrapper whatever the result. */
int wrapper_open(struct wrapper *wrapper);

/* The callback for the lock or the election; `user` is the wrapper. */
void wrapper_on_event(const lf_event *event, void *user);

/* Waits for a hold that has time enough left to start the command, or has been lost already. */
int wrapper_await_hold(struct wrapper *wrapper);

/* Takes a step that may wait for etcd between the grant and the command. TERM and INT end it as
 * they end a wait. Afterwards the hold is as wrapper_await_hold leaves it. */
int wrapper_prepare(struct wrapper *wrapper, int (*step)(struct wrapper *, const void *),
                    const void *user);

/* Runs the command under that hold, until its whole tree is gone. */
int wrapper_run(struct wrapper *wrapper, struct command_outcome *out);

/* The parts of wrapper_run, for a subcommand that runs several commands at once. The first gives a
 * MESSAGE_START that lacks only the token. From then until the last, which takes the exit status,
 * TERM and INT come through the second, like other signals. */
struct supervisor_message wrapper_begin_commands(const struct wrapper *wrapper);
bool wrapper_take_signal(struct wrapper *wrapper, struct supervisor_message *out);
void wrapper_end_commands(const struct wrapper *wrapper, int status);

/* The time to the end of that hold; 0 once it is lost. */
int64_t wrapper_remaining_ms(const struct wrapper *wrapper);

/* Whether the command ended by itself, and the hold did not cut its leftovers short. */
bool wrapper_ended_in_time(const struct command_outcome *outcome);

/* Gives the exit status of such a command, after saying so if its leftovers had to be stopped. */
int wrapper_report_end(const struct wrapper *wrapper, const struct command_outcome *outcome);

/* Whether the command was stopped for a transfer. */
bool wrapper_drained(const struct command_outcome *outcome);

/* Says why the hold ended, or was about to, and what became of the command. */
void wrapper_say_loss(struct wrapper *wrapper, const struct command_outcome *outcome);

/* Gives up everything, and returns `status`. If that stands for a Ctrl-C, it ends this process by
 * SIGINT instead: only then does a shell abandon its script or loop. */
int wrapper_close(struct wrapper *wrapper, int status);

#endif
