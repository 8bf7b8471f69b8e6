/* The usual lock on one Redis server. A connection serves one thread, so each lock has its own. */
#include "common.h"
#include "worker.h"

#include <hiredis/hiredis.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define RETRY_US 1000
#define RELEASE_SCRIPT                                                                             \
    "return redis.call('get', KEYS[1]) == ARGV[1] and redis.call('del', KEYS[1]) or 0"

struct redis_lock {
    redisContext *connection;
    redisReply *release_digest;
    char *name;
    char owner[64];
};

static redisReply *checked(const struct redis_lock *lock, redisReply *reply)
{
    if (!reply || reply->type == REDIS_REPLY_ERROR) {
        errx(EXIT_FAILURE, "Redis: %s", reply ? reply->str : lock->connection->errstr);
    }
    return reply;
}

/* A client is only the server's port. */
void *client_open(const char *server)
{
    int *port = allocated(malloc(sizeof *port));
    *port = (int)take_number(&server);
    return port;
}

void client_close(void *client)
{
    free(client);
}

void *lock_new(void *client, const char *name)
{
    struct redis_lock *lock = allocated(malloc(sizeof *lock));
    lock->connection = allocated(redisConnect("127.0.0.1", *(const int *)client));
    lock->release_digest =
        checked(lock, redisCommand(lock->connection, "SCRIPT LOAD %s", RELEASE_SCRIPT));
    lock->name = allocated(strdup(name));
    snprintf(lock->owner, sizeof lock->owner, "%p", (void *)lock);
    return lock;
}

int64_t lock_acquire(void *handle, int wait_ms)
{
    const struct redis_lock *lock = handle;
    if (wait_ms > 0) {
        errx(EXIT_FAILURE, "this worker has no timed wait");
    }
    for (;;) {
        redisReply *reply = checked(
            lock, redisCommand(lock->connection, "SET %s %s NX PX 10000", lock->name, lock->owner));
        const bool taken = reply->type != REDIS_REPLY_NIL;
        freeReplyObject(reply);
        if (taken) {
            return 0;
        }
        usleep(RETRY_US);
    }
}

void lock_release(void *handle, bool async)
{
    const struct redis_lock *lock = handle;
    if (async) {
        errx(EXIT_FAILURE, "this lock has no async release");
    }
    redisReply *reply =
        checked(lock, redisCommand(lock->connection, "EVALSHA %s 1 %s %s",
                                   lock->release_digest->str, lock->name, lock->owner));
    if (reply->integer != 1) {
        errx(EXIT_FAILURE, "%s was lost before its release", lock->name);
    }
    freeReplyObject(reply);
}

void lock_free(void *handle)
{
    struct redis_lock *lock = handle;
    redisFree(lock->connection);
    freeReplyObject(lock->release_digest);
    free(lock->name);
    free(lock);
}
