/* A child process that moves only when it is told to, one system call at a time. */
#ifndef TESTS_GUARD_STEPPER_H
#define TESTS_GUARD_STEPPER_H

#include <stdbool.h>
#include <sys/types.h>

struct stepper {
    pid_t pid;
    bool ended;
    int result; /* once it has ended: what its task returned, 0 or an LF_E* code */
};

/* The child runs as `user`, unless that is 0, and is stopped before its task begins. */
struct stepper stepper_start(int (*task)(const void *argument), const void *argument, uid_t user);

/* Lets it make that many system calls. False if it ended first. */
bool stepper_advance(struct stepper *stepper, int calls);

/* Lets it run to its end, and gives the result. */
int stepper_finish(struct stepper *stepper);

void stepper_kill(struct stepper *stepper);

/* Start and finish in one. */
int run_as(uid_t user, int (*task)(const void *argument), const void *argument);

#endif
