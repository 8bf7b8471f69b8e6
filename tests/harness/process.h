/*
 * Child processes that never outlive the test, even when it crashes or Check kills it. The kernel
 * ends a child together with the *thread* that started it, so start children on the main thread.
 */
#ifndef HARNESS_PROCESS_H
#define HARNESS_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* A NULL-terminated list of strings, valid in the enclosing block. */
#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

/* All fields may be zero, and so may the pointer to them. Standard input is /dev/null. */
struct process_options {
    const char *output;             /* a file that standard output and error are appended to */
    const char *const *environment; /* ARGV("NAME=value"), on top of the test's own */
    const char *user;               /* run as this user, if the test runs as root */
    int death_signal;               /* what it gets when the test ends; SIGKILL by default */
};

/* argv[0] is looked up on PATH. */
pid_t process_start(const char *const *argv, const struct process_options *options);

/* Forks, and gives 0 in the child, which must end with _exit and must not use Check's assertions.
 */
pid_t process_fork(void);

/* Waits for the end, and gives the status as a shell does: the exit code, or 128 + the signal. */
int process_wait(pid_t pid);

/* The same for a long job. Only the test's own timeout limits it. */
int process_wait_long(pid_t pid);

/* Whether a process, child or not, exists and is no zombie. */
bool process_alive(pid_t pid);

void process_freeze(pid_t pid); /* returns once it has stopped */
void process_thaw(pid_t pid);
void process_kill(pid_t pid); /* SIGKILL, and waits for the end */

/* Runs a program to its end, and gives its standard output and error. With a NULL `status`, any
 * status but 0 fails the test. */
const char *process_run(const char *const *argv, int *status);

/* How many of the first 256 descriptors a started program would get. */
int count_inheritable_descriptors(void);

/* Both lists, one after the other. Either may be NULL. */
const char *const *argv_join(const char *const *first, const char *const *second);

#endif
