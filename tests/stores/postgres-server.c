#include "postgres-server.h"

#include "schema.h"

#include "harness/process.h"
#include "harness/support.h"

#include <libpq-fe.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* PostgreSQL and PgBouncer refuse to run as root. */
#define SERVER_USER "nobody"

static const char *program(const char *name)
{
    const char *directory = process_run(ARGV("pg_config", "--bindir"), NULL);
    return format_text("%.*s/%s", (int)strcspn(directory, "\n"), directory, name);
}

static struct postgres reserve(void)
{
    const struct postgres server = {
        .port = port_reserve(), .directory = scratch_dir(), .database = "postgres"};
    if (geteuid() == 0) {
        const struct passwd *user = getpwnam(SERVER_USER);
        if (!user || chown(server.directory, user->pw_uid, user->pw_gid) != 0) {
            harness_fail("cannot give %s to the user %s", server.directory, SERVER_USER);
        }
    }
    return server;
}

static const char *log_path(const struct postgres *server)
{
    return format_text("%s/log", server->directory);
}

/* SIGQUIT, unlike SIGKILL, lets the server remove its shared memory. */
static pid_t launch(const struct postgres *server, const char *const *argv)
{
    const struct process_options options = {
        .output = log_path(server), .user = SERVER_USER, .death_signal = SIGQUIT};
    return process_start(argv_join(ARGV("env", "-C", server->directory), argv), &options);
}

static bool serves(const struct postgres *server)
{
    return PQping(postgres_conninfo(server, "postgres")) == PQPING_OK;
}

static void serve(const struct postgres *server, const char *const *argv)
{
    const pid_t pid = launch(server, argv);
    WAIT_UNTIL(!process_alive(pid) || serves(server));
    if (!process_alive(pid)) {
        harness_fail("%s did not start:\n%s", argv[0], file_text(log_path(server)));
    }
}

struct postgres postgres_start(void)
{
    const struct postgres server = reserve();
    if (process_wait(launch(&server, ARGV(program("initdb"), "--pgdata=data", "--username=postgres",
                                          "--auth=trust", "--encoding=UTF8", "--no-locale",
                                          "--no-sync", "--wal-segsize=1"))) != 0) {
        harness_fail("initdb failed:\n%s", file_text(log_path(&server)));
    }
    serve(&server, ARGV(program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p",
                        format_text("%d", server.port), "--unix_socket_directories=",
                        "--shared_buffers=16MB", "--dynamic_shared_memory_type=mmap", "--fsync=off",
                        "--autovacuum=off", "--max_prepared_transactions=2", "--wal_level=logical",
                        "--wal_retrieve_retry_interval=100ms"));
    return server;
}

struct postgres postgres_start_pooler(const struct postgres *server, const char *const *roles)
{
    const struct postgres pooler = reserve();
    const char *users = "\"postgres\" \"\"\n";
    for (; *roles; roles++) {
        users = format_text("%s\"%s\" \"\"\n", users, *roles);
    }
    const char *users_path = format_text("%s/users", pooler.directory);
    const char *settings_path = format_text("%s/pgbouncer.ini", pooler.directory);
    file_set_text(users_path, users);
    file_set_text(settings_path, format_text("[databases]\n"
                                             "postgres = host=127.0.0.1 port=%d\n"
                                             "[pgbouncer]\n"
                                             "listen_addr = 127.0.0.1\n"
                                             "listen_port = %d\n"
                                             "unix_socket_dir =\n"
                                             "auth_type = trust\n"
                                             "auth_file = users\n"
                                             "pool_mode = transaction\n"
                                             "default_pool_size = 3\n"
                                             "server_round_robin = 1\n"
                                             "server_login_retry = 0\n",
                                             server->port, pooler.port));
    process_run(ARGV("chmod", "a+r", users_path, settings_path), NULL);
    /* An ordinary user's PATH lacks /usr/sbin. */
    serve(&pooler,
          ARGV(format_text("PATH=%s:/usr/sbin", getenv("PATH")), "pgbouncer", "pgbouncer.ini"));
    return pooler;
}

const char *postgres_conninfo(const struct postgres *server, const char *role)
{
    return format_text("host=127.0.0.1 port=%d dbname=%s user=%s sslmode=disable "
                       "gssencmode=disable client_encoding=UTF8",
                       server->port, server->database, role);
}

const char *const *postgres_psql(const struct postgres *server, const char *role)
{
    return argv_join(ARGV(program("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", "-d",
                          postgres_conninfo(server, role)),
                     NULL);
}

const char *postgres_run(const struct postgres *server, const char *sql)
{
    return process_run(argv_join(postgres_psql(server, "postgres"), ARGV("-c", sql)), NULL);
}

void postgres_install_guard(const struct postgres *server, const char *role)
{
    const char *output = schema_pipe("postgres", postgres_psql(server, role), NULL);
    if (*output) {
        harness_fail("installing the guard printed: %s", output);
    }
}

void postgres_crash(const struct postgres *server)
{
    const size_t logged = strlen(file_text(log_path(server)));
    PGconn *victim = PQconnectdb(postgres_conninfo(server, "postgres"));
    if (PQstatus(victim) != CONNECTION_OK || kill(PQbackendPID(victim), SIGKILL) != 0) {
        harness_fail("cannot crash PostgreSQL: %s", PQerrorMessage(victim));
    }
    WAIT_UNTIL(strstr(file_text(log_path(server)) + logged, "ready to accept connections"));
    PQfinish(victim);
}
