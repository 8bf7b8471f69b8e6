/* A SQLite database for one test, with a table `cells`, and a connection to it. */
#ifndef STORES_SQLITE_DATABASE_H
#define STORES_SQLITE_DATABASE_H

#include "conformance.h"

#include <sqlite3.h>

#define FENCE(token) "INSERT INTO leasefence_fence VALUES ('sale', " #token ");"
#define SET(value) "UPDATE cells SET value = " #value " WHERE cell = 0;"

enum {
    WAL,
    ROLLBACK,
    MODES
};

extern const char *database_path;
extern sqlite3 *db;

/* Creates the database in that journal mode, with the guard, and opens `db`. */
void start_database(int mode);
void install_guard(void);

void *open_database(void);
void close_database(void *connection);

refusal attempt(sqlite3 *connection, const char *sql);
void run(sqlite3 *connection, const char *sql); /* it must succeed */

/* Binds ?1 to the lock and ?2 to the token. *value is the first one of the result, if any. */
refusal step(sqlite3 *connection, const char *sql, struct guarded_hold hold, int64_t *value);

int64_t number(const char *sql);                /* the result of a query on `db` */
void assert_state(int64_t mark, int64_t value); /* of the lock "sale" and of cell 0 */

#endif
