/* A Redis server for one test, and a connection to it. */
#ifndef STORES_REDIS_SERVER_H
#define STORES_REDIS_SERVER_H

#include "harness/harness.h"

#include <hiredis/hiredis.h>

#define MARK "leasefence:{shop}:sale"
#define CLAIM "FCALL leasefence_claim 1 " MARK " sale "
#define FENCE "FCALL leasefence_fence 1 " MARK " sale "
#define READ_MARK "FCALL_RO leasefence_mark 1 " MARK " sale"

/* The kinds of server. */
enum {
    SYSTEM_REDIS,
    REDIS_8,
    VALKEY,
    SERVER_KINDS
};

extern redisContext *redis;
extern int redis_port;

/* Whether this machine has that server. If not, it reports a skip. */
bool redis_available(int kind);
const char *redis_kind_name(int kind);

/* Starts the server with these further options, which may be NULL, and loads the guard. */
void redis_start(int kind, const char *const *options);
void redis_install(void);
void redis_restart(void); /* with SIGKILL */

/* Starts a replica of that server, and gives its process once it is in step. */
pid_t redis_start_replica(void);

void *redis_connect(void);

/* Frees the reply. An error starts with "-", and the parts of an array end with ",". */
const char *reply_text(redisReply *reply);

#define ask(connection, ...) reply_text(redisCommand(connection, __VA_ARGS__))
#define assert_reply(expected, ...) ck_assert_str_eq(ask(redis, __VA_ARGS__), expected)
#define assert_error(part, ...) ck_assert_contains(ask(redis, __VA_ARGS__), part)

#endif
