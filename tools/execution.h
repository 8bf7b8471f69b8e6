/* One execution of the command, as the supervisor runs it: from the start until its whole tree is
 * gone.
 *
 * The tree is stopped before the deadline that the wrapper last gave, so a wrapper that is stopped
 * or stuck errs on the safe side.
 *
 *     TERM              KILL           deadline
 *      |---- grace ------|- kill margin -|
 */
#ifndef LF_TOOLS_EXECUTION_H
#define LF_TOOLS_EXECUTION_H

#include "launch.h"

#include <stdatomic.h>

/* Leftovers are the processes that remain when the command exits. Once the user has asked the
 * wrapper to stop, they get no longer than this. */
#define LEFTOVER_AFTER_STOP_MS 1000

/* What the wrapper sends to the supervisor. */
enum supervisor_message_kind {
    MESSAGE_START,
    MESSAGE_SIGNAL,
    MESSAGE_DRAIN,   /* a planned stop, while the hold goes on */
    MESSAGE_DEADLINE /* the deadline has moved closer */
};

struct supervisor_message {
    enum supervisor_message_kind kind;
    int shard; /* for `shards`: whose command it is about */

    /* For MESSAGE_SIGNAL. */
    int signal;
    pid_t sender;
    bool sent_to_group; /* by the terminal, so the command has it too unless it left the group */
    bool asks_to_stop;

    /* For MESSAGE_START. */
    int64_t token;
    int64_t grace_ms;
    int64_t kill_margin_ms;
    int64_t leftover_ms;

    /* For MESSAGE_DRAIN: from TERM to KILL. */
    int64_t drain_ms;
};

enum command_fate {
    FATE_ENDED,             /* by itself, in good time */
    FATE_LEFTOVERS_EXPIRED, /* the same, but its leftovers outran their time, and were stopped */
    FATE_LEFTOVERS_CUT_OFF, /* the same, but its leftovers were stopped because the hold was ending
                             */

    /* After MESSAGE_DRAIN. */
    FATE_DRAINED,       /* it exited, and its tree went without a KILL */
    FATE_DRAIN_CUT_OFF, /* a signal ended it, so writes of its own may still be under way */

    /* The hold was ending, or lost, before the command was seen to end. */
    FATE_NOT_STARTED,
    FATE_STOPPED,
    FATE_ENDED_LATE /* by itself */
};

/* The answer to MESSAGE_START, once the whole tree is gone. */
struct command_outcome {
    enum command_fate fate;
    int wait_status; /* if the command ended by itself */
    bool outlived_kill;
};

/* Memory that the wrapper and the supervisor share, so that neither waits for the other. */
struct supervisor_memory {
    _Atomic int64_t deadline_ms;    /* the wrapper's, by boot_clock_ms; 0 after a loss */
    _Atomic int64_t lease;          /* the wrapper's */
    struct command_outcome outcome; /* the supervisor's, complete once the channel says so */
};

/* What an execution needs from the process that runs it. */
struct execution_context {
    const struct launch *launch;
    struct supervisor_memory *shared;
    pid_t parent; /* its death ends the execution */
    int channel;  /* to the wrapper */
    int wakeups;  /* a signalfd for SIGCHLD and SIGCONT */
    int timer;    /* a timerfd on CLOCK_BOOTTIME */
};

/* The library's clock: it counts a suspend, as etcd's lease does. */
int64_t boot_clock_ms(void);

/* Waits for a message. False if the wrapper has died. */
bool execution_receive(const struct execution_context *context, struct supervisor_message *out);

/* Returns once the tree is gone, with the outcome in the shared memory. False if the wrapper or the
 * parent has died. Call descendants_adopt first. Once in a process, as launch_start. */
bool execution_run(const struct execution_context *context, const struct supervisor_message *start);

/* Says why no process could be forked, by errno, and makes that the outcome. */
void execution_report_fork_failure(const struct execution_context *context);

#endif
