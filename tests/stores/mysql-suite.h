/* What the parts of the MySQL test program share. Each test runs on MariaDB and on MySQL. */
#ifndef STORES_MYSQL_SUITE_H
#define STORES_MYSQL_SUITE_H

#include "mysql-server.h"

#include "harness/harness.h"

#define MANUAL TEST_SOURCE_DIR "/docs/fencing-mysql.md"

#define STALE "LF001"
#define UNCLAIMED "LF002"
#define NO_TOKEN "LF003"
#define DAMAGED "LF004"
#define UNFENCED "LF005"
#define BLOCKED "LF007"
#define FORBIDDEN "42000"

#define CLAIM(token) "CALL leasefence.claim('sale', " #token ");"
#define FENCE(token) "BEGIN; CALL leasefence.fence('sale', " #token ");"
#define SELL "UPDATE stock SET items = items - 1;"

extern const struct mysqld *server;
extern MYSQL *writer;

/* Chooses the server, and opens `writer`. It leaves a guard without marks that the user keeper has
 * installed, with the manual's grants, and the table shop.stock(id, items) with a row (1, 10). The
 * bound is a minute, so that no slow test meets it. */
void database_start(int kind);

MYSQL *session(const char *user);
const char *shell(const char *user, const char *script); /* it must succeed */

const char *sql_value(MYSQL *connection, const char *sql);
#define sql_ok(connection, sql) sql_fails(connection, sql, "")
#define sql_fails(connection, sql, state) sql_expect(connection, sql, state, __LINE__)
void sql_expect(MYSQL *connection, const char *sql, const char *state, int line);

void add_conformance(int kind, const char *name);

/* These add tests that take the kind as their _i. */
void add_fence_tests(TCase *tests, int kind);
void add_protect_tests(TCase *tests, int kind);

#endif
