/* TERM and INT end every subcommand promptly: also as PID 1, where a signal without a handler is
 * dropped, and also if they were inherited as ignored or blocked. */
#ifndef LF_TOOLS_STOP_H
#define LF_TOOLS_STOP_H

#include <stdbool.h>

/* From here on, either signal ends the process at once. */
void stop_install(void);

/* From here on, a signal is only noted, so that the caller can give up its keys and its lease. If
 * that takes more than a few seconds, the process ends anyway. Gives 0 or the exit status. */
int stop_defer(void);

/* Undoes stop_defer, if that is in force, and acts on a signal that was noted. */
void stop_resume(void);

/* The signal that was noted, or 0. */
int stop_requested(void);

/* Starts those few seconds, for a signal that the caller took while it was blocked. */
void stop_request(int number);

/* Whether the noted signal is a Ctrl-C. */
bool stop_came_from_keyboard(void);

/* The exit status if those seconds run out, in place of death by the signal. */
void stop_set_status(int status);

/* Ends the process as that signal would. */
_Noreturn void stop_by_signal(int number);

/* A shell starts a script's background jobs with INT ignored, to spare them the terminal's Ctrl-C.
 * These three keep that so. `code` is the signal's si_code. */
bool stop_ignores(int number, int code);
int stop_signal_for_child(int number);
void stop_prepare_exec(void);

#endif
