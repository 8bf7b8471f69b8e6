/* Prints the SQL that depends on a table's name, a lock's name or a token. */
#ifndef LF_TOOLS_SCHEMA_SQLITE_H
#define LF_TOOLS_SCHEMA_SQLITE_H

#include <stdint.h>

/* `table` must have no control characters, which the sqlite3 shell would alter. */
void print_sqlite_protect(const char *table, const char *lock);
void print_sqlite_unprotect(const char *table);

void print_sqlite_hold(const char *lock, int64_t token);

#endif
