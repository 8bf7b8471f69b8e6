/* What the PostgreSQL test programs share: one server, and short ways to talk to it. */
#ifndef STORES_POSTGRES_SESSION_H
#define STORES_POSTGRES_SESSION_H

#include "postgres-server.h"

#include "harness/harness.h"

#include <libpq-fe.h>

#define STALE "LF001"
#define UNCLAIMED "LF002"
#define NO_TOKEN "LF003"
#define DAMAGED "LF004"
#define UNFENCED "LF005"
#define FORBIDDEN "42501"

#define CLAIM(token) "SELECT leasefence.claim('sale', " #token ")"
#define FENCE(token) "SELECT leasefence.fence('sale', " #token ")"
#define SELL "UPDATE stock SET items = items - 1"

/* The script of the first release, which every later one must upgrade. Never edit it. */
#define RELEASED_GUARD TEST_SOURCE_DIR "/tests/stores/postgres-0.1.0.sql"

#define ISOLATION_LEVELS 3
extern const char *const isolation_level[ISOLATION_LEVELS];

extern struct postgres server;
extern struct postgres pooler;

/* Call it first in main. Neither role, keeper nor writer, is a superuser. */
void servers_start(void);

/* Leaves a guard that keeper has installed and writer may use, each after its one grant, and
 * writer's table stock(items) with a row of 10. The bound is a minute, so that no slow test meets
 * it. */
void database_reset(void);

/* A test case with that fixture. */
TCase *database_case(const char *name);

PGconn *session(const char *role);
PGconn *session_on(const struct postgres *endpoint, const char *role);

/* Of the statement sent last: its SQLSTATE, "" for success, or "lost" without a connection. */
const char *sql_finish(PGconn *connection);
const char *sql_state(PGconn *connection, const char *sql);

/* Sends a statement, and returns once it waits for a lock. */
void sql_start_blocked(PGconn *connection, const char *sql);

/* The first value of the result; "" for NULL. */
const char *sql_value(PGconn *connection, const char *sql);

#define sql_ok(connection, sql) sql_fails(connection, sql, "")
#define sql_fails(connection, sql, state) sql_expect(connection, sql, state, __LINE__)
void sql_expect(PGconn *connection, const char *sql, const char *state, int line);

/* Begins a transaction and passes the fence of the lock "sale". */
void begin_fenced(PGconn *connection, const char *level, int token);

/* Asserts that a write is refused before and after it passes behind the fence of "sale" and 9. */
void assert_needs_the_fence(PGconn *connection, const char *sql);

#endif
