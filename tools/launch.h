/* Starts the user's command as if leasefence did not stand between it and its caller. */
#ifndef LF_TOOLS_LAUNCH_H
#define LF_TOOLS_LAUNCH_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What leasefence inherited, and the command gets back. */
struct launch {
    char **program;
    int shard_count; /* for `shards`, which runs it once for each; else 0 */
    pid_t group;
    sigset_t mask;
    bool ignores_children; /* SIGCHLD was ignored, which would discard the exit statuses */
};

/* Records that state, and resets SIGCHLD. */
void launch_prepare(char **program, struct launch *out);

/* Moves this process into the recorded group. */
void launch_join_group(const struct launch *launch);

/* Has the kernel send that signal to `target` when this process ends, even by KILL. A forked child
 * delays that until it has ended or executed a program. False, with errno, on failure. */
bool signal_when_this_process_ends(pid_t target, int signal_number);

/* Forks the command into the recorded group; it exits with 126 or 127 if it cannot execute the
 * program, and gets KILL if the caller ends. -1 on failure. Call it with all signals blocked, and
 * once in a process.
 *
 * The caller moves to a session of its own. A mere group would not do: under cron or systemd the
 * command's end would then orphan the recorded group, and if any process in that were stopped, the
 * kernel would hang up on all of them. */
pid_t launch_start(const struct launch *launch, int64_t token);

/* Replaces this process with the program. If it cannot, it reports, and gives 126 or 127. */
int launch_execute(char **program);

#endif
