#include "stepper.h"

#include "common.h"

#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static void await_stop(struct stepper *stepper)
{
    int status = 0;
    if (waitpid(stepper->pid, &status, 0) != stepper->pid || WIFSIGNALED(status) ||
        (WIFSTOPPED(status) && WSTOPSIG(status) != SIGTRAP && WSTOPSIG(status) != SIGSTOP)) {
        harness_fail("the traced child crashed, with status %#x", (unsigned)status);
    }
    stepper->ended = WIFEXITED(status);
    stepper->result = -WEXITSTATUS(status);
}

/* Tracer and child take turns, and waking another processor for each turn triples the time. */
static void stay_on_this_processor(void)
{
    cpu_set_t processors;
    CPU_ZERO(&processors);
    CPU_SET((size_t)sched_getcpu(), &processors);
    sched_setaffinity(0, sizeof processors, &processors);
}

struct stepper stepper_start(int (*task)(const void *argument), const void *argument, uid_t user)
{
    stay_on_this_processor();
    struct stepper stepper = {.pid = process_fork()};
    if (stepper.pid == 0) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0) {
            harness_fail("this test needs ptrace, which is not permitted here");
        }
        if (user) {
            become(user);
        }
        raise(SIGSTOP);
        _exit(-task(argument));
    }
    await_stop(&stepper);
    /* A change of user has cancelled the child's own request to die with us. */
    ck_assert_int_eq(ptrace(PTRACE_SETOPTIONS, stepper.pid, NULL, (long)PTRACE_O_EXITKILL), 0);
    return stepper;
}

bool stepper_advance(struct stepper *stepper, int calls)
{
    /* It stops on the way into each call and on the way out. */
    for (int stops = 0; stops < 2 * calls && !stepper->ended; stops++) {
        ptrace(PTRACE_SYSCALL, stepper->pid, NULL, NULL);
        await_stop(stepper);
    }
    return !stepper->ended;
}

int stepper_finish(struct stepper *stepper)
{
    while (!stepper->ended) {
        ptrace(PTRACE_CONT, stepper->pid, NULL, NULL);
        await_stop(stepper);
    }
    return stepper->result;
}

void stepper_kill(struct stepper *stepper)
{
    if (!stepper->ended) {
        kill(stepper->pid, SIGKILL);
        waitpid(stepper->pid, NULL, 0);
        stepper->ended = true;
    }
}

int run_as(uid_t user, int (*task)(const void *argument), const void *argument)
{
    struct stepper stepper = stepper_start(task, argument, user);
    return stepper_finish(&stepper);
}
