#include "pid-probe.h"

#include "pid-set.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* More pids than a host issues between two refreshes. Only /proc tells at which pid they wrap. */
#define ISSUED_PER_REFRESH_MAX 131072

static struct pid_set candidates;
static pid_t newest_candidate;

void pid_probe_reset(void)
{
    if (pid_set_next(&candidates, 0) != 0) {
        memset(&candidates, 0, sizeof candidates);
    }
    newest_candidate = getpid();
}

static void *store_thread_id(void *out)
{
    *(pid_t *)out = (pid_t)syscall(SYS_gettid);
    return NULL;
}

/* Threads and processes take their ids from one counter. 0 if no thread can be started. */
static pid_t newest_pid(void)
{
    pid_t pid = 0;
    pthread_t thread;
    if (pthread_create(&thread, NULL, store_thread_id, &pid) == 0) {
        pthread_join(thread, NULL);
    }
    return pid;
}

static void add_range(pid_t after, pid_t last)
{
    for (pid_t pid = after + 1; pid <= MIN(last, PID_LIMIT - 1); pid++) {
        pid_set_add(&candidates, pid);
    }
}

void pid_probe_refresh(void)
{
    /* Only the older candidates are checked: a new pid may belong to a fork still in progress. */
    for (pid_t pid = 0; (pid = pid_set_next(&candidates, pid)) != 0;) {
        if (getpgid(pid) < 0 && errno == ESRCH) {
            pid_set_remove(&candidates, pid);
        }
    }
    const pid_t newest = newest_pid();
    if (newest < newest_candidate) {
        add_range(newest_candidate, newest_candidate + ISSUED_PER_REFRESH_MAX);
        add_range(0, newest);
    } else {
        add_range(newest_candidate, newest);
    }
    newest_candidate = newest != 0 ? newest : newest_candidate;
}

void pid_probe_add_all(void)
{
    memset(&candidates, 0xff, sizeof candidates);
}

void pid_probe_children(void (*visit)(pid_t child, void *user), void *user)
{
    pid_probe_refresh();
    for (pid_t pid = 0; (pid = pid_set_next(&candidates, pid)) != 0;) {
        /* This fails for any pid but a child's, and reaps nothing. */
        if (waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0) {
            visit(pid, user);
        }
    }
}
