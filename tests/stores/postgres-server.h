/* A real PostgreSQL on loopback, which ends with the process that started it. It needs no Check. */
#ifndef STORES_POSTGRES_SERVER_H
#define STORES_POSTGRES_SERVER_H

/* Every role logs in without a password. The superuser is called postgres. */
struct postgres {
    int port;
    const char *directory;
    const char *database; /* postgres at first; change it in a copy to reach another */
};

/* Returns once it accepts connections. The server's programs are those of `pg_config --bindir`. */
struct postgres postgres_start(void);

/* Starts a PgBouncer in transaction mode before the server, for these roles. */
struct postgres postgres_start_pooler(const struct postgres *server, const char *const *roles);

const char *postgres_conninfo(const struct postgres *server, const char *role);

/* The command line of a psql that stops at the first error and prints bare values. */
const char *const *postgres_psql(const struct postgres *server, const char *role);

/* Runs SQL as the superuser, and gives the output. It must succeed. */
const char *postgres_run(const struct postgres *server, const char *sql);

void postgres_install_guard(const struct postgres *server, const char *role);

/* Kills a server process, which makes the server drop all sessions and its shared memory, and
 * returns once it has recovered from its log. */
void postgres_crash(const struct postgres *server);

#endif
