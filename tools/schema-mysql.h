/* Prints the SQL for MySQL that depends on the names of a table and its lock. */
#ifndef LF_TOOLS_SCHEMA_MYSQL_H
#define LF_TOOLS_SCHEMA_MYSQL_H

/* With a `key` column, which may be NULL, each row's lock is `lock` and then the row's key. The
 * identifiers must have no control character or backslash, which the mysql client would act on. */
void print_mysql_protect(const char *table, const char *lock, const char *key);
void print_mysql_unprotect(const char *table);

#endif
