#ifndef LF_RUNTIME_THREAD_H
#define LF_RUNTIME_THREAD_H

#include <pthread.h>

/* Starts a thread that takes none of the host's signals. 0, or LF_ENOMEM with the cause recorded.
 */
int lfi_thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument);

/* A thread cancelled in one of our waits would leave a mutex locked, or its stack in use. */
static inline int defer_cancellation(void)
{
    int state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void restore_cancellation(int state)
{
    pthread_setcancelstate(state, NULL);
}

#endif
