/* The supervisor: a process between the wrapper, which talks to etcd, and the command.
 *
 * It stops the command's tree before the deadline that the wrapper last gave it, so a wrapper that
 * is stopped or stuck errs on the safe side. If the wrapper dies, it kills the tree and revokes the
 * wrapper's lease. It blocks all signals and stays out of the wrapper's process group, so that
 * neither Ctrl-Z nor a signal to that group reaches it.
 *
 *     TERM              KILL         deadline
 *      |---- grace ------|- allowance -|
 */
#ifndef LF_TOOLS_SUPERVISOR_H
#define LF_TOOLS_SUPERVISOR_H

#include "launch.h"

#include <leasefence.h>
#include <stdatomic.h>

enum supervisor_message_kind {
    MESSAGE_START,
    MESSAGE_SIGNAL,
    MESSAGE_DEADLINE /* the deadline has moved closer */
};

struct supervisor_message {
    enum supervisor_message_kind kind;
    int signal;
    pid_t sender;
    int sent_to_group; /* by the terminal, so the command has it too unless it left the group */
    int64_t token;
    int64_t grace_ms;
    int64_t kill_margin_ms;
};

/* The answer to MESSAGE_START, once the whole tree is gone. */
struct command_outcome {
    int wait_status; /* the command's, unless it was stopped */
    int stopped;     /* the deadline came, or a loss, before it ended by itself */
};

/* Memory that the processes share, so that none waits for another. */
struct supervisor_memory {
    _Atomic int64_t deadline_ms;    /* the wrapper's, by supervisor_clock_ms; 0 after a loss */
    _Atomic int64_t lease;          /* the wrapper's */
    struct command_outcome outcome; /* the supervisor's, complete once the channel says so */
};

/* The wrapper's handle. */
struct supervisor {
    pid_t pid;
    int channel; /* readable when an outcome is due, or the supervisor has died */
    struct supervisor_memory *shared;
};

int64_t supervisor_clock_ms(void);

/* Forks, so call it before any thread starts. Unless `repeats` is set, it takes one MESSAGE_START
 * only. False, with errno, on failure. */
bool supervisor_start(const struct launch *launch, const lf_config *config, bool repeats,
                      struct supervisor *out);

/* Never blocks. It also resumes a supervisor that someone has stopped. */
void supervisor_send(const struct supervisor *supervisor, struct supervisor_message message);

/* False if the supervisor has died; the tree is gone then too. */
bool supervisor_receive(struct supervisor *supervisor, struct command_outcome *out);

/* Only while no command runs. */
void supervisor_dismiss(struct supervisor *supervisor);

#endif
