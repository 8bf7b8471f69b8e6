#include "runtime/thread.h"

#include "util/error.h"

#include <signal.h>
#include <string.h>

int lfi_thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error != 0) {
        return FAIL(LF_ENOMEM, "cannot start a thread: %s", strerror(error));
    }
    pthread_setname_np(*thread, name);
    return 0;
}
