#include "library.h"
#include "worker.h"

struct client {
    lf_client *handle;
};

struct lock {
    lf_lock *handle;
};

struct client *client_open(int argc, char *const *argv)
{
    if (argc != 2) {
        errx(EXIT_FAILURE, "the arguments are ENDPOINT TRANSPORT");
    }
    struct client *client = allocated(malloc(sizeof *client));
    client->handle = open_client(argv[0], argv[1]);

    /* The first request takes the lease. The peers, too, have their sessions before the start. */
    struct lock *first = lock_new(client, "first");
    lock_acquire(first);
    lock_release(first, false);
    lock_free(first);
    return client;
}

void client_close(struct client *client)
{
    lf_client_close(client->handle);
    free(client);
}

struct lock *lock_new(struct client *client, const char *name)
{
    struct lock *lock = allocated(malloc(sizeof *lock));
    must(lf_lock_new(client->handle, name, &lock->handle));
    return lock;
}

int64_t lock_acquire(struct lock *lock)
{
    must(lf_lock_acquire(lock->handle, -1));
    return lf_lock_token(lock->handle);
}

void lock_release(struct lock *lock, bool async)
{
    must(async ? lf_lock_release_async(lock->handle) : lf_lock_release(lock->handle));
}

void lock_free(struct lock *lock)
{
    lf_lock_free(lock->handle);
    free(lock);
}
