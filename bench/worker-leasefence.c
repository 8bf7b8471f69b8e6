#include "library.h"
#include "worker.h"

#include <stdio.h>

void *client_open(const char *server)
{
    lf_client *client = open_client(server);

    /* The first request takes the lease. The peers, too, have their sessions before the start. */
    char name[64];
    snprintf(name, sizeof name, "first-%p", (void *)client);
    lf_lock *first = lock_new(client, name);
    lock_acquire(first, 0);
    lock_release(first, false);
    lock_free(first);
    return client;
}

void client_close(void *client)
{
    lf_client_close(client);
}

void *lock_new(void *client, const char *name)
{
    lf_lock *lock = NULL;
    must(lf_lock_new(client, name, &lock));
    return lock;
}

int64_t lock_acquire(void *handle, int wait_ms)
{
    const int code = lf_lock_acquire(handle, wait_ms > 0 ? wait_ms : -1);
    if (code == LF_ETIMEDOUT) {
        return LOCK_TIMED_OUT;
    }
    must(code);
    return lf_lock_token(handle);
}

void lock_release(void *handle, bool async)
{
    must(async ? lf_lock_release_async(handle) : lf_lock_release(handle));
}

void lock_free(void *handle)
{
    lf_lock_free(handle);
}
