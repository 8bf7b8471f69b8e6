/* The supervisor: a process between the wrapper, which talks to etcd, and the command.
 *
 * It runs the command as execution.h describes. If the wrapper dies, it kills the command's tree
 * and revokes the wrapper's lease. If it dies itself, the wrapper kills the tree. It blocks all
 * signals, and the process that keeps the deadline stays out of the wrapper's process group, so
 * that neither Ctrl-Z nor a signal to that group reaches it. */
#ifndef LF_TOOLS_SUPERVISOR_H
#define LF_TOOLS_SUPERVISOR_H

#include "execution.h"

#include <leasefence.h>

/* The wrapper's handle. */
struct supervisor {
    pid_t pid;
    int channel; /* readable when an outcome is due, or the supervisor has died */
    int keeper;  /* the supervisor never reads its end */
    struct supervisor_memory *shared;
};

/* Forks, so call it before any thread starts. Unless `repeats` is set, it takes one MESSAGE_START
 * only. False, with errno, on failure. */
bool supervisor_start(const struct launch *launch, lf_config *config, bool repeats,
                      struct supervisor *out);

/* Keeps that file open until the supervisor and its deputy have ended, and so until the command's
 * tree is dead. False, with errno, on failure. */
bool supervisor_keep_open(const struct supervisor *supervisor, int fd);

/* Never blocks. It also resumes a supervisor that someone has stopped. False if the message did not
 * fit. */
bool supervisor_send(const struct supervisor *supervisor, struct supervisor_message message);

/* Returns once the tree is gone. False if the supervisor has died; of the outcome, only
 * outlived_kill is known then. */
bool supervisor_receive(struct supervisor *supervisor, struct command_outcome *out);

/* Ends the supervisor. Only while no command runs. */
void supervisor_dismiss(struct supervisor *supervisor);

#endif
