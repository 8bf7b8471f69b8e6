#include "stop.h"

#include "report.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Time enough to send a revoke, and well within what a service manager waits before its KILL. */
#define TIDY_UP_S 2

static volatile sig_atomic_t inherited_ignored_interrupt;
static volatile sig_atomic_t deferring;
static volatile sig_atomic_t requested;
static volatile sig_atomic_t from_keyboard;
static volatile sig_atomic_t final_status = -1;
static timer_t tidy_up_timer;

static void unblock(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

void stop_by_signal(int number)
{
    signal(number, SIG_DFL);
    unblock(number);
    raise(number);
    _exit(STATUS_SIGNAL + number); /* PID 1 survives its own signal */
}

void stop_request(int number)
{
    if (!requested) {
        requested = number;
        timer_settime(tidy_up_timer, 0, &(struct itimerspec){.it_value.tv_sec = TIDY_UP_S}, NULL);
    }
}

static void take_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (stop_ignores(number, info->si_code)) {
        return;
    }
    if (!deferring) {
        stop_by_signal(number);
    }
    if (info->si_code == SI_TIMER && requested) {
        if (final_status >= 0 && final_status != STATUS_SIGNAL + requested) {
            _exit(final_status);
        }
        stop_by_signal(requested);
    }
    from_keyboard |= number == SIGINT && info->si_code == SI_KERNEL;
    stop_request(number);
}

void stop_install(void)
{
    struct sigaction action = {.sa_sigaction = take_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigaction inherited;
    sigfillset(&action.sa_mask);
    sigaction(SIGINT, NULL, &inherited);
    inherited_ignored_interrupt = inherited.sa_handler == SIG_IGN;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    unblock(SIGINT);
    unblock(SIGTERM);
}

int stop_defer(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGTERM};
    if (timer_create(CLOCK_MONOTONIC, &event, &tidy_up_timer) != 0) {
        return fail(STATUS_SYSTEM, "cannot create a timer: %s", strerror(errno));
    }
    deferring = true;
    return 0;
}

void stop_resume(void)
{
    const bool has_timer = deferring;
    deferring = false;
    if (requested) {
        stop_by_signal(requested);
    }
    if (has_timer) {
        timer_delete(tidy_up_timer);
    }
}

int stop_requested(void)
{
    return requested;
}

bool stop_came_from_keyboard(void)
{
    return from_keyboard;
}

void stop_set_status(int status)
{
    final_status = status;
}

bool stop_ignores(int number, int code)
{
    return number == SIGINT && code == SI_KERNEL && inherited_ignored_interrupt;
}

int stop_signal_for_child(int number)
{
    return number == SIGINT && inherited_ignored_interrupt ? SIGTERM : number;
}

void stop_prepare_exec(void)
{
    if (inherited_ignored_interrupt) {
        signal(SIGINT, SIG_IGN);
    }
}
