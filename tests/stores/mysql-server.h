/* A real MariaDB or MySQL on loopback, which ends with the process that started it. It needs no
 * Check. */
#ifndef STORES_MYSQL_SERVER_H
#define STORES_MYSQL_SERVER_H

#include <mysql.h>
#include <stdbool.h>

enum mysql_kind {
    KIND_MARIADB,
    KIND_MYSQL,
    MYSQL_KINDS
};

/* Its user root has no password. */
struct mysqld {
    const char *name;
    int port;
    const char *directory;
};

/* Returns once it accepts connections. If this machine lacks that server, it reports a skip and
 * gives false. */
bool mysqld_start(enum mysql_kind kind, struct mysqld *out);

/* Kills the server, and returns once it has recovered from its log. */
void mysqld_crash(const struct mysqld *server);

/* A connection that takes several statements at once. `database` may be NULL. */
MYSQL *mysqld_connect(const struct mysqld *server, const char *user, const char *database);

/* Runs statements, and gives the SQLSTATE of the first that fails, or "". *value, if it is wanted,
 * is the first value of the last result, or "" for NULL. */
const char *mysqld_query(MYSQL *connection, const char *sql, const char **value);

/* Runs a shell script in which leasefence is the built command, and mysql and mysqldump are the
 * server's own, connected to it as that user. Output and `status` are as for process_run. */
const char *mysqld_shell(const struct mysqld *server, const char *user, const char *script,
                         int *status);

#endif
