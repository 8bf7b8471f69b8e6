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

struct client {
    int port;
};

struct lock {
    redisContext *connection;
    redisReply *release_digest;
    char *name;
    char owner[64];
};

static redisReply *checked(const struct lock *lock, redisReply *reply)
{
    if (!reply || reply->type == REDIS_REPLY_ERROR) {
        errx(EXIT_FAILURE, "Redis: %s", reply ? reply->str : lock->connection->errstr);
    }
    return reply;
}

struct client *client_open(int argc, char *const *argv)
{
    if (argc != 1) {
        errx(EXIT_FAILURE, "the argument is a port on 127.0.0.1");
    }
    const char *port = argv[0];
    struct client *client = allocated(malloc(sizeof *client));
    client->port = (int)take_number(&port);
    return client;
}

void client_close(struct client *client)
{
    free(client);
}

struct lock *lock_new(struct client *client, const char *name)
{
    struct lock *lock = allocated(malloc(sizeof *lock));
    lock->connection = allocated(redisConnect("127.0.0.1", client->port));
    lock->release_digest =
        checked(lock, redisCommand(lock->connection, "SCRIPT LOAD %s", RELEASE_SCRIPT));
    lock->name = allocated(strdup(name));
    snprintf(lock->owner, sizeof lock->owner, "%p", (void *)lock);
    return lock;
}

int64_t lock_acquire(struct lock *lock)
{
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

void lock_release(struct lock *lock, bool async)
{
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

void lock_free(struct lock *lock)
{
    redisFree(lock->connection);
    freeReplyObject(lock->release_digest);
    free(lock->name);
    free(lock);
}
